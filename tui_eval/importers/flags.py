"""The options of `import` that control how its files are read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tui_eval.domain.errors import InputError
from tui_eval.formats.columns import get_column_name
from tui_eval.importers.columns.hints import format_command
from tui_eval.importers.columns.mapper import parse_map_options
from tui_eval.reports.replies import COLUMNS

KNOWN_COLUMNS = (*COLUMNS, "id", "messages")
# The fields that a wide file may have once per model, besides the output.
PER_MODEL_COLUMNS = (
    "grade",
    "note",
    "items",
    "status",
    "cause",
    "error",
    "verdicts",
    "check_score",
    "tool_calls",
    "transcript",
    "context",
    "finish_reason",
    "reasoning",
    "refused",
    "latency_s",
    "ttft_s",
    "input_tokens",
    "output_tokens",
    "cost_usd",
)


@dataclass(frozen=True, kw_only=True)
class ImportFlags:
    encoding: str | None = None
    sheet: str | None = None
    rows_expression: str | None = None
    # The source of each field, from --map. An empty one leaves the field unread.
    headings: Mapping[str, str] = field(default_factory=dict)
    # The headings of the columns that each hold one model's replies.
    wide: tuple[str, ...] = ()
    by_file: bool = False
    scorers: tuple[str, ...] = ()
    # The grade for each value or range in the file. None leaves the reply ungraded.
    grade_map: Mapping[str, int | None] = field(default_factory=dict)
    # The files and the remaining options, which a suggested command repeats.
    other_arguments: tuple[str, ...] = field(default=(), compare=False)

    def format_command(self) -> str:
        """Return the shell command that imports with these flags."""
        entries = [
            f"{value}={'' if grade is None else grade}" for value, grade in self.grade_map.items()
        ]
        options = [
            ("--encoding", self.encoding),
            ("--sheet", self.sheet),
            ("--rows", self.rows_expression),
            *(("--wide", heading) for heading in self.wide),
            *(("--scorer", scorer) for scorer in self.scorers),
            ("--grade-map", ",".join(entries) or None),
        ]
        words = [word for name, value in options if value is not None for word in (name, value)]
        if self.by_file:
            words.append("--by-file")
        return format_command(["import", *self.other_arguments, *words], self.headings)


def parse_column_options(entries: Iterable[str], *, wide: tuple[str, ...]) -> dict[str, str]:
    """Parse the --map options of `import`, which can also name a field of a --wide column."""
    fields = [*KNOWN_COLUMNS, "item"]
    for heading in wide:
        fields += [f"{get_column_name(heading)}_{name}" for name in PER_MODEL_COLUMNS]
    headings = parse_map_options(entries, fields=fields)
    for name in ("model", "output"):
        if wide and name in headings:
            raise InputError(
                f"--map {name}={headings[name]}: with --wide, the headings name models and outputs."
            )
    return headings
