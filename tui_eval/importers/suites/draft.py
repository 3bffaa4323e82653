"""The arguments of `init`, and the draft of the suite that it writes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tui_eval.domain.text import Json
from tui_eval.importers.columns.hints import format_command
from tui_eval.suite.included_files import FILE_PREFIX

# A prompt that the user must write. It is validated as this template, but is written blank, so that
# the suite cannot run.
UNFILLED_PROMPT = "unfilled-prompt-{{ id }}"


@dataclass(frozen=True, kw_only=True)
class InitRequest:
    path: Path
    source: Path | None = None
    system: str = ""
    models: Sequence[str] = ()
    base_url: str = ""
    # The source that --map gives for each field.
    headings: Mapping[str, str] = field(default_factory=dict)
    rows_expression: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    @property
    def has_row_options(self) -> bool:
        return bool(self.headings) or self.rows_expression is not None or self.sheet is not None

    def read_system_text(self) -> str:
        """Return the text of the file that `system` names, or else `system` itself."""
        if self.system.startswith(FILE_PREFIX):
            file = Path(self.system.removeprefix(FILE_PREFIX)).expanduser()
            # The suite's loader reports a file that is unreadable.
            with suppress(OSError):
                if file.is_file():
                    return file.read_text(encoding="utf-8", errors="replace") or self.system
        return self.system

    def format_command(self) -> str:
        """Return the shell command that makes this request."""
        arguments = ["init"] if self.path == Path("suite.yaml") else ["init", str(self.path)]
        options = [
            ("--from", self.source),
            ("--rows", self.rows_expression),
            ("--sheet", self.sheet),
            ("--encoding", self.encoding),
            ("--system", self.system),
            *(("-m", model) for model in self.models),
            ("--base-url", self.base_url),
        ]
        arguments += [word for flag, value in options if value for word in (flag, str(value))]
        return format_command(arguments, self.headings)

    def get_relative_path(self, file: Path) -> str:
        """Return the path of `file` relative to the suite's directory."""
        # Symbolic links are resolved first, because .. leaves the directory that a link targets.
        resolved = file.parent.resolve() / file.name
        return Path(os.path.relpath(resolved, self.path.parent.resolve())).as_posix()


@dataclass(frozen=True, kw_only=True)
class SuiteDraft:
    # The suite's top-level keys, except the request's models and system prompt.
    fields: Json
    guesses: list[str] = field(default_factory=list)
    # The parts of the source that were not converted.
    conversion_warnings: list[str] = field(default_factory=list)
    # Comments for the end of the file.
    footer_comments: Sequence[str] = ()
