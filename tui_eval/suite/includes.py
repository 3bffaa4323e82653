"""Resolve the file:// references in a suite's tree, before the tree is validated.

Only the fields in these rules are resolved. Dataset rows never are.
"""

import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

from tui_eval.checks.kind import TemplateType
from tui_eval.checks.kinds.text import LIST_SEPARATOR
from tui_eval.checks.registry import KINDS
from tui_eval.domain.errors import InputError
from tui_eval.suite.included_files import (
    DATA_SUFFIXES,
    FILE_PREFIX,
    IncludedFiles,
    TemplatedPath,
    is_data_file,
)
from tui_eval.suite.problems import Problems
from tui_eval.suite.syntax.tree import Node
from tui_eval.suite.templates.placeholders import is_template_like

_ESCAPED_PREFIX = re.compile(rf"\\+{FILE_PREFIX}")
_ONLY_TEMPLATES = re.compile(rf"{FILE_PREFIX}[./\s]*(\{{\{{[^}}]*\}}\}}[./\s]*)+")


class _IncludeType(Enum):
    TEXT = auto()
    DATA = auto()
    # Determined by the file's suffix.
    TEXT_OR_DATA = auto()
    # Like TEXT_OR_DATA, but rejects text that looks like a list: as one string, it never matches.
    LINE_OR_DATA = auto()
    PATH = auto()
    PYTHON_FUNCTION = auto()


@dataclass(frozen=True)
class _IncludeRule:
    include_type: _IncludeType | None = None
    keys: "dict[str, _IncludeRule]" = field(default_factory=dict)
    items: "_IncludeRule | None" = None


_TEXT = _IncludeRule(_IncludeType.TEXT)
_PATH = _IncludeRule(_IncludeType.PATH)
_PROMPTS = {"system": _TEXT, "prompt": _TEXT}
_CONTENT = _IncludeRule(_IncludeType.TEXT, items=_IncludeRule(keys={"text": _TEXT}))
_TOOL_RESULT = _IncludeRule(_IncludeType.TEXT_OR_DATA)
_FUNCTION = {
    "description": _TEXT,
    "parameters": _IncludeRule(_IncludeType.DATA),
    "python": _IncludeRule(_IncludeType.PYTHON_FUNCTION),
    "result": _TOOL_RESULT,
    "results": _IncludeRule(_IncludeType.DATA, items=_IncludeRule(keys={"result": _TOOL_RESULT})),
}
_TOOL = _IncludeRule(_IncludeType.DATA, keys=_FUNCTION | {"function": _IncludeRule(keys=_FUNCTION)})
_RUBRIC_ITEM = _IncludeRule(_IncludeType.TEXT, keys={"text": _TEXT})
# A file included as a list entry may expand to several entries.
_RUBRIC_ENTRY = replace(_RUBRIC_ITEM, include_type=_IncludeType.TEXT_OR_DATA, items=_RUBRIC_ITEM)
_CHECK_ENTRY = _IncludeRule(_IncludeType.TEXT_OR_DATA, items=_TEXT)
_STRING_OR_LIST = _IncludeRule(_IncludeType.TEXT_OR_DATA, items=_CHECK_ENTRY)
_CHECK = _IncludeRule(
    keys={
        **{
            name: _STRING_OR_LIST if kind.template_type == TemplateType.STRING_OR_LIST else _TEXT
            for name, kind in KINDS.items()
        },
        "not_contains": _IncludeRule(_IncludeType.LINE_OR_DATA, items=_CHECK_ENTRY),
        "similar": _IncludeRule(keys={"to": _TEXT}),
        "python": _IncludeRule(_IncludeType.PYTHON_FUNCTION),
    }
)
_CASE = _IncludeRule(
    keys={
        **_PROMPTS,
        "messages": _IncludeRule(_IncludeType.DATA, items=_IncludeRule(keys={"content": _CONTENT})),
        "tools": _IncludeRule(_IncludeType.DATA, items=_TOOL),
        "checks": _IncludeRule(_IncludeType.DATA, items=_CHECK),
        "rubric": _IncludeRule(_IncludeType.TEXT_OR_DATA, items=_RUBRIC_ENTRY),
        "expected": _IncludeRule(_IncludeType.TEXT_OR_DATA),
        "reference": _TEXT,
        "turns": _IncludeRule(_IncludeType.DATA, items=_TEXT),
        "simulated_user": _IncludeRule(keys={"instructions": _TEXT}),
        "dataset": _PATH,
        "schema": _PATH,
    }
)
_MODELS = _IncludeRule(items=_IncludeRule(keys={"system": _TEXT}))
_JUDGE = _IncludeRule(keys={"instructions": _TEXT})
_VARIANT = _IncludeRule(keys=_PROMPTS)


