"""Record every `run` that exits with 2, so that the gate does not pass on the run before it."""

from pathlib import Path
from typing import Any

import click

_SUITE_SUFFIXES = (".yaml", ".yml", ".json")


class FailureRecordingCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            # Click consumes the list, so pass a copy.
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            self._record_usage_error(args, error)
            raise

    def _record_usage_error(self, args: list[str], error: click.UsageError) -> None:
        # Parse only --db and keep the other arguments as extras, so that the invalid flag cannot
        # stop the parse.
        db_params = [param for param in self.params if param.name == "db"]
        db_only_command = click.Command(self.name, params=db_params)
        parsed = db_only_command.make_context(
            self.name,
            list(args),
            resilient_parsing=True,
            ignore_unknown_options=True,
            allow_extra_args=True,
        )
        db = parsed.params["db"]
        suite_paths = [arg for arg in parsed.args if arg.lower().endswith(_SUITE_SUFFIXES)]
        if db and suite_paths:
            from tui_eval.services.failed_starts import record_failed_start

            record_failed_start(db, path=Path(suite_paths[0]), error=error.format_message())

    def invoke(self, ctx: click.Context) -> Any:
        from tui_eval.services.failed_starts import record_errors

        with record_errors(ctx.params["db"], path=ctx.params["path"]):
            return super().invoke(ctx)
