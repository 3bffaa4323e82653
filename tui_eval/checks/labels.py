"""Read the label that a reply predicts: its whole text, or a JSON field that has an `enum`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from tui_eval.checks.json.expected import (
    ABSENT,
    ComparedField,
    get_expected_value,
    iter_compared_fields,
)
from tui_eval.checks.json.parsing import format_json_value, parse_json
from tui_eval.checks.json.schema import build_schema_text, find_enum_values
from tui_eval.checks.kinds.normalization import TextMatcher
from tui_eval.domain.case import Case
from tui_eval.domain.reply import NO_LABEL, Cause, Prediction, Verdict
from tui_eval.domain.text import format_preview

_CHECK_NAME = "labels"
# A reply is still a label with these around it, and with final punctuation inside or outside them.
_WRAPPERS = "*_`\"'“”‘’«»"
_FINAL_PUNCTUATION = ".!。"
_MAX_ANSWER_LENGTH = 1000


def find_label(text: str, labels: Sequence[str]) -> str | None:
    """Return the label that `text` equals, by the rules of `equals`, or None."""
    text = text.strip()
    if text in labels:
        return text
    if len(text) > _MAX_ANSWER_LENGTH:
        return None
    unwrapped = text.lstrip(_WRAPPERS).rstrip(_WRAPPERS + _FINAL_PUNCTUATION)
    for candidate in dict.fromkeys([text, unwrapped]):
        for label in labels:
            if TextMatcher(expected=label, match_case=False, keep_space=False).equals(candidate):
                return label
    return None


def check_label(case: Case, answer: str) -> Verdict:
    """Check that `answer` is one of `case.labels`, and the expected one if there is any."""
    predicted = find_label(answer, case.labels)
    if predicted is None:
        detail = f"{format_json_value(format_preview(answer))} is not one of the labels"
        return Verdict.failed(_CHECK_NAME, detail, cause=Cause.NO_LABEL)
    if case.expected in (None, predicted):
        return Verdict.ok(_CHECK_NAME)
    detail = f"expected {format_json_value(case.expected)}, got {format_json_value(predicted)}"
    return Verdict.failed(_CHECK_NAME, detail, cause=Cause.WRONG_LABEL)


def list_predictions(case: Case, answer: str) -> list[Prediction]:
    """List one prediction per classified field. The list is empty unless `case` has one."""
    if case.expected is None:
        return []
    if case.labels:
        return [Prediction("", case.expected, find_label(answer, case.labels) or NO_LABEL)]
    if case.schema is None:
        return []
    return list(
        _iter_enum_predictions(case, build_schema_text(case.schema, case.schema_files), answer)
    )


def _iter_enum_predictions(case: Case, schema_text: str, answer: str) -> Iterator[Prediction]:
    if '"enum":' not in schema_text:
        return
    value = ABSENT
    with suppress(ValueError):
        value = parse_json(answer)
    for field in iter_compared_fields(get_expected_value(case, value), value):
        path = tuple(key for key in field.path if isinstance(key, str))
        # An array is not one label, so its items are not classified.
        if len(path) < len(field.path):
            continue
        allowed = find_enum_values(schema_text, path)
        expected = _find_enum_label(field.expected, allowed)
        if expected != NO_LABEL and len(allowed) > 1:
            yield Prediction(".".join(path), expected, _find_enum_label(field.actual, allowed))


def _find_enum_label(value: Any, allowed: Sequence[Any]) -> str:
    for member in allowed:
        if ComparedField(path=(), expected=member, actual=value).is_match:
            return member if isinstance(member, str) else format_json_value(member)
    return NO_LABEL
