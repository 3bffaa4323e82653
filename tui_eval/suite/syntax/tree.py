"""Parse YAML or JSON into a tree that preserves each value's line number and source text.

Only PyYAML's parser is used. Its constructor would convert `no` to False and `010` to 8, and
silently drop duplicate keys.
"""

import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import fix_surrogates
from tui_eval.formats.text import MEGABYTE, GuessedCodecs, open_text
from tui_eval.suite.syntax.comments import (
    TruncationRule,
    find_unspaced_comment,
    is_data_truncated,
    split_searchable_lines,
)

MAX_BYTES = 50 * MEGABYTE
MAX_DEPTH = 100
MAX_ALIASED_BYTES = 200 * MEGABYTE
# Fixed overhead per value, so that many empty values also reach the size limit.
_BYTES_PER_VALUE = 100

_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONSTANTS = {
    "": None,
    "~": None,
    "null": None,
    "Null": None,
    "NULL": None,
    "true": True,
    "True": True,
    "TRUE": True,
    "false": False,
    "False": False,
    "FALSE": False,
}
_NUMBER = re.compile(
    r"""-? (?: 0 | [1-9][0-9]{0,99} | (?=\.[0-9]) )
        (?P<fraction> \.[0-9]+ )?
        (?P<exponent> [eE][-+]?[0-9]+ )?
    """,
    re.VERBOSE,
)
# Valid in a JSON string but not in YAML: surrogate escapes and some raw characters. An escaped
# backslash also matches, so that the text after it is not parsed as an escape.
_JSON_ONLY = re.compile(
    r"\\\\|(?:\\u[dD][89a-fA-F][0-9a-fA-F]{2})+|[\x7f-\x9f\u2028\u2029\ufffe\uffff]"
)
_HINTS_BY_PATTERN = {
    r"^```": "Remove the ``` lines around the suite.",
    r"[:-]\xa0|^ *\xa0": (
        "There is a no-break space here, perhaps pasted from a web page. Type a plain space."
    ),
    r"^\s*//": "A // comment is not allowed.",
}


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    # An unquoted scalar may also be a number, a boolean or null.
    unquoted: bool = False
    # Both include the node's descendants, with aliases expanded.
    size: int = _BYTES_PER_VALUE
    depth: int = 0
    # The file that contains the node.
    file: Path | None = None
    # The file that supplied the value, if the node was a file:// reference.
    included_from: Path | None = None

    def find_node(self, *path: str | int) -> "Node | None":
        """Return the descendant at `path`, or None if there is none."""
        node: Any = self
        try:
            for segment in path:
                node = node.value[segment]
        except (LookupError, TypeError, AttributeError):
            return None
        return node if isinstance(node, Node) else None

    def find_nearest(self, *path: str | int) -> "Node":
        """Return the deepest existing node along `path`."""
        return self.find_node(*path) or self.find_nearest(*path[:-1])

    def to_data(self) -> Any:
        """Convert to plain Python values, inferring the types of unquoted scalars."""
        if isinstance(self.value, str):
            return parse_scalar(self.value) if self.unquoted else self.value
        if isinstance(self.value, list):
            return [item.to_data() for item in self.value]
        return {key: item.to_data() for key, item in self.value.items()}


class NumberLiteral(float):
    """A float that keeps its source text, so that 1.10 renders as 1.10."""

    text: str

    def __str__(self) -> str:
        return self.text


def build_row_data(node: Node) -> Any:
    """Like `Node.to_data`, but preserves the source text of floats, for an inline row."""
    if isinstance(node.value, list):
        return [build_row_data(item) for item in node.value]
    if isinstance(node.value, dict):
        return {key: build_row_data(item) for key, item in node.value.items()}
    value = node.to_data()
    if isinstance(value, float) and str(value) != node.value:
        value = NumberLiteral(value)
        value.text = node.value
    return value


def build_tree(value: Any) -> Node:
    """Convert a plain `value` to a tree without line numbers."""
    if isinstance(value, list):
        return Node([build_tree(item) for item in value], line=0)
    if isinstance(value, dict):
        return Node({key: build_tree(item) for key, item in value.items()}, line=0)
    if isinstance(value, str):
        return Node(value, line=0)
    text = str(value) if isinstance(value, NumberLiteral) else json.dumps(value)
    return Node(text, line=0, unquoted=True)


