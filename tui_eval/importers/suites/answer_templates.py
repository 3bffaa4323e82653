"""Build the templates of the fields by which a dataset's case is checked and graded."""

from dataclasses import replace

from tui_eval.checks.kind import TemplateType
from tui_eval.checks.registry import KINDS
from tui_eval.domain.case import OVERALL_QUALITY
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, format_count
from tui_eval.importers.columns.answers import list_labels
from tui_eval.importers.columns.headings import CHOICE_FIELDS
from tui_eval.importers.columns.inference import ColumnInference
from tui_eval.importers.columns.table import Column, build_template
from tui_eval.suite.templates.filters import LIST_SEPARATORS, split_list

_LIST_KINDS = ("contains_all", "contains_any", "not_contains")
_LIMIT_PREFIXES = ("not_", "min_", "max_")
_TOOL_TEMPLATE_TYPES = (TemplateType.TOOL_CALL, TemplateType.TOOL_CALL_LIST)
# Other tools' names for the parts of an expected call.
_TOOL_CALLS_EXPRESSION = (
    "[@][].{name: name || tool, "
    "arguments: arguments || args || input_parameters || parameters || `{}` }"
)


def build_answer_fields(inference: ColumnInference, *, last_reply_expression: str) -> Json:
    columns = {
        field: _split_cells(inference, field) if _is_list_field(field) else column
        for field, column in inference.fields.items()
    }
    fields: Json = {}
    if reference := _build_reference(inference, last_reply_expression):
        fields["reference"] = reference
    if "label" in columns:
        fields["labels"] = list_labels(columns["label"])
    if column := columns.get("label") or columns.get("expected"):
        fields["expected"] = column.get_template()
    checks = [_build_check(field, column) for field, column in columns.items() if field in KINDS]
    for field in columns.keys() & CHOICE_FIELDS:
        choices = columns["choices"].get_expression(_get_default(columns["choices"]))
        answer = columns[field].get_expression(_get_default(columns[field]))
        replies = f"{choices} | correct_replies({answer}, '{CHOICE_FIELDS[field]}')"
        checks.append({"equals": build_template(replies)})
        fallback = "''" if all(columns["choices"].texts) else answer
        fields.setdefault("reference", build_template(f"{replies} | first | default({fallback})"))
    if checks:
        fields["checks"] = checks
    if rubric := _build_rubric(columns):
        fields["rubric"] = rubric
    return fields


def _build_rubric(columns: dict[str, Column]) -> str:
    """A row with only limits is graded too, or any reply within them would get full marks."""
    if "rubric" in columns:
        return columns["rubric"].get_template()
    # The right call does not make the answer match its reference.
    prefixes = (*_LIMIT_PREFIXES, "tool_") if "reference" in columns else _LIMIT_PREFIXES
    limits = [field for field in columns if field.startswith(prefixes)]
    answer_fields = [*KINDS, *CHOICE_FIELDS, "expected", "label"]
    answers = [
        columns[field] for field in columns if field in answer_fields and field not in limits
    ]
    if not limits or any(all(column.texts) or not column.expression for column in answers):
        return ""
    if not answers:
        return OVERALL_QUALITY.text
    cells = " ~ ".join(column.get_expression("''") + " | paragraphs" for column in answers)
    return f"{{% if not {cells} %}}{OVERALL_QUALITY.text}{{% endif %}}"


def _get_default(column: Column) -> str | None:
    return None if all(column.texts) else "''"


def _is_list_field(field: str) -> bool:
    return field in _LIST_KINDS or _is_tool_field(field)


def _is_tool_field(field: str) -> bool:
    return field in KINDS and KINDS[field].template_type in _TOOL_TEMPLATE_TYPES


def _split_cells(inference: ColumnInference, kind: str) -> Column:
    """Return the column of the check `kind`, with each text cell converted to a list."""
    column = inference.fields[kind]
    texts = [value for value in column.values if isinstance(value, str)]
    if not texts or not column.expression or column.has_objects:
        return column
    # The loader omits the check for an empty list only if the column has a default.
    expression = column.get_expression(None if all(map(split_list, column.cells)) else "''")
    separators = [
        separator
        for separator in LIST_SEPARATORS
        if any(len(split_list(text, separator)) > 1 for text in texts)
    ]
    names = " and ".join(map(repr, separators))
    if len(separators) > 1:
        filters = {f"split at {names}": "split_list"} | {
            f"split only at {separator!r}": f"split_list({separator!r})" for separator in separators
        }
        raise inference.create_error(
            f"the cells of '{column.name}' have {names}, so the separator is unclear",
            {
                action: {kind: build_template(f"{expression} | {call}")}
                for action, call in filters.items()
            },
        )
    if separators:
        inference.notices.append(f"The cells of '{column.name}' are split at {names}.")
    if placeholders := dict.fromkeys(repr(text) for text in texts if not split_list(text)):
        inference.notices.append(
            f"In '{column.name}', a cell with only {' or '.join(placeholders)} is read as empty."
        )
    return replace(
        column,
        cells=[split_list(cell, *separators) for cell in column.cells],
        expression=f"{expression} | split_list({names})",
    )


def _build_check(kind: str, column: Column) -> Json | str:
    if kind == "similar":
        raise InputError("--map similar: map the reference, and add the check with its 'at_least'.")
    if KINDS[kind].value_schema.get("type") in ("integer", "number"):
        # The value cannot be a template, but the whole check can.
        expression = column.get_expression(_get_default(column))
        return build_template(f"{expression} | jmespath('{{{kind}: to_number(@)}}')")
    if _is_tool_field(kind) and column.has_objects and column.expression:
        expression = column.get_expression(_get_default(column))
        return {kind: build_template(f'{expression} | jmespath("{_TOOL_CALLS_EXPRESSION}")')}
    return {kind: column.get_template()}


def _build_reference(inference: ColumnInference, last_reply_expression: str) -> str:
    column = inference.fields.get("reference")
    if column is None:
        return last_reply_expression and build_template(last_reply_expression)
    if not column.expression:
        return column.name
    if empty_count := column.texts.count(""):
        inference.notices.append(f"The reference is empty in {format_count(empty_count, 'row')}.")
    prompt = inference.fields.get("prompt")
    if prompt and prompt.has_type(list) and not prompt.has_objects and column.has_type(list):
        return _build_turn_references(column)
    expression = _build_reference_expression(column)
    if last_reply_expression:
        expression = f"({expression}) or {last_reply_expression}"
    return build_template(expression)


def _build_turn_references(column: Column) -> str:
    """Return a template with a line for each turn, since a grade covers all the turns."""
    name = column.expression
    template = (
        f"{{% for answer in {name} | default([], true) %}}"
        "{% if answer != '' and answer is not none %}Turn {{ loop.index }}: {{ answer }}\n"
        "{% endif %}{% endfor %}"
    )
    if not column.has_type(str):
        return template
    condition = f"{{% if {name} | default([]) is string %}}"
    return f"{condition}{build_template(name)}{{% else %}}{template}{{% endif %}}"


def _build_reference_expression(column: Column) -> str:
    name = column.expression
    entries = [entry for cell in column.cells if isinstance(cell, list) for entry in cell]
    has_texts = all(isinstance(entry, dict) and "text" in entry for entry in entries)
    if not column.has_type(list) or (column.has_objects and not has_texts):
        # A row that is added later may have none.
        return f"{name} | default('')"
    texts = " | map(attribute='text') | unique" if column.has_objects else ""
    from_list = f"{name} | default([], true){texts} | join(' / ')"
    if not column.has_type(str):
        return from_list
    return f"{name} if {name} | default([]) is string else {from_list}"
