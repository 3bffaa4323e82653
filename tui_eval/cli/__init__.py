"""The command line: arguments, output and exit codes.

Commands defer their imports, so that `--help` is fast.
"""

import sys
import traceback
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tui_eval.cli import ask, export, gate, grade, history, import_, init, judge, run, validate
from tui_eval.cli.common import exits
from tui_eval.cli.common.options import db_option
from tui_eval.cli.common.status import StatusLine
from tui_eval.cli.common.streams import ignore_closed_terminal, print_message
from tui_eval.domain.errors import TuiEvalError
from tui_eval.process import tuning
from tui_eval.process.progress import use_progress_display
from tui_eval.process.signals import SignalInterrupt, handle_signals, raise_signal_interrupt

_COMMANDS_WITHOUT_DATABASE = ("init", "validate", "schema")


class _CommandGroup(click.Group):
    """Maps each exception that ends a command to an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the commands in registration order, instead of alphabetically."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        ignore_closed_terminal()
        tuning.increase_open_file_limit()
        tuning.raise_collection_threshold()
        try:
            with handle_signals(raise_signal_interrupt), use_progress_display(StatusLine):
                return super().invoke(ctx)
        except TuiEvalError as error:
            message = str(error)
            # A multi-line message is a list of errors, and gets no prefix.
            print_message(message if "\n" in message else f"Error: {message}")
            sys.exit(exits.INPUT_ERROR)
        except (KeyboardInterrupt, SignalInterrupt) as interrupt:
            sys.exit(exits.get_interrupt_code(interrupt))
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception:
            # Python would exit with 1, which CI would interpret as a regression.
            print_message(traceback.format_exc().rstrip())
            sys.exit(exits.INTERNAL_ERROR)


@click.group(
    cls=_CommandGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@db_option
@click.version_option(package_name="tui-eval")
@click.pass_context
def main(ctx: click.Context, db: Path) -> None:
    """Choose a language model on your own prompts: run a suite, grade side by side, decide.

    With no command, it opens the latest run. To see it work, try `tui-eval demo`.
    """
    if ctx.invoked_subcommand not in _COMMANDS_WITHOUT_DATABASE:
        tuning.register_sqlite_adapters()
    if ctx.invoked_subcommand is None:
        grade.open_latest_run(db)
    elif ctx.get_parameter_source("db") is ParameterSource.COMMANDLINE:
        corrected = f"tui-eval {ctx.invoked_subcommand} --db {db}"
        raise click.UsageError(f"put --db after the command: {corrected}")


main.add_command(run.demo)
main.add_command(init.init)
main.add_command(validate.validate)
main.add_command(run.run)
main.add_command(ask.ask)
main.add_command(grade.grade)
main.add_command(grade.review)
main.add_command(export.export)
main.add_command(import_.import_)
main.add_command(history.history)
main.add_command(gate.gate)
main.add_command(judge.judge)
main.add_command(validate.schema)
