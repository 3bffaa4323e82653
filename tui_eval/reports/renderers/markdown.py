"""Render Markdown that is readable as plain text. All outside text is escaped."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tui_eval.analysis.comparison.cases import CaseComparison
from tui_eval.domain.reply import Reply
from tui_eval.domain.reported_steps import parse_transcript, prepend_context
from tui_eval.domain.text import (
    Json,
    escape_control_characters,
    format_count,
    format_one_line,
    to_json,
)
from tui_eval.domain.transcript import LabelledBlock, format_blocks, list_blocks
from tui_eval.reports.comparison.changed_cases import (
    build_change_cell,
    format_case_name,
    format_model_name,
    format_scores,
    get_question,
)
from tui_eval.reports.comparison.report import RunComparison
from tui_eval.reports.comparison.suite_changes import SuiteChange
from tui_eval.reports.comparison.text_diff import ADDED, REMOVED, DiffLine
from tui_eval.reports.comparison.verdict_text import iter_verdict_texts
from tui_eval.reports.decision.headline import format_run_name, format_title
from tui_eval.reports.decision.page import (
    DecisionPage,
    build_decision_page,
    build_detail_sections,
    build_summary_sections,
)
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.gate.fresh_runs import MissingRun
from tui_eval.reports.gate.report import GateReport, iter_details
from tui_eval.reports.sections import Section, format_notice

_MAX_DETAIL_ROWS = 36
_MAX_CHANGES_IN_GATE = 8
_MAX_TRANSCRIPT_LENGTH_IN_GATE = 3_000
# The markers of `git diff --word-diff`.
_WORD_DIFF_MARKERS = {REMOVED: ("[-", "-]"), ADDED: ("{+", "+}")}
# The range of padded column widths. A longer cell is not truncated.
_MIN_WIDTH = 3
_MAX_WIDTH = 56
_REPLY_COLUMNS = (
    "case",
    "model",
    "repeat",
    "status",
    "cause",
    "grade",
    "grader",
    "note",
    "output",
    "metadata",
)

_INLINE_MARKUP_PATTERN = re.compile(
    r"""
      [\\`*\[\]|&~]
    | <(?![\d ])                    # a tag, but not "less than"
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore, unless it is inside a word
    | :(?=//) | (?<=www)\.          # a bare link
    | \$(?=.*\$)                    # maths
    """,
    re.IGNORECASE | re.VERBOSE,
)
# GitHub autolinks mentions, issue references and email addresses even when they are escaped.
_GITHUB_AUTOLINK_PATTERN = re.compile(r"@(?=\w)|#(?=\d+(?![0-9a-f]))")
_ZERO_WIDTH_SPACE = "&#8203;"
# A prefix that would start a heading, a list or a block quote.
_BLOCK_MARKER_PATTERN = re.compile(r"^ *(?P<number>\d*)(?P<sign>[#+=>-]|(?<=\d)[.)](?= ))")


def render_table_report(table: DecisionTable) -> Iterator[str]:
    """Render the summary page, and then each detail section in a `<details>` element."""
    page = build_decision_page(table)
    yield from _render_summary(table, page)
    for section in build_detail_sections(table, page.by_group):
        # `<summary>` is parsed as HTML, not as Markdown.
        yield f"\n<details><summary>{_escape_html(section.title)}</summary>\n"
        yield from _render_section(replace(section, title=""))
        yield "\n</details>\n"


def render_summary_page(table: DecisionTable) -> Iterator[str]:
    return _render_summary(table, build_decision_page(table))


def _render_summary(table: DecisionTable, page: DecisionPage) -> Iterator[str]:
    yield f"# {escape(page.title)}\n"
    yield _format_paragraph(page.headline.text)
    yield from _render_section(replace(page.overall, title=""))
    yield _format_bullets([*map(format_notice, page.highlights + page.weak_spots), *page.caveats])
    for section in build_summary_sections(table, page.by_group):
        yield from _render_section(section)


def render_sections_report(
    heading: str, sections: Sequence[Section], paragraphs: Sequence[str] = ()
) -> Iterator[str]:
    yield f"# {escape(heading)}\n"
    yield from map(_format_paragraph, paragraphs)
    for section in sections:
        yield from _render_section(section)


def render_replies_report(rows: Iterable[Json]) -> Iterator[str]:
    rule = ["---"] * len(_REPLY_COLUMNS)
    yield _format_table_row(_REPLY_COLUMNS) + _format_table_row(rule)
    for row in rows:
        metadata = row["metadata"] and to_json(row["metadata"])
        values = row | {"output": _format_full_output(row), "metadata": metadata}
        yield _format_table_row(_format_multiline_cell(values[name]) for name in _REPLY_COLUMNS)


def _format_full_output(row: Json) -> str:
    if row["transcript"] is not None:
        steps = prepend_context(row["context"] or [], parse_transcript(row["transcript"]))
        error_blocks = [LabelledBlock("error", row["error"])] if row["error"] else []
        # A table cell would collapse the indentation.
        return format_blocks([*list_blocks(steps), *error_blocks]).replace("\n  ", "\n> ")
    parts = [row["error"], row["output"]]
    for call in row["tool_calls"] or []:
        parts.append(f"{call['name']}({call['arguments']})")
    return "\n".join(part for part in parts if part)


def render_gate_reports(reports: Sequence[GateReport | MissingRun]) -> Iterator[str]:
    for index, report in enumerate(reports):
        if index > 0:
            yield "\n"
        yield f"# Gate: {report.status}\n"
        if isinstance(report, MissingRun):
            yield _format_paragraph(report.reason)
            yield _format_next_step(report.advice)
        else:
            yield from _render_gated_run(report)


def _render_gated_run(report: GateReport) -> Iterator[str]:
    yield _format_paragraph(format_title(report.run))
    yield from _render_section(report.build_summary())
    yield _format_bullets(report.notices)
    shown_diffs = []
    for finding in report.findings:
        bullets = _format_bullets(iter_details(finding))
        advice = report.build_advice(finding)
        if bullets or advice:
            yield f"\n## {escape(finding.model)}: {finding.status}\n"
            yield bullets
        for change in finding.changed_settings:
            # Models often share a system prompt, so each distinct diff is shown once.
            if change.lines and change.lines not in shown_diffs:
                shown_diffs.append(change.lines)
                yield from _render_change(change)
        for reply in finding.failed_transcripts:
            yield from _render_transcript(reply)
        if advice:
            yield _format_next_step(advice)
    for label, changes in report.edits.items():
        shown = changes[:_MAX_CHANGES_IN_GATE]
        omitted_count = len(changes) - len(shown)
        yield from _render_changes(
            f"What changed since {label}", shown, omitted_count=omitted_count
        )


def _render_transcript(reply: Reply) -> Iterator[str]:
    title = f"Transcript of {reply.case}, which failed: {reply.outcome.cause}"
    yield f"\n<details><summary>{_escape_html(title)}</summary>\n"
    yield _format_code_block(reply.transcript.shorten_text(_MAX_TRANSCRIPT_LENGTH_IN_GATE))
    yield "\n</details>\n"


def render_comparison_report(
    comparison: RunComparison, cases: Iterable[tuple[CaseComparison, Reply, Reply]]
) -> Iterator[str]:
    yield f"# {escape(comparison.title)}\n"
    for verdict in iter_verdict_texts(comparison):
        yield _format_paragraph(f"{verdict.counts} {verdict.explanation}".rstrip())
    yield _format_bullets(comparison.notices)
    yield from _render_changes(
        "What changed", comparison.changes, omitted_count=comparison.omitted_change_count
    )
    if comparison.changed_cases:
        yield from _render_section(comparison.section)
    for case, before, after in cases:
        description = f"{format_scores(case)}, {build_change_cell(case).text}"
        heading = f"{format_case_name(case)}, {format_model_name(case)}: {description}"
        yield f"\n### {escape(heading)}\n"
        yield _format_code_block(get_question(comparison.cases[case.new.id]))
        for run, reply in ((comparison.old, before), (comparison.new, after)):
            yield _format_paragraph(format_run_name(run, prefix="Run") + ":")
            yield _format_code_block(reply.transcript.report_text)


def _render_changes(
    heading: str, changes: Sequence[SuiteChange], *, omitted_count: int
) -> Iterator[str]:
    if changes:
        yield f"\n## {escape(heading)}\n"
    for change in changes:
        yield from _render_change(change)
    if omitted_count:
        yield _format_paragraph(f"And {format_count(omitted_count, 'more change')}.")


def _render_change(change: SuiteChange) -> Iterator[str]:
    yield _format_paragraph(change.title)
    if change.lines:
        yield _format_code_block("\n".join(map(_format_diff_line, change.lines)), language="diff")


def _format_diff_line(line: DiffLine) -> str:
    texts = []
    for text, changed in line.parts:
        if changed and line.is_partly_changed:
            opening, closing = _WORD_DIFF_MARKERS[line.symbol]
            texts.append(f"{opening}{text}{closing}")
        else:
            texts.append(text)
    return f"{line.symbol} {''.join(texts)}"


# Blocks. Each starts with the blank line that separates it from the previous block.


def _format_paragraph(text: str) -> str:
    return f"\n{escape_line(text)}\n"


def _format_code_block(text: str, *, language: str = "text") -> str:
    """Format `text` as a code block, with a fence longer than any run of backticks in `text`."""
    max_length = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, max_length + 1)
    return f"\n{fence}{language}\n{escape_control_characters(text)}\n{fence}\n"


def _format_next_step(advice: str) -> str:
    return f"\n**Next:** {advice}\n"


def _format_bullets(lines: Iterable[str]) -> str:
    bullets = [f"- {escape_line(line)}\n" for line in lines]
    return "\n" + "".join(bullets) if bullets else ""


def _render_section(section: Section) -> Iterator[str]:
    row_count = section.row_count
    legend = section.legend
    if section.is_detail and section.row_count > _MAX_DETAIL_ROWS:
        row_count = _MAX_DETAIL_ROWS
        section = section.drop_empty_columns(in_first_rows=row_count)
        omitted_count = section.row_count - row_count
        legend += f" The other {omitted_count:,} rows are in the CSV, JSON and HTML exports."

    if section.title:
        yield f"\n## {escape(section.title)}\n"
    rows = [section.format_row(index) for index in range(row_count)]
    yield from _format_padded_table(section.columns, rows)
    if legend.strip():
        yield _format_paragraph(legend.strip())


def _format_padded_table(columns: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    header = [escape(column) for column in columns]
    body = [list(map(escape, row)) for row in rows]
    lengths = [max(map(len, cells)) for cells in zip(header, *body, strict=True)]
    widths = [max(_MIN_WIDTH, min(length, _MAX_WIDTH)) for length in lengths]
    rule = ["-" * width for width in widths]

    yield "\n"
    for cells in [header, rule, *body]:
        yield _format_table_row(map(str.ljust, cells, widths))


def _format_table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |\n"


# Escaping


def escape(text: str) -> str:
    """Escape `text` for use within a line."""
    escaped = _INLINE_MARKUP_PATTERN.sub(r"\\\g<0>", format_one_line(text))
    return _GITHUB_AUTOLINK_PATTERN.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", escaped)


def _escape_html(text: str) -> str:
    escaped = html.escape(format_one_line(text), quote=False)
    return _GITHUB_AUTOLINK_PATTERN.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", escaped)


def escape_line(text: str) -> str:
    """Escape `text` for use at the start of a line."""
    return _BLOCK_MARKER_PATTERN.sub(r"\g<number>\\\g<sign>", escape(text))


def _format_multiline_cell(value: object) -> str:
    if value is None:
        return ""
    lines = escape_control_characters(str(value)).split("\n")
    return "<br>".join(map(escape, lines))
