"""Infer a column for each field of a case that `--map` leaves open."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.message import parse_messages
from tui_eval.formats.columns import FileRow, get_column_name
from tui_eval.formats.conversations import parse_conversation
from tui_eval.formats.expressions import contains_object, parse_container, quote_key
from tui_eval.importers.columns.headings import (
    PAIRED_HEADINGS,
    USUAL_HEADINGS,
    has_heading,
    is_answer_heading,
    normalize_heading,
)
from tui_eval.importers.columns.hints import list_row_fields
from tui_eval.importers.columns.mapper import ColumnMapper
from tui_eval.importers.columns.table import (
    Column,
    build_columns,
    build_computed_column,
    build_template,
)
from tui_eval.suite.templates.filters import format_value

_HISTORY_HEADING = re.compile(r"history|context|previous|prior|earlier")
_CONVERSATION_START = r"""(?s)^\s*\[\s*\{.*["'](role|from)["']\s*:"""
_ID_VALUE = re.compile(r"[#A-Za-z_-]*[\d-]+")
# In a sheet of tickets, System and Tools may only name the ticket's subject.
_CONTENT_PATTERNS = {
    "system": (
        r"\w[.!。]\s*$|\S+\s+\S+\s+\S+\s+\S"
        r"|(?i:^\s*(be|you|you're|act|answer|reply|respond|speak|write|use|keep|always|never) )"
    ),
    "tools": r"^\s*\[\s*\{",
}
# These are sent, so they are taken from an object only if the question is in it too.
_SENT_FIELDS = ("system", "tools", "input", "context", "choices")
# Beside one of these, a subject is part of the message. Beside a question, it is a topic.
_MESSAGE_BODY_HEADINGS = ("body", "message", "ticket_text", "customer_message")
_MAX_TEXT_OPTIONS = 3

# The sources to add with --map, by a description of their effect.
MappingOptions = Mapping[str, Mapping[str, str]]


class AmbiguousMappingError(InputError):
    def __init__(self, message: str, *, row: FileRow, options: MappingOptions) -> None:
        super().__init__(message)
        self.row = row
        self.options = options


class ColumnInference:
    """Assigns columns to `fields`: those that `mapper` gives, and then by headings and cells."""

    def __init__(self, mapper: ColumnMapper, rows: list[FileRow], *, path: Path) -> None:
        self.columns = build_columns(rows)
        self.fields: dict[str, Column] = {}
        self.explicit_fields = mapper.headings.keys()
        self.notices: list[str] = []
        self.rows = rows
        self._path = path
        self._assign_explicit_columns(mapper)

    def _assign_explicit_columns(self, mapper: ColumnMapper) -> None:
        file_columns = [name for name, column in self.columns.items() if not column.parent]
        for text in mapper.resolve_columns(file_columns):
            hint = format_suggestion(get_column_name(text), self.columns)
            raise InputError(f"--map: {self._path} has no column '{text}'. {hint}")
        self.fields = {field: self.columns[name] for field, name in mapper.columns.items()}
        for field, source in mapper.computed.items():
            root, dot, path = source.text.partition(".")
            column = self.columns.get(quote_key(get_column_name(root.strip('"'))) + dot + path)
            self.fields[field] = column or build_computed_column(source, self.rows)
            if not self.fields[field].values:
                hint = format_suggestion(source.text, self.columns)
                raise InputError(f"--map: '{source.text}' is empty in every row. {hint}")
        for field, column in self.fields.items():
            if reason := self._find_invalid_reason(field, column):
                raise InputError(f"--map: '{column.name}' cannot be the {field}, since {reason}.")

    @property
    def question(self) -> Column:
        return self.fields.get("prompt") or self.fields["messages"]

    def infer_field(self, field: str) -> None:
        if field not in self.explicit_fields:
            self._assign_column(field, self.list_candidates(field))

    def infer_question(self) -> None:
        """Assign 'prompt' or 'messages' or both, and the other columns that the question needs."""
        fields = self.fields
        for field in ("messages", "prompt"):
            if "prompt" not in fields and "messages" not in fields:
                self.infer_field(field)
        if "prompt" in fields and fields["prompt"].has_match(_CONVERSATION_START):
            if "messages" in fields:
                raise InputError("--map: the prompt that follows the messages must be text.")
            fields["messages"] = fields.pop("prompt")
        if "prompt" not in fields and "messages" not in fields:
            raise self._create_prompt_error("no heading says which column is the prompt")
        if "messages" not in fields and "messages" not in self.explicit_fields:
            self._assign_column("messages", filter(_is_history, self.list_candidates("messages")))
        if "prompt" not in fields and "prompt" not in self.explicit_fields:
            self._infer_prompt_after_messages()
        # A template is the whole prompt.
        if "prompt" in fields and "{{" not in fields["prompt"].name:
            self._reject_object("prompt")
            if _is_instruction(fields["prompt"]):
                self.infer_field("input")
            self.infer_field("context")
            self._reject_object("input")
            self._reject_object("context")

    def check_history_has_prompt(self) -> None:
        """Raise InputError for an answered history with a reference, which answers a later turn."""
        has_reference = "reference" in self.fields and "prompt" not in self.explicit_fields
        if has_reference and _is_history(self.fields["messages"]):
            raise self._create_prompt_error("no heading says which column follows the history")

    def _reject_object(self, field: str) -> None:
        column = self.fields.get(field)
        if column is None or not column.has_objects or field in self.explicit_fields:
            return
        pairs = zip(self.rows, column.cells, strict=True)
        row = next(row for row, cell in pairs if contains_object(parse_container(cell)))
        # The other rows may have plain text.
        fallback = "" if all(map(contains_object, column.values)) else f" || {column.path}"
        options = {
            f"send '{source}'": {field: source + fallback}
            for source in _list_text_sources(field, row, columns=column.roots)
        }
        if not any(map(_contains_answer, column.values)):
            options[f"send '{column.name}' as JSON"] = {field: column.name}
        if field != "prompt":
            options[f"leave out '{column.name}'"] = {field: ""}
        raise self.create_error(f"the {field} '{column.name}' is not a single text", options, row)

    def _infer_prompt_after_messages(self) -> None:
        """A question beside a conversation is either its next turn, or a copy of an earlier one."""
        messages = self.fields["messages"]
        if not _is_history(messages) and "messages" in self.explicit_fields:
            return
        candidates = self.list_candidates("prompt")
        next_turns = [column for column in candidates if not self._is_duplicate_user_turn(column)]
        if _is_history(messages):
            self._assign_column("prompt", next_turns)
            return
        for column in next_turns:
            if column.has_heading((*USUAL_HEADINGS["prompt"].primary, "message")):
                sources = {"messages": messages.name}
                raise self.create_error(
                    f"it is unclear whether '{column.name}' follows '{messages.name}'",
                    {
                        "send only the conversation": sources,
                        "ask the question after it": sources | {"prompt": column.name},
                    },
                )

    def _is_duplicate_user_turn(self, column: Column) -> bool:
        """Return whether, in most rows, `column` repeats a user turn of the conversation."""
        pairs = zip(column.texts, self.fields["messages"].cells, strict=True)
        duplicate_count = sum(text in _list_user_turns(messages) for text, messages in pairs)
        return 2 * duplicate_count > len(self.rows)

    def exclude_invalid(self, field: str, candidates: Iterable[Column]) -> list[Column]:
        columns = []
        for column in candidates:
            if reason := self._find_invalid_reason(field, column):
                self.notices.append(f"'{column.name}' is not the {field}, since {reason}.")
            else:
                columns.append(column)
        return columns

    def _assign_column(self, field: str, candidates: Iterable[Column]) -> None:
        columns = self.exclude_invalid(field, candidates)
        if field == "prompt" and any(map(_is_instruction, columns)):
            inputs = USUAL_HEADINGS["input"].primary
            columns = [column for column in columns if not column.has_heading(inputs)]
        # The wrong id or group would change no request and no grade.
        if len(columns) > 1 and field not in ("id", "group"):
            names = [column.name for column in columns]
            options = {f"use '{name}'": {field: name} for name in names}
            if field == "prompt":
                options = {"send both": {field: names[0], "input": names[1]}} | options
            quoted_names = " or ".join(f"'{name}'" for name in names)
            raise self.create_error(f"the {field} could be {quoted_names}", options)
        if columns:
            self.fields[field] = columns[0]

    def list_unassigned(self) -> list[Column]:
        """Return the non-empty columns that no field reads, in whole or in part."""
        assigned = self.fields.values()
        computed = [column for column in assigned if column.name not in self.columns]
        computed_roots = {root for column in computed for root in column.roots}
        return [
            column
            for column in self.columns.values()
            if column.values
            and column.roots[0] not in computed_roots
            and not any(
                other.name == column.name or other.contains(column) or column.contains(other)
                for other in assigned
            )
        ]

    def list_candidates(self, field: str) -> list[Column]:
        """Return the unassigned columns that match `field` best."""
        columns = self.list_unassigned()
        if field in _SENT_FIELDS:
            columns = [column for column in columns if column.parent in ("", self.question.parent)]
        if field == "messages":
            tiers = [[column for column in columns if column.has_match(_CONVERSATION_START)]]
        else:
            tiers = [
                [column for column in columns if column.has_heading(headings)]
                for headings in USUAL_HEADINGS[field]
            ]
        if field == "context" and self.question.has_heading(_MESSAGE_BODY_HEADINGS):
            tiers.append([column for column in columns if column.has_heading(("subject",))])
        if field == "prompt":
            # Such as "Guest question".
            tiers.append([c for c in columns if normalize_heading(c.name).endswith("_question")])
        # The file's own headings precede the keys of its objects.
        for is_nested in (False, True):
            for tier in tiers:
                matches = [column for column in tier if _is_nested(column) == is_nested]
                if matches := self._exclude_unlikely(matches, field=field):
                    return matches
        return []

    def _exclude_unlikely(self, columns: list[Column], *, field: str) -> list[Column]:
        remaining = []
        for column in columns:
            reason = self._find_exclusion_reason(field, column)
            if not reason:
                remaining.append(column)
            elif field != "prompt" or not column.has_heading(USUAL_HEADINGS["id"].fallback):
                option = shlex.quote(f"{field}={column.name}")
                notice = (
                    f"'{column.name}' is not the {field}, since {reason}. To use it: --map {option}"
                )
                if notice not in self.notices:
                    self.notices.append(notice)
        return remaining

    def _find_exclusion_reason(self, field: str, column: Column) -> str | None:
        """Return why `column` is not inferred despite its heading. --map overrides this."""
        if column.name in self.rows[0].hidden_columns:
            return "it is hidden"
        # A column such as Ticket may hold the ticket's text or its number.
        if field == "prompt" and all(map(_ID_VALUE.fullmatch, column.texts)):
            return "its cells look like ids"
        # A longer heading, such as System prompt, is unambiguous.
        pattern = _CONTENT_PATTERNS.get(field)
        is_one_word = "_" not in normalize_heading(column.name)
        if pattern and is_one_word and not column.has_match(pattern):
            return "its cells look like names"
        return None

    def _find_invalid_reason(self, field: str, column: Column) -> str | None:
        """Return why `column` cannot be `field`, even with --map."""
        texts = column.texts
        if field in ("id", "group", "label") and not all(texts):
            return f"it is empty on line {self.rows[texts.index('')].line}"
        if field == "id" and len(set(texts)) < len(texts):
            return "its values repeat"
        return None

    def create_error(
        self, reason: str, options: MappingOptions, row: FileRow | None = None
    ) -> AmbiguousMappingError:
        message = " ".join([f"{self._path}: {reason}.", *self.notices])
        return AmbiguousMappingError(message, row=row or self.rows[0], options=options)

    def _create_prompt_error(self, reason: str) -> AmbiguousMappingError:
        if not self.rows[0].typed:
            self.notices.append("If the file has no header line, add one.")
        columns = {column.roots[0] for column in self.list_unassigned()}
        sources = _list_text_sources("prompt", self.rows[0], columns=columns)
        options = self._list_pair_options() | {f"send '{s}'": {"prompt": s} for s in sources}
        return self.create_error(reason, options)

    def _list_pair_options(self) -> dict[str, Mapping[str, str]]:
        """Return an option for each pair of columns that has `PAIRED_HEADINGS`."""
        options: dict[str, Mapping[str, str]] = {}
        for headings in PAIRED_HEADINGS:
            pair = [column for column in self.list_unassigned() if column.has_heading(headings)]
            if len(pair) == len(headings):
                lines = [f"{c.headings[-1]}: {c.get_template()}" for c in pair]
                template = build_template(r'"\n"').join(lines)
                options[f"send '{pair[0].name}' with '{pair[1].name}'"] = {"prompt": template}
        return options


def _contains_answer(value: object) -> bool:
    """Return whether `value` has a key with the heading of an answer, at any depth."""
    if isinstance(value, dict):
        keys = [get_column_name(str(key)) for key in value]
        return any(map(is_answer_heading, keys)) or _contains_answer(list(value.values()))
    return isinstance(value, list) and any(map(_contains_answer, value))


def _list_text_sources(field: str, row: FileRow, *, columns: Collection[str]) -> list[str]:
    """Return the most likely sources of `field` in the `columns` of `row`."""
    values = {name: value for name, value in row.values.items() if name in columns}
    ranks = {}
    for source, value in list_row_fields(row._replace(values=values)).items():
        if any(is_answer_heading(get_column_name(key)) for key in source.split(".")):
            continue
        text = format_value(value)
        is_conversation = field == "prompt" and bool(re.search(_CONVERSATION_START, text))
        if isinstance(value, str) or is_conversation:
            is_usual = has_heading(source.rpartition(".")[2], USUAL_HEADINGS[field].primary)
            # A prompt is one text, but a context has every item of a list.
            path = source if field == "prompt" else source.replace("[0]", "[]")
            ranks[path] = (is_conversation, is_usual, len(text.split()), len(text))
    return sorted(ranks, key=ranks.__getitem__, reverse=True)[:_MAX_TEXT_OPTIONS]


def _is_nested(column: Column) -> bool:
    return column.roots[0] not in column.headings


def _is_history(column: Column) -> bool:
    return bool(_HISTORY_HEADING.search(column.name.casefold()))


def _is_instruction(column: Column) -> bool:
    return column.has_heading(("instruction",))


def _list_user_turns(conversation: object) -> list[str]:
    try:
        messages = parse_messages(parse_conversation(conversation))
    except InputError:
        return []
    return [message.text.strip() for message in messages if message.role == "user"]
