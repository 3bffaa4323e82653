"""Preview the request of a suite's first case, which reveals a wrong dataset column."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tui_eval.domain.case import Case
from tui_eval.domain.message import Message, elide_base64
from tui_eval.domain.suite import Model, Suite
from tui_eval.domain.text import escape_control_characters, format_one_line, to_json
from tui_eval.domain.variants import with_variants
from tui_eval.providers.request import build_request

_PLACEHOLDER_MODEL = Model(name="MODEL")
_MAX_QUESTION_LENGTH = 80


def iter_preview_lines(suite: Suite) -> Iterator[str]:
    """`suite.models` is empty, or already has one entry per model and variant."""
    case = suite.cases[0]
    columns = suite.models or with_variants([_PLACEHOLDER_MODEL], suite.variants)
    names_by_request = defaultdict(list)
    for column in columns:
        names_by_request[tuple(_iter_request_lines(case, column))].append(column.name)
    for lines, names in names_by_request.items():
        recipients = f" to {', '.join(names)}" if len(names) < len(columns) else ""
        yield ""
        yield format_one_line(f"The first case, {case.id}, is sent{recipients} as:")
        yield from lines
    yield ""
    yield "Its reply is judged by:"
    yield from _iter_check_lines(case)
    if len(suite.cases) > 1:
        yield ""
        last = suite.cases[-1]
        # The prompt reveals a totals row, which a numeric id would not.
        question = format_one_line(last.question, limit=_MAX_QUESTION_LENGTH)
        yield format_one_line(f"The last case is {last.id}: {question}")


def _iter_request_lines(case: Case, column: Model) -> Iterator[str]:
    request = build_request(case, column)
    for message in request.messages:
        yield from _iter_labelled_lines(message.role, _get_content(message))
    for tool in request.tools:
        yield from _iter_labelled_lines("tool", tool)
    if request.params:
        yield from _iter_labelled_lines("params", request.params)


def _get_content(message: Message) -> Any:
    other_fields = {key: value for key, value in message.fields.items() if key != "role"}
    if other_fields.keys() != {"content"}:
        return elide_base64(other_fields)
    return message.text if message.attachments else other_fields["content"]


def _iter_check_lines(case: Case) -> Iterator[str]:
    if case.schema is not None:
        yield from _iter_labelled_lines("schema", case.schema)
    if case.labels:
        yield from _iter_labelled_lines("labels", case.labels)
    if case.expected is not None:
        yield from _iter_labelled_lines("expected", case.expected)
    for check in case.checks:
        yield from _iter_labelled_lines("check", check)
    for item in case.rubric:
        yield from _iter_labelled_lines("rubric", item.text)
    if case.reference:
        yield from _iter_labelled_lines("reference", case.reference)


def _iter_labelled_lines(label: str, value: Any) -> Iterator[str]:
    text = value if isinstance(value, str) else to_json(value)
    lines = escape_control_characters(text).split("\n")
    if len(lines) == 1:
        yield f"  {label}: {lines[0]}"
        return
    yield f"  {label}:"
    for line in lines:
        yield f"    {line}" if line else ""
