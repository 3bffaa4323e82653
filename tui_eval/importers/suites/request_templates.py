"""Build the templates of the fields that a dataset's case sends."""

import re
from dataclasses import replace
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, format_count
from tui_eval.formats.conversations import parse_conversation
from tui_eval.formats.expressions import parse_container
from tui_eval.importers.columns.answers import list_labels
from tui_eval.importers.columns.inference import ColumnInference
from tui_eval.importers.columns.table import Column, build_template

_BODY_COLUMNS = ("body", "params", "request")
_PARAGRAPH_BREAK = "\n\n"
_CHOICE_INSTRUCTION = "Reply with only the letter of the correct choice."
# The keys of a request's body that belong to the model or the transport, and not to the case.
_NON_CASE_PARAMS = ("model", "stream", "stream_options", "system", "tools")


class RequestTemplates:
    """Adds its notices to `inference`."""

    def __init__(self, inference: ColumnInference, *, source: Path, system: str) -> None:
        """`system` is the text of --system, or ""."""
        # Both are set by `build_fields`.
        self.last_reply_expression = ""
        self.param_columns: list[Column] = []
        self._inference = inference
        self._columns = inference.fields
        self._notices = inference.notices
        self._source = source
        self._system = system

    def build_fields(self) -> Json:
        columns = self._columns
        if "messages" not in columns:
            fields = self._build_prompt_field()
        elif "prompt" in columns:
            fields = self._build_history_and_prompt()
        else:
            fields = {"messages": self._build_conversation()}
        if "system" in columns:
            fields["system"] = _build_text(columns["system"])
        if "tools" in columns:
            fields["tools"] = columns["tools"].get_template("[]")
        if params := self._build_params():
            fields["params"] = params
        return fields

    def _reject_prompt_parts(self) -> None:
        for field in self._columns.keys() & {"context", "input", "choices"}:
            raise InputError(
                f"the {field} '{self._columns[field].name}' can be added only to a prompt that is "
                f"one text. To leave it out, add --map {field}="
            )

    def _build_prompt_field(self) -> Json:
        columns = self._columns
        prompt = columns["prompt"]
        if prompt.has_type(list) and not prompt.has_objects:
            self._reject_prompt_parts()
            self._notices.append("It lists several turns. Each is asked after the reply before it.")
            return {"turns": prompt.get_template()}
        # The other parts would hide this from the loader.
        if not all(prompt.texts):
            line = self._inference.rows[prompt.texts.index("")].line
            raise InputError(f"{self._source}:{line}: the prompt is blank.")
        template = _build_text(prompt)
        if column := columns.get("context"):
            column = _parse_list_cells(column)
            passages = _build_text(column, list_filter="paragraphs")
            template = _make_conditional(column, passages + _PARAGRAPH_BREAK) + template
        if column := columns.get("input"):
            template += _make_conditional(column, _PARAGRAPH_BREAK + _build_text(column))
        if column := columns.get("choices"):
            choices = build_template(f"{column.get_expression()} | lettered")
            paragraphs = _PARAGRAPH_BREAK.join(["", choices, _CHOICE_INSTRUCTION])
            template += _make_conditional(column, paragraphs, text_filter="lettered")
        for field in ("context", "input"):
            if field in columns and field not in self._inference.explicit_fields:
                self._notices.append(
                    f"The {field} is sent with the prompt. To leave it out: --map {field}="
                )
        if "label" in columns:
            template += self._build_label_instruction(list_labels(columns["label"]))
        return {"prompt": template}

    def _build_label_instruction(self, labels: list[str]) -> str:
        """Return "" if the system prompt of every row names all the `labels`."""
        column = self._columns.get("system")
        systems = set(column.texts) if column else {self._system}
        patterns = [rf"(?i)(?<!\w){re.escape(label)}(?!\w)" for label in labels]
        if all(re.search(pattern, system) for system in systems for pattern in patterns):
            return ""
        self._notices.append("The prompt lists the labels. Add what they mean, if it is unclear.")
        has_comma = any("," in label for label in labels)
        listing = "\n" + "\n".join(labels) if has_comma else " " + ", ".join(labels)
        return f"{_PARAGRAPH_BREAK}Classify this. Reply with only one of these labels:{listing}"

    def _build_history_and_prompt(self) -> Json:
        history = self._remove_replaced_system(self._columns["messages"].get_expression("[]"))
        self._notices.append("The messages are sent first, and then the prompt.")
        fields = self._build_prompt_field()
        messages: list[str | Json] = [build_template(history)]
        if "prompt" in fields:
            messages.append({"role": "user", "content": fields.pop("prompt")})
        return {"messages": messages} | fields

    def _remove_replaced_system(self, expression: str) -> str:
        if not self._system:
            return expression
        self._notices.append("--system is sent in place of any system messages in the rows.")
        return f"{expression} | without_system"

    def _build_conversation(self) -> str:
        self._reject_prompt_parts()
        column = self._columns["messages"]
        rows = self._inference.rows
        answered_count = 0
        for row, cell in zip(rows, column.cells, strict=True):
            try:
                turns = parse_conversation(cell)
                if all(turn["role"] != "user" for turn in turns):
                    raise InputError("this conversation has no turn by the user.")
            except InputError as error:
                raise InputError(f"{self._source}:{row.line}: {error}") from None
            answered_count += turns[-1]["role"] == "assistant"
        expression = column.get_expression()
        if answered_count:
            self._inference.check_history_has_prompt()
            self.last_reply_expression = f"{expression} | last_reply"
            expression = f"{expression} | without_last_reply"
            self._notices.append(
                f"In {answered_count:,} of {format_count(len(rows), 'row')}, the last turn is the "
                "assistant's. It becomes the reference, and is not sent."
            )
        return build_template(self._remove_replaced_system(expression))

    def _build_params(self) -> Json:
        """Return the parameters of a chat request's body, such as a line of a batch's input."""
        body_name = self._inference.question.parent
        entries = {
            column.key: column
            for column in self._inference.columns.values()
            if body_name and column.parent == body_name
        }
        if not entries.keys() >= {"model", "messages"} or body_name not in _BODY_COLUMNS:
            return {}
        assigned_names = ["messages", *(column.key for column in self._columns.values())]
        params = {}
        for key, column in entries.items():
            if key not in (*_NON_CASE_PARAMS, *assigned_names):
                self.param_columns.append(column)
                params[key] = column.get_template("none")
        if params:
            self._notices.append(f"These parameters are sent too: {', '.join(params)}.")
        return params


def _parse_list_cells(column: Column) -> Column:
    """Return `column` with lists in place of their text, if each cell has one."""
    is_list_column = all(isinstance(value, list) for value in column.values)
    if not (is_list_column and column.has_type(str) and column.expression):
        return column
    expression = column.get_expression("''")
    cells = list(map(parse_container, column.cells))
    return replace(column, cells=cells, expression=f"{expression} | jmespath('@')")


def _build_text(column: Column, *, list_filter: str = "json") -> str:
    """Return a template for a column that is sent. Only --map can assign one with objects."""
    if not column.expression:
        return column.name
    expression = column.get_expression(None if all(column.texts) else "''")
    if column.has_objects:
        return build_template(f"{expression} | json")
    if column.has_type(list):
        return build_template(f"{expression} | {list_filter}")
    return build_template(expression)


def _make_conditional(column: Column, template: str, *, text_filter: str = "paragraphs") -> str:
    """Render `template` only for the rows in which `column` is not empty. 0 is not empty."""
    if all(column.texts) or not column.expression:
        return template
    expression = column.get_expression("''")
    return f"{{% if {expression} | {text_filter} %}}{template}{{% endif %}}"
