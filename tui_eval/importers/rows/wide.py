"""Split a row that has a column for each model into a row for each reply."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.formats.columns import get_column_name
from tui_eval.formats.expressions import unwrap_text
from tui_eval.importers.flags import KNOWN_COLUMNS, PER_MODEL_COLUMNS
from tui_eval.importers.grades.events import read_items
from tui_eval.importers.rows.fields import Fields
from tui_eval.importers.rows.replies import MISSING_CAUSE, build_missing_reply

# These apply to every reply in the row.
_SHARED_COLUMNS = (
    "case",
    "id",
    "group",
    "prompt",
    "messages",
    "reference",
    "context",
    "metadata",
    "repeat",
    "items",
    "grader",
    "grader_kind",
)
# A value in any of these shows that a model replied, even if its output cell is empty.
_REPLY_INDICATOR_COLUMNS = (
    "status",
    "error",
    "verdicts",
    "tool_calls",
    "transcript",
    "finish_reason",
)
_WORD = re.compile(r"[^\W\d_]+|\d+")
_SUMMARY_LABEL = re.compile(r"(?:average|avg|mean|median|total|sum)s?(?: grade| score)?\W*")


class WideColumns:
    def __init__(
        self, wide: Iterable[str], *, headings: Mapping[str, str], mapped_fields: Collection[str]
    ) -> None:
        """Each column of `wide` is a model, named as `headings` spells that column."""
        models: dict[str, str] = {}
        for heading in wide:
            column = get_column_name(heading)
            if column in models:
                raise InputError(f"--wide names '{heading}' twice.")
            models[column] = " ".join(headings[column].split())
        self._models = models
        self._mapped_fields = mapped_fields
        self._fields_by_model_column = {
            column: self._map_model_columns(column) for column in models
        }
        self.read_columns = {*_SHARED_COLUMNS, *models}
        for columns in self._fields_by_model_column.values():
            self.read_columns.update(columns)
        model_words = {word for column in models for word in _WORD.findall(column)}
        self._shared_columns = [*_SHARED_COLUMNS]
        for column in headings:
            # "Answer C", "Score A", "Score 1" and "Notes" may describe a reply, and not the case.
            is_of_model = any(
                word in model_words or len(word) == 1 or word.rstrip("s") in PER_MODEL_COLUMNS
                for word in _WORD.findall(column)
            )
            if not (is_of_model or column in self.read_columns or column in KNOWN_COLUMNS):
                self._shared_columns.append(column)

    def _map_model_columns(self, column: str) -> dict[str, str]:
        """Return the field of each column that can belong to the model in `column`.

        Both "Answer A grade" and "Grade Answer A" hold the grade of "Answer A".
        """
        fields_by_column = {}
        for name in PER_MODEL_COLUMNS:
            spellings = [f"{column}_{name}"]
            if spellings[0] not in self._mapped_fields:
                spellings.append(f"{name}_{column}")
            for spelling in spellings:
                if spelling not in self._models:
                    fields_by_column[spelling] = name
        return fields_by_column

    def get_shared_values(self, values: Json) -> Json:
        if _has_grade(Fields(values)):
            model = next(iter(self._models.values()))
            raise InputError(
                "the row has a grade, but does not say which model's it is. "
                f"Name such a column '{model} grade', or add --map '{model} grade=HEADING'. "
                "To leave it out, add --map grade= or --map items=."
            )
        return {name: values[name] for name in self._shared_columns if name in values}

    def iter_replies(self, values: Json, *, typed: bool) -> Iterator[Json]:
        for column, model in self._models.items():
            reply: Json = {}
            for spelling, name in self._fields_by_model_column[column].items():
                value = values.get(spelling)
                if value in (None, ""):
                    continue
                if reply.setdefault(name, value) != value:
                    raise InputError(
                        f"the columns '{model} {name}' and '{name} {model}' differ. "
                        f"Choose one with --map '{model} {name}=HEADING'."
                    )
            output = values.get(column)
            # JSON distinguishes "" from null. A spreadsheet does not.
            is_blank = output is None or not (typed or output.strip())
            if is_blank and not _has_reply(Fields(reply)):
                reply |= build_missing_reply(f"the file has nothing under '{model}'")
            reply["model"] = model
            if isinstance(output, dict) and "role" in output:
                output = unwrap_text(output) or output
            if not (is_blank and "transcript" in reply):
                reply["output"] = "" if output is None else output
            yield reply


def is_summary_row(empty_replies: list[Json], *, label: str) -> bool:
    """Return whether a row with no outputs holds totals, and not the grades of empty replies."""
    if _SUMMARY_LABEL.fullmatch(label.lower()):
        return True
    if len(empty_replies) == 1:
        return False
    has_credit = False
    for fields in map(Fields, empty_replies):
        if _has_reply_indicator(fields) and fields.get_text("cause") != MISSING_CAUSE:
            return False
        if fields.has_value("grade") and fields.get_text("grade").strip("0., "):
            has_credit = True
    return has_credit


def is_summary_reply(values: Json) -> bool:
    """Return whether a row of one model has no output, and a label such as "Average"."""
    if values.get("output") or values.get("transcript"):
        return False
    fields = Fields(values)
    label = fields.get_text("prompt").strip() or fields.get_case_id()
    return bool(_SUMMARY_LABEL.fullmatch(label.lower()))


def _has_reply(fields: Fields) -> bool:
    return _has_grade(fields) or _has_reply_indicator(fields)


def _has_reply_indicator(fields: Fields) -> bool:
    return any(fields.get_text(name).strip() for name in _REPLY_INDICATOR_COLUMNS)


def _has_grade(fields: Fields) -> bool:
    if fields.has_value("grade"):
        return True
    items = read_items(fields) or {}
    return any(entry.has_value("grade") for entry in items.values())
