"""Read and write STEM.edits.yaml.

Its strings are literal: templates and file:// are not expanded.
"""

import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from tui_eval.domain.text import Json, format_one_line
from tui_eval.formats.text import open_text
from tui_eval.suite.problems import Problems
from tui_eval.suite.shape import ShapeReader, get_schema_definitions
from tui_eval.suite.syntax.tree import MAX_BYTES, Node, parse_yaml
from tui_eval.suite.syntax.yaml_text import format_yaml_comment, to_yaml

_STRING = {"type": "string"}
_NON_EMPTY_STRING = {"type": "string", "minLength": 1}
_ADDED_CASE_KEYS = (
    "id",
    "group",
    "system",
    "prompt",
    "messages",
    "params",
    "tools",
    "expected",
    "reference",
    "checks",
    "rubric",
)


class EditKind(StrEnum):
    ADDED = "added"
    REFERENCES = "references"
    DROPPED = "dropped"
    RUBRIC_ITEMS = "rubric_items"


_VERBS = {
    EditKind.ADDED: "added",
    EditKind.REFERENCES: "kept a reference for",
    EditKind.DROPPED: "dropped",
}
_MAX_PREVIEW_LENGTH = 120


@dataclass(frozen=True, kw_only=True)
class Edit:
    kind: EditKind
    # The entry as written in the file.
    fields: Json

    @property
    def case_id(self) -> str:
        """It is "" for a rubric item, which applies to every case."""
        key = "id" if self.kind is EditKind.ADDED else "case"
        return str(self.fields.get(key, ""))

    @property
    def title(self) -> str:
        if self.kind is EditKind.RUBRIC_ITEMS:
            text = format_one_line(self.fields["text"], limit=_MAX_PREVIEW_LENGTH)
            return f"added the rubric item '{text}'"
        return f"{_VERBS[self.kind]} {self.case_id}"

    @property
    def description(self) -> str:
        """The title, followed by a preview of the edit's text."""
        for key in ("reason", "reference", "prompt"):
            if key in self.fields:
                preview = format_one_line(self.fields[key], limit=_MAX_PREVIEW_LENGTH)
                return f"{self.title}: {preview}"
        return self.title


# Each edit with its node in the file.
LocatedEdits = list[tuple[Edit, Node]]


def get_edits_path(suite_path: Path) -> Path:
    """Return the path of the edits file. A symlink to a suite shares the edits of its target."""
    if suite_path.is_symlink():
        suite_path = suite_path.resolve()
    return suite_path.with_name(f"{suite_path.stem}.edits.yaml")


def read_edits(suite_path: Path, *, text: str | None = None) -> LocatedEdits:
    """Return the edits, or raise InputError. `text` overrides the content of the file."""
    path = get_edits_path(suite_path)
    if text is None:
        text = _read_text_if_exists(path)
    has_only_comments = all(line.lstrip()[:1] in ("", "#") for line in text.splitlines())
    if has_only_comments:
        return []
    root = parse_yaml(text, path=path)
    problems = Problems(path)
    raw_edits = ShapeReader(_build_schema(), problems).read(root, name="an edits file")
    problems.raise_if_any()
    located_edits = []
    for kind in EditKind:
        for index, fields in enumerate(raw_edits.get(kind) or []):
            edit = Edit(kind=kind, fields=fields)
            located_edits.append((edit, root.find_nearest(kind, index)))
    return located_edits


def serialize_edits(edits: list[Edit], *, suite_path: Path) -> str:
    header = format_yaml_comment(
        [
            f"Edits to {suite_path.name}, and part of that suite. Keep them together in git.",
            "You can change them by hand. tui-eval rewrites this file without your comments.",
        ]
    )
    document: Json = {}
    for kind in EditKind:
        entries = [edit.fields for edit in edits if edit.kind is kind]
        if entries:
            document[kind.value] = entries
    return header + to_yaml(document)


def _read_text_if_exists(path: Path) -> str:
    if not os.path.lexists(path):
        return ""
    with open_text(path, max_bytes=MAX_BYTES) as file:
        return file.read()


def _build_schema() -> Json:
    definitions = get_schema_definitions()
    case_properties = definitions["case"]["properties"]
    added = {key: case_properties[key] for key in _ADDED_CASE_KEYS}
    identity = {"case": _NON_EMPTY_STRING, "question": _STRING, "fingerprint": _STRING}
    reference = identity | {"reference": _NON_EMPTY_STRING, "replaces": _STRING}
    drop = identity | {"reason": _NON_EMPTY_STRING}
    rubric_item = {"text": _NON_EMPTY_STRING, "tag": _STRING}
    return {
        "$defs": definitions,
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "added": _build_list_schema(added, required=["id"]),
            "references": _build_list_schema(reference, required=["case", "reference"]),
            "dropped": _build_list_schema(drop, required=["case", "reason"]),
            "rubric_items": _build_list_schema(rubric_item, required=["text"]),
        },
    }


def _build_list_schema(properties: Json, *, required: list[str]) -> Json:
    entry = {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
    return {"anyOf": [{"type": "null"}, {"type": "array", "items": entry}]}
