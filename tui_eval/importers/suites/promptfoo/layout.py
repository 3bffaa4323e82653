"""Build a suite's dataset and variants: one row per test, and one variant per prompt.

A prompt remains a template if it renders to exactly what promptfoo would send. Otherwise each row
stores the rendered text.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.importers.suites.promptfoo.cases import PromptfooCase
from tui_eval.importers.suites.promptfoo.config import make_unique_name
from tui_eval.importers.suites.promptfoo.nunjucks import dump_json, format_value, is_literal
from tui_eval.importers.suites.promptfoo.prompts import PromptfooPrompt, parse_messages

_SIMPLE_PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")
# Names that a column cannot have: the suite's columns, a variant's variables, and Jinja keywords.
_RESERVED_NAMES = {
    *("id", "checks", "rubric", "reference", "system", "prompt", "row"),
    *("true", "false", "none", "self", "not", "if", "in", "is", "and", "or", "else"),
}


class CaseTable:
    """The dataset under construction, with one row per case."""

    def __init__(self, cases: list[PromptfooCase]) -> None:
        self.cases = cases
        self.rows: list[Json] = [{} for _ in cases]
        # The names of the prompts that are stored as rendered text, as an ordered set.
        self.prerendered_prompts: dict[str, None] = {}
        self._columns: dict[str, str] = {}

    def add_variable_column(self, name: str) -> str:
        """Add a column for the variable `name`, and return its placeholder."""
        values = [format_value(case.variables.get(name)) for case in self.cases]
        return self.add_column(name, values)

    def add_column(self, name: str, values: list[Any]) -> str:
        """Add the column `name` if it does not exist, and return its placeholder."""
        if name not in self._columns:
            base_name = re.sub(r"[^a-z0-9_]+", "_", name.lower())
            if base_name in _RESERVED_NAMES or not base_name.isidentifier():
                base_name = f"the_{base_name}"
            column = make_unique_name(base_name, self._columns.values(), "_")
            self._columns[name] = column
            for row, value in zip(self.rows, values, strict=True):
                row[column] = value
        return f"{{{{ {self._columns[name]} }}}}"


@dataclass(frozen=True, kw_only=True)
class RenderedPrompt:
    name: str
    prompt: PromptfooPrompt
    # The rendered text of each case.
    texts: list[str]

    @cached_property
    def conversations(self) -> list[list[Json]]:
        return [parse_messages(text) for text in self.texts]

    @property
    def templates(self) -> list[Json]:
        try:
            return parse_messages(self.prompt.source)
        except InputError:
            return []

    def build_template(self, table: CaseTable, role: str) -> str:
        """Return the template of the system message or the last user turn, by `role`."""
        texts = self.list_texts(role)
        source = _get_message_text(self.templates, role)
        is_same = [_substitute_variables(source, case) for case in table.cases] == texts
        is_plain = is_literal(_SIMPLE_PLACEHOLDER.sub("", source)) and "{{{" not in source
        # A variant's prompt must use a column, and a template must not parse as a file reference.
        is_usable = role == "system" or not is_literal(source)
        if is_same and is_plain and is_usable and not source.lstrip("\\").startswith("file://"):
            return _SIMPLE_PLACEHOLDER.sub(
                lambda match: table.add_variable_column(match[1]), source
            )
        table.prerendered_prompts[self.name] = None
        return table.add_column(f"{self.name} {role}", texts)

    def list_texts(self, role: str) -> list[str]:
        return [_get_message_text(messages, role) for messages in self.conversations]

    @property
    def middle_turns(self) -> list[list[Json]] | None:
        """Each case's turns between the system message and the last user turn.

        None if a conversation does not end in a plain user turn, so that no variant can express it.
        """
        middle_turns = []
        for messages in self.conversations:
            if not _get_message_text(messages, "user").strip():
                return None
            start = 1 if _get_message_text(messages, "system") else 0
            middle_turns.append(messages[start:-1])
        return middle_turns


def _get_message_text(messages: list[Json], role: str) -> str:
    if not messages:
        return ""
    message = messages[0] if role == "system" else messages[-1]
    is_plain = message.keys() == {"role", "content"} and isinstance(message["content"], str)
    return message["content"] if is_plain and message["role"] == role else ""


def _substitute_variables(source: str, case: PromptfooCase) -> str:
    return _SIMPLE_PLACEHOLDER.sub(lambda match: format_value(case.variables.get(match[1])), source)


def build_case_fields(prompt: RenderedPrompt, table: CaseTable) -> Json:
    """Return the case fields for a suite with one prompt."""
    if prompt.middle_turns is None or any(prompt.middle_turns):
        table.prerendered_prompts[prompt.name] = None
        return {"messages": table.add_column("whole conversation", prompt.conversations)}
    fields = {}
    if any(prompt.list_texts("system")):
        fields["system"] = prompt.build_template(table, "system")
    return fields | {"prompt": prompt.build_template(table, "user")}


def build_variants(prompts: list[RenderedPrompt], table: CaseTable) -> tuple[Json, Json]:
    """Return the case fields, which hold what all `prompts` share, and the variants."""
    first = prompts[0]
    fields: Json = {}
    variants: Json = {prompt.name: {} for prompt in prompts}
    for role, key in (("system", "system"), ("user", "prompt")):
        if all(prompt.list_texts(role) == first.list_texts(role) for prompt in prompts):
            if any(first.list_texts(role)):
                fields[key] = first.build_template(table, role)
            continue
        for prompt in prompts:
            if any(prompt.list_texts(role)):
                variants[prompt.name][key] = prompt.build_template(table, role)
    if "prompt" not in fields:
        fields["prompt"] = _build_variable_listing(prompts, table)
    if first.middle_turns and any(first.middle_turns):
        _prepend_shared_turns(fields, first, table)
    return fields, variants


def _build_variable_listing(prompts: list[RenderedPrompt], table: CaseTable) -> str:
    """List the test's variables as the prompt, so that graders cannot identify a variant."""
    used = set().union(*(prompt.prompt.variables for prompt in prompts))
    names = dict.fromkeys(name for case in table.cases for name in case.variables if name in used)
    lines = []
    for name in names:
        values = [case.variables.get(name) for case in table.cases]
        if any(isinstance(value, dict | list) for value in values):
            placeholder = table.add_column(f"{name} json", [dump_json(value) for value in values])
        else:
            placeholder = table.add_variable_column(name)
        lines.append(f"{name}: {placeholder}")
    return "\n\n".join(lines) or "{{ id }}"


def _prepend_shared_turns(fields: Json, first: RenderedPrompt, table: CaseTable) -> None:
    """Replace `prompt` in `fields` with `messages`: the shared turns, then the prompt."""
    turns = []
    middle_turns = first.middle_turns or []
    for index, message in enumerate(middle_turns[0]):
        contents = [middle[index]["content"] for middle in middle_turns]
        content = table.add_column(f"turn {index + 1}", contents)
        turns.append({"role": message["role"], "content": content})
    fields["messages"] = [*turns, {"role": "user", "content": fields.pop("prompt")}]


def is_compatible_variant(prompt: RenderedPrompt, *, first: RenderedPrompt) -> bool:
    """Return whether the two differ only in the system message and the last user turn."""
    middle_turns = prompt.middle_turns
    if middle_turns is None or middle_turns != first.middle_turns:
        return False
    roles = {tuple(message["role"] for message in middle) for middle in middle_turns}
    turns = [message for middle in middle_turns for message in middle]
    return len(roles) == 1 and all(_get_message_text([turn], turn["role"]) for turn in turns)