def resolve_includes(root: Node, *, files: IncludedFiles, problems: Problems) -> Node:
    """Return `root` with its file:// references resolved and each bare prompt wrapped as a case."""
    resolver = _IncludeResolver(files, problems)
    if isinstance(root.value, list):
        return resolver.resolve_cases(root, defaults_have_dataset=False)
    if not isinstance(root.value, dict):
        return root
    parts = dict(root.value)
    if "cases" in parts:
        has_dataset = root.find_node("defaults", "dataset") is not None
        parts["cases"] = resolver.resolve_cases(parts["cases"], defaults_have_dataset=has_dataset)
    if "models" in parts:
        parts["models"] = resolver.resolve(parts["models"], _MODELS, has_rows=False)
    if "judge" in parts:
        parts["judge"] = resolver.resolve(parts["judge"], _JUDGE, has_rows=False)
    if "defaults" in parts:
        parts["defaults"] = resolver.resolve(parts["defaults"], _CASE, has_rows=True)
    if "variants" in parts and isinstance(parts["variants"].value, dict):
        variants = _IncludeRule(keys=dict.fromkeys(parts["variants"].value, _VARIANT))
        parts["variants"] = resolver.resolve(parts["variants"], variants, has_rows=True)
    return replace(root, value=parts)


def resolve_flag_include(text: str, *, flag: str, files: IncludedFiles) -> str:
    """Resolve a file:// in the value of `flag`, as in the suite's defaults."""
    try:
        node = _include_file(Node(text, line=0), _IncludeType.TEXT, files=files, has_rows=True)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
    assert isinstance(node.value, str)
    return node.value


class _IncludeResolver:
    """Copies nodes instead of mutating them, because an alias can share a node between fields."""

    def __init__(self, files: IncludedFiles, problems: Problems) -> None:
        self._files = files
        self._problems = problems

    def resolve_cases(self, node: Node, *, defaults_have_dataset: bool) -> Node:
        if not isinstance(node.value, list):
            return node
        cases = []
        for entry in node.value:
            is_bare_prompt = isinstance(entry.value, str)
            case = replace(entry, value={"prompt": entry}) if is_bare_prompt else entry
            has_rows = defaults_have_dataset or case.find_node("dataset") is not None
            cases.append(self.resolve(case, _CASE, has_rows=has_rows))
        return replace(node, value=cases)

    def resolve(self, node: Node, rule: _IncludeRule, *, has_rows: bool) -> Node:
        if not _has_file_reference(node):
            return node
        if rule.include_type and isinstance(node.value, str):
            try:
                node = _include_file(node, rule.include_type, files=self._files, has_rows=has_rows)
            except InputError as error:
                self._problems.add(node, str(error))
        value = node.value
        if isinstance(value, list) and rule.items:
            items = []
            for raw_value in value:
                item = self.resolve(raw_value, rule.items, has_rows=has_rows)
                if item.included_from and isinstance(item.value, list):
                    items += item.value
                else:
                    items.append(item)
            return replace(node, value=items)
        if isinstance(value, dict) and rule.keys:
            parts = dict(value)
            for key, part in value.items():
                if key in rule.keys:
                    parts[key] = self.resolve(part, rule.keys[key], has_rows=has_rows)
            return replace(node, value=parts)
        return node


def _has_file_reference(node: Node) -> bool:
    value = node.value
    if isinstance(value, str):
        return FILE_PREFIX in value
    parts = value.values() if isinstance(value, dict) else value
    return any(map(_has_file_reference, parts))


def _include_file(
    node: Node, include_type: _IncludeType, *, files: IncludedFiles, has_rows: bool
) -> Node:
    raw_value = str(node.value)
    if not raw_value.startswith(FILE_PREFIX):
        if _ESCAPED_PREFIX.match(raw_value):
            return replace(node, value=raw_value[1:])
        return node
    if include_type in (_IncludeType.PATH, _IncludeType.PYTHON_FUNCTION):
        is_function = include_type == _IncludeType.PYTHON_FUNCTION
        files.get_path(re.sub(r":[^:/]*$", "", raw_value) if is_function else raw_value)
        return replace(node, value=raw_value.removeprefix(FILE_PREFIX).strip())
    if include_type == _IncludeType.DATA and not is_data_file(raw_value):
        raise InputError(f"this must be a data file, with a suffix in {', '.join(DATA_SUFFIXES)}.")
    is_data = include_type != _IncludeType.TEXT and is_data_file(raw_value)
    read = files.read_tree if is_data else partial(_read_text_node, files, include_type)
    if not is_template_like(raw_value):
        content = read(raw_value)
        path = files.get_path(raw_value)
        return replace(node, value=content.value, unquoted=content.unquoted, included_from=path)
    if not has_rows:
        raise InputError("this path has a template, but the case has no 'dataset'.")
    if _ONLY_TEMPLATES.fullmatch(raw_value):
        raise InputError(
            f"a cell cannot be an entire path. Write {FILE_PREFIX}documents/{{{{ name }}}}"
        )
    templated_path = TemplatedPath(raw_value.strip())
    templated_path.read = lambda rendered_path: read(rendered_path).to_data()
    return replace(node, value=templated_path)


def _read_text_node(files: IncludedFiles, include_type: _IncludeType, file_reference: str) -> Node:
    text = files.read_text(file_reference)
    if include_type == _IncludeType.LINE_OR_DATA and LIST_SEPARATOR.search(text):
        raise InputError(
            f"{files.get_path(file_reference)} has several lines or parts, "
            "which could be one string or a list. "
            "Save a list as YAML or JSON. For one string, put the file:// in [ ]."
        )
    return Node(text, line=0)
