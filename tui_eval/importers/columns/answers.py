"""Infer what a reply is checked against: choices and their answer, or a label."""

import re
from collections import defaultdict
from contextlib import suppress
from string import ascii_lowercase, digits

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import format_preview
from tui_eval.formats.expressions import contains_object, parse_container
from tui_eval.importers.columns.headings import CHOICE_FIELDS, USUAL_HEADINGS, normalize_heading
from tui_eval.importers.columns.inference import ColumnInference
from tui_eval.importers.columns.table import Column
from tui_eval.suite.datasets.choices import ANSWER_NOTATIONS, Choice, find_choice, parse_choices

_CHOICE_HEADING = re.compile(
    r"(?P<prefix>option|choice|answer|ending|op|sol|)_?(?P<suffix>[a-z\d])"
)
_ANSWER_HEADINGS = [
    name for field in ("reference", "label") for tier in USUAL_HEADINGS[field] for name in tier
]
# Such as answerKey and correct_index.
_CHOICE_ANSWER_HEADING = re.compile(
    r"(answer|correct|right)([ _]?(answer|choice|option|key|index|idx|letter|label|number))*"
)
_NOTATION_DESCRIPTIONS = {
    "label": "as a choice's label",
    "text": "as a choice's text",
    "index": "with 0 as the first choice",
    "number": "with 1 as the first choice",
}
# With one of these, the prompt is a task of its own, and a label may only describe it.
_TASK_HEADINGS = ("prompt", "question", "instruction", "turns")
_MAX_LABEL_COUNT = 200
# Up to this many labels need not repeat.
_MAX_UNREPEATED_LABEL_COUNT = 5
_LABEL_TEXT = re.compile(r"(?!file://)[^\n{}\[\]]{1,80}")


def infer_choices(inference: ColumnInference) -> None:
    """Assign 'choices', and one of `CHOICE_FIELDS` if a column has the answer."""
    fields = inference.fields
    if "prompt" in fields:
        inference.infer_field("choices")
        if "choices" not in fields and "choices" not in inference.explicit_fields:
            _assign_choice_columns(inference)
    if "choices" not in fields:
        for field in fields.keys() & CHOICE_FIELDS:
            raise InputError(f"--map {field} needs the choices. Add --map choices=COLUMN.")
        return
    column = fields["choices"]
    choices_by_row = []
    for row, cell in zip(inference.rows, column.cells, strict=True):
        try:
            choices_by_row.append(parse_choices(cell))
        except InputError as error:
            raise inference.create_error(
                f"in '{column.name}' on line {row.line}, {str(error).rstrip('.')}",
                _list_choice_options(column, parse_container(cell)),
                row,
            ) from None
    if inference.explicit_fields.isdisjoint([*CHOICE_FIELDS, "reference", "expected", "label"]):
        _infer_answer(inference, choices_by_row)


def _list_choice_options(column: Column, value: object) -> dict[str, dict[str, str]]:
    """Return the options for a `value` that is not a list of choices."""
    options = {}
    # An object is never sent whole, because its values may mark the correct choice.
    if not any(map(contains_object, column.values)):
        options["send it as it is"] = {"choices": "", "input": column.name}
    elif isinstance(value, dict):
        function = "values" if all(len(str(key)) == 1 for key in value) else "keys"
        options[f"use its {function} as the choices"] = {"choices": f"{function}({column.path})"}
    return options | {"leave it out": {"choices": ""}}


def _assign_choice_columns(inference: ColumnInference) -> None:
    """Combine columns such as A, B and C, or option_1 and option_2."""
    groups: dict[str, dict[str, Column]] = defaultdict(dict)
    for column in inference.list_unassigned():
        if match := _CHOICE_HEADING.fullmatch(normalize_heading(column.name)):
            groups[match["prefix"]][match["suffix"]] = column
    for prefix, group in groups.items():
        suffixes = "".join(sorted(group))
        sequences = (ascii_lowercase, digits, digits[1:]) if prefix else (ascii_lowercase,)
        if len(group) < 2 or not any(sequence.startswith(suffixes) for sequence in sequences):
            continue
        columns = [group[suffix] for suffix in suffixes]
        defaults = [None if all(column.texts) else "''" for column in columns]
        expressions = map(Column.get_expression, columns, defaults)
        texts_by_row = zip(*(column.texts for column in columns), strict=True)
        choices = Column(
            name=f"[{', '.join(column.name for column in columns)}]",
            cells=[list(texts) if any(texts) else [] for texts in texts_by_row],
            expression=f"[{', '.join(expressions)}]",
            roots=tuple(column.roots[0] for column in columns),
        )
        # A and B alone, or Answer A and Answer B, may be the replies of two models.
        may_be_replies = prefix == "answer" or (not prefix and len(group) == 2)
        if not may_be_replies or _has_answer_key(inference, choices):
            inference.fields["choices"] = choices
            return