def parse_scalar(text: str) -> Any:
    """Parse an unquoted scalar as a number, boolean or null. Otherwise return `text` unchanged."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    if not number["fraction"] and not number["exponent"]:
        return int(text)
    value = float(text)
    return value if math.isfinite(value) else text


def read_tree(
    path: Path,
    *,
    truncation_rule: TruncationRule | None = None,
    guessed_codecs: GuessedCodecs | None = None,
) -> Node:
    """Parse the file `path`. `truncation_rule` selects comments to reject as truncated strings."""
    with open_text(path, max_bytes=MAX_BYTES, guessed_codecs=guessed_codecs) as file:
        text = file.read()
    is_json = path.suffix.lower() == ".json"
    return _parse(
        text, path=path, is_json=is_json, truncation_rule=None if is_json else truncation_rule
    )


def parse_yaml(text: str, *, path: Path) -> Node:
    return _parse(text, path=path, is_json=False, truncation_rule=is_data_truncated)


def parse_json(text: str, *, path: Path) -> Node:
    return _parse(text, path=path, is_json=True)


def read_json_lines(path: Path, *, guessed_codecs: GuessedCodecs) -> Node:
    """Parse a JSON Lines file as a list node."""
    with open_text(path, max_bytes=MAX_BYTES, guessed_codecs=guessed_codecs) as file:
        lines = [line.strip() for line in file]
    # Parsing the lines as YAML list items preserves their line numbers.
    items = [f"- {line}" if line else "" for line in lines]
    return _parse("\n".join(items), path=path, is_json=True)


def _parse(
    text: str,
    *,
    path: Path,
    is_json: bool,
    truncation_rule: TruncationRule | None = None,
) -> Node:
    yaml_text = _convert_json_to_yaml(text) if is_json else text
    try:
        return _TreeBuilder(path, truncation_rule, is_json=is_json).build(yaml_text)
    except yaml.MarkedYAMLError as error:
        raise _create_syntax_error(error, path=path, text=text, is_json=is_json) from None
    except yaml.reader.ReaderError as error:
        code = error.character
        position = text.find(chr(code))
        line = text.count("\n", 0, position) + 1
        raise InputError(
            f"{path}:{line}: the control character U+{code:04X} is not allowed in the file. "
            f'Save the file as UTF-8, or write the character as "\\u{code:04x}", in double quotes.'
        ) from None


def _convert_json_to_yaml(text: str) -> str:
    """Rewrite the JSON constructs that a YAML parser would reject or alter."""
    return _JSON_ONLY.sub(_escape_for_yaml, text).replace("\t", " ")


def _escape_for_yaml(match: re.Match[str]) -> str:
    matched_text = match.group()
    if matched_text == "\\\\":
        return matched_text
    text = fix_surrogates(json.loads(f'"{matched_text}"'))
    return "".join(f"\\U{ord(character):08x}" for character in text)


def _create_syntax_error(
    error: yaml.MarkedYAMLError, *, path: Path, text: str, is_json: bool
) -> InputError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    problem = error.problem
    if error.context_mark:
        start_line = error.context_mark.line + 1
        if start_line != line:
            problem = f"{problem} ({error.context}, from line {start_line})"
    hint = _format_syntax_hint(text, line=line, is_json=is_json)
    return InputError(f"{path}:{line}: {problem}. {hint}")


def _format_syntax_hint(text: str, *, line: int, is_json: bool) -> str:
    # The parser reports some errors one line late, so search the previous line too.
    preceding_lines = text.split("\n", maxsplit=line)[:line]
    context_text = "\n".join(preceding_lines[max(0, line - 2) :])
    for pattern, hint in _HINTS_BY_PATTERN.items():
        if re.search(pattern, context_text, re.MULTILINE):
            return hint
    if is_json:
        return "Check the commas, quotes and brackets."
    if re.search(r"^ *\t", context_text, re.MULTILINE):
        return "Indent with spaces, not tabs."
    return (
        "Check the indentation, and put quotes around text that contains ': ' "
        "or starts with a symbol."
    )


@dataclass(slots=True)
class _OpenCollection:
    """A list or mapping whose end event has not been parsed yet."""

    line: int
    anchor: str | None
    is_mapping: bool = False
    # For a mapping, keys and values alternate.
    children: list[Node] = field(default_factory=list)

    @property
    def expects_value(self) -> bool:
        return not self.is_mapping or len(self.children) % 2 == 1


class _TreeBuilder:
    """Builds nodes from parser events, enforcing the limits on depth and alias expansion."""

    def __init__(
        self, path: Path, truncation_rule: TruncationRule | None, *, is_json: bool
    ) -> None:
        self._path = path
        self._is_json = is_json
        self._truncation_rule = truncation_rule
        self._lines: list[str] = []
        # The first entry represents the file, and its children are the documents.
        self._open_collections = [_OpenCollection(line=1, anchor=None)]
        self._anchors: dict[str, Node] = {}
        self._aliased_bytes = 0

    def build(self, text: str) -> Node:
        if self._truncation_rule:
            self._lines = split_searchable_lines(text)
        for event in yaml.parse(text, _YAML_LOADER):
            if isinstance(event, yaml.ScalarEvent):
                self._add_scalar(event)
            elif isinstance(event, yaml.CollectionStartEvent):
                self._start_collection(event)
            elif isinstance(event, yaml.CollectionEndEvent):
                self._end_collection()
            elif isinstance(event, yaml.AliasEvent):
                self._add_alias(event)
        return self._get_single_document()

    def _create_error(self, line: int, message: str) -> InputError:
        return InputError(f"{self._path}:{line}: {message}")

    def _add(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        self._open_collections[-1].children.append(node)

    def _add_scalar(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if event.tag and not event.tag.endswith(":str"):
            raise self._create_error(
                line,
                "YAML tags are not supported. Put quotes around text that starts with '!'.",
            )
        text = event.value
        unquoted, _ = event.implicit
        if self._is_json and unquoted and text == "null":
            # JSON always quotes a string, so this is null even in a field that takes one.
            text = ""
        if self._lines and unquoted and self._open_collections[-1].expects_value:
            self._reject_truncated_scalar(event)
        size = _BYTES_PER_VALUE + len(text)
        self._add(Node(text, line, unquoted, size, file=self._path), event.anchor)

    def _reject_truncated_scalar(self, event: Any) -> None:
        end = event.end_mark
        # An empty value may be located after the last line.
        if end.line >= len(self._lines):
            return
        comment = find_unspaced_comment(self._lines[end.line], column=end.column)
        if not comment or self._truncation_rule is None:
            return
        # After a number, as in `max_tokens: 100 #200`, it is a real comment.
        if isinstance(parse_scalar(event.value), int | float):
            return
        keys = [
            str(collection.children[-1].value)
            for collection in self._open_collections
            if collection.is_mapping and collection.children
        ]
        if self._truncation_rule(keys, comment):
            raise self._create_error(
                end.line + 1,
                f"YAML reads '{comment}' and the rest of the line as a comment. "
                "Put quotes around the text. If it is a comment, put a space after the #.",
            )

    def _start_collection(self, event: Any) -> None:
        line = event.start_mark.line + 1
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        self._open_collections.append(_OpenCollection(line, event.anchor, is_mapping))
        if len(self._open_collections) > MAX_DEPTH:
            raise self._create_error(
                line, f"this is nested deeper than the limit of {MAX_DEPTH} levels."
            )

    def _end_collection(self) -> None:
        collection = self._open_collections.pop()
        children = collection.children
        value = self._build_mapping(children) if collection.is_mapping else children
        node = Node(value, collection.line, file=self._path)
        for child in children:
            node.size += child.size
            if child.depth >= node.depth:
                node.depth = child.depth + 1
        self._add(node, collection.anchor)

    def _add_alias(self, event: Any) -> None:
        line = event.start_mark.line + 1
        name = event.anchor
        if name not in self._anchors:
            raise self._create_error(
                line,
                f"*{name} needs a complete anchor &{name} above it. If it is text, quote it.",
            )
        node = self._anchors[name]
        self._aliased_bytes += node.size
        depth = len(self._open_collections) + node.depth
        if self._aliased_bytes > MAX_ALIASED_BYTES or depth > MAX_DEPTH:
            raise self._create_error(
                line,
                "the YAML aliases expand past the limit on size or nesting. "
                "Put what the cases share in 'defaults' instead.",
            )
        self._add(node, anchor=None)

    def _build_mapping(self, children: list[Node]) -> dict[str, Node]:
        keys, values = children[::2], children[1::2]
        explicit_nodes: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(keys, values, strict=True):
            name = key.value
            if not isinstance(name, str):
                raise self._create_error(key.line, "put quotes around text that starts with '{{'.")
            if name in explicit_nodes:
                raise self._create_error(
                    key.line,
                    f"'{name}' is already set on line {explicit_nodes[name].line}. "
                    "Remove one, or start a new item with '- '.",
                )
            if name == "<<" and key.unquoted:
                merged = self._merge(node, line=key.line) | merged
            elif node.line == key.line:
                explicit_nodes[name] = node
            else:
                # Use the key's line, so that errors in the value are reported there.
                explicit_nodes[name] = Node(
                    node.value, line=key.line, unquoted=node.unquoted, file=node.file
                )
        return merged | explicit_nodes

    def _merge(self, node: Node, *, line: int) -> dict[str, Node]:
        """Return the entries that a `<<` merge key adds. The first mapping takes precedence."""
        sources = node.value if isinstance(node.value, list) else [node]
        merged: dict[str, Node] = {}
        for source in sources:
            if not isinstance(source.value, dict):
                raise self._create_error(
                    line, "'<<' can only merge a mapping, or a list of mappings."
                )
            merged = source.value | merged
        return merged

    def _get_single_document(self) -> Node:
        file = self._open_collections.pop()
        documents = [document for document in file.children if document.value != ""]
        if not documents:
            raise self._create_error(1, "the file is empty.")
        if len(documents) > 1:
            raise self._create_error(
                documents[1].line, "a second document starts here. Remove the '---'."
            )
        return documents[0]
