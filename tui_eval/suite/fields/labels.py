"""Validate the `labels` of a classification, and its expected label."""

from functools import lru_cache
from typing import Any

from tui_eval.checks.labels import find_label
from tui_eval.domain.errors import format_suggestion
from tui_eval.domain.reply import NO_LABEL
from tui_eval.domain.text import format_preview, to_json, to_string
from tui_eval.suite.problems import InvalidFieldError


def build_labels(raw_value: Any, *, has_schema: bool) -> list[str]:
    if has_schema:
        message = "'labels' is for a reply in plain text. In a schema, give the field an 'enum'."
        raise InvalidFieldError(message, "labels")
    if not isinstance(raw_value, list) or len(raw_value) < 2:
        preview = format_preview(to_json(raw_value))
        raise InvalidFieldError(f"'labels' must be a list of 2 or more, got {preview}.", "labels")
    labels = [to_string(label).strip() for label in raw_value]
    _validate_labels(tuple(labels))
    return labels


# The rows of a dataset usually share their labels.
@lru_cache(maxsize=64)
def _validate_labels(labels: tuple[str, ...]) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        if label in ("", NO_LABEL):
            raise InvalidFieldError(f"a label cannot be '{label}'.", "labels")
        if (duplicate := seen.get(label.casefold())) is not None:
            message = f"the labels '{duplicate}' and '{label}' are equal, since case is ignored."
            raise InvalidFieldError(message, "labels")
        seen[label.casefold()] = label


def resolve_expected_label(expected: Any, labels: list[str]) -> str:
    """Return `expected` as `labels` spells it."""
    text = to_string(expected)
    label = find_label(text, labels)
    if label is None:
        raise InvalidFieldError(
            f"the expected value '{format_preview(text)}' is not one of the labels. "
            f"{format_suggestion(text, labels)}",
            "expected",
        )
    return label