def _has_answer_key(inference: ColumnInference, choices: Column) -> bool:
    """Return whether a column names one of the `choices` in most rows."""
    mapped = [column for field, column in inference.fields.items() if field in CHOICE_FIELDS]
    return bool(mapped) or any(
        2 * sum(map(_is_choice_name, choices.cells, column.cells)) > len(choices.values)
        for column in _list_answer_columns(inference)
    )


def _is_choice_name(texts: list[str], answer: object) -> bool:
    for notation in ANSWER_NOTATIONS:
        with suppress(InputError):
            # The replies of two models may both equal the reference.
            return texts.count(find_choice(parse_choices(texts), answer, notation).text) <= 1
    return False


def _list_answer_columns(inference: ColumnInference) -> list[Column]:
    return [
        column
        for column in inference.list_unassigned()
        if column.has_heading(_ANSWER_HEADINGS)
        or any(map(_CHOICE_ANSWER_HEADING.fullmatch, column.headings))
    ]


def _infer_answer(inference: ColumnInference, choices_by_row: list[list[Choice]]) -> None:
    """Assign the first column whose notation is certain, because all that fit every row agree."""
    columns = _list_answer_columns(inference)
    options = {}
    for column in columns:
        answers_by_field = {}
        for field, notation in CHOICE_FIELDS.items():
            pairs = zip(choices_by_row, column.cells, strict=True)
            with suppress(InputError):
                answers_by_field[field] = tuple(
                    find_choice(choices, answer, notation) for choices, answer in pairs if choices
                )
        if len(set(answers_by_field.values())) == 1:
            inference.fields[next(iter(answers_by_field))] = column
            return
        for field in answers_by_field:
            description = _NOTATION_DESCRIPTIONS[CHOICE_FIELDS[field]]
            options[f"read '{column.name}' {description}"] = {field: column.name}
    if options:
        raise inference.create_error("it is unclear which choice each answer names", options)
    if columns:
        name = columns[0].name
        raise inference.create_error(
            f"'{name}' does not name a choice in the same way in every row",
            {f"grade by hand, with '{name}' as the reference": {"reference": name}},
        )
    inference.notices.append(
        "No column has the correct choice, so you grade by hand. To name one, --map it to "
        f"one of {', '.join(CHOICE_FIELDS)}."
    )


def infer_label(inference: ColumnInference, *, has_system: bool) -> None:
    """Assign 'label' if it is the only answer in a row."""
    if "label" in inference.explicit_fields:
        return
    candidates = inference.exclude_invalid("label", inference.list_candidates("label"))
    columns = [column for column in candidates if _has_labels(column)]
    if not columns:
        return
    # Prefer the names of the classes to their numbers.
    column = min(columns, key=lambda column: not _has_names(column))
    is_expected = column.has_heading(USUAL_HEADINGS["label"].primary)
    is_task = inference.question.has_heading(_TASK_HEADINGS) or "prompt" not in inference.fields
    is_unclear = (is_task and not is_expected) or not (has_system or _has_names(column))
    if is_unclear or sum(map(_has_names, columns)) > 1:
        options = {f"check each reply against '{c.name}'": {"label": c.name} for c in columns}
        raise inference.create_error(
            f"it is unclear whether a model should reply with the value of '{column.name}'",
            options | {"grade the replies by hand": {"label": ""}},
        )
    inference.fields["label"] = column


def list_labels(column: Column) -> list[str]:
    """Return the distinct labels, ignoring letter case, in an order that reveals no answer."""
    labels = {text.casefold(): text for text in reversed(column.texts)}
    for label in labels.values():
        if not _LABEL_TEXT.fullmatch(label):
            raise InputError(f"'{column.name}' has '{format_preview(label)}', which is no label.")
    return [labels[key] for key in sorted(labels)]


def _has_labels(column: Column) -> bool:
    max_count = min(_MAX_LABEL_COUNT, max(_MAX_UNREPEATED_LABEL_COUNT, len(column.texts) // 2))
    with suppress(InputError):
        return 2 <= len(list_labels(column)) <= max_count
    return False


def _has_names(column: Column) -> bool:
    return column.has_match(r"(?i)^(?!true$|false$).*[^\W\d]")
