"""Render a Nunjucks template with Jinja, rejecting the syntax on which the two differ."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, TemplateError, Undefined, meta, nodes
from jinja2.visitor import NodeTransformer

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, map_strings
from tui_eval.suite.templates.sandbox import LimitedEnvironment, TemplateLimitError

_TAG = re.compile(r"\{[{%#]")
# promptfoo sends a template that has an unclosed tag without rendering it.
_UNCLOSED_TAG = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)
_SUPPORTED_NODES = (
    nodes.Output,
    nodes.TemplateData,
    nodes.Name,
    nodes.Const,
    nodes.Getattr,
    nodes.Getitem,
    nodes.Filter,
    nodes.If,
    nodes.CondExpr,
    nodes.For,
    nodes.Assign,
    nodes.Not,
    nodes.And,
    nodes.Or,
    nodes.Compare,
    nodes.Operand,
    nodes.List,
)
_RUNTIME_ONLY_VARIABLES = {"env", "_conversation"}


def format_value(value: Any) -> str:
    """Convert `value` to a string as JavaScript does."""
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list):
        return _join_items(value, ",")
    if isinstance(value, dict):
        return "[object Object]"
    return str(value)


def dump_json(value: Any, indent: int | None = None) -> str:
    separators = (",", ": ") if indent else (",", ":")
    return json.dumps(
        value,
        ensure_ascii=False,
        indent=indent,
        separators=separators,
    )


def _join_items(items: list[Any], separator: str = "") -> str:
    return separator.join(format_value(item) for item in items)


def _is_truthy(value: Any) -> bool:
    return isinstance(value, list | dict) or bool(value)


def _apply_default(value: Any, fallback: Any) -> Any:
    return fallback if isinstance(value, Undefined) else value


_FILTERS: dict[str, Callable[..., Any]] = {
    "default": _apply_default,
    "d": _apply_default,
    "dump": dump_json,
    "load": json.loads,
    "join": _join_items,
    "length": len,
    "lower": str.lower,
    "upper": str.upper,
    "capitalize": str.capitalize,
    "trim": str.strip,
    "replace": str.replace,
    "safe": lambda value: value,
    "first": lambda items: items[0],
    "last": lambda items: items[-1],
}


class _NunjucksEnvironment(LimitedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up `attribute` as JavaScript does: `order.items` is a key, never a Python method."""
        if isinstance(obj, dict):
            return obj.get(attribute, self.undefined())
        if isinstance(obj, list | str):
            return len(obj) if attribute == "length" else self.undefined()
        return super().getattr(obj, attribute)


class _TruthinessTransformer(NodeTransformer):
    """Applies JavaScript's truthiness to conditions: an empty list or object is true."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.If | nodes.CondExpr):
            node.test = _wrap_in_truth_test(node.test)
        return node


def _wrap_in_truth_test(test: Any) -> Any:
    if isinstance(test, nodes.Not):
        return nodes.Not(_wrap_in_truth_test(test.node))
    if isinstance(test, nodes.And | nodes.Or):
        return type(test)(_wrap_in_truth_test(test.left), _wrap_in_truth_test(test.right))
    return nodes.Filter(test, "is_true", [], [], None, None)


_ENVIRONMENT = _NunjucksEnvironment(
    undefined=ChainableUndefined,
    finalize=format_value,
    filters=_FILTERS | {"is_true": _is_truthy},
)
_ENVIRONMENT.globals.clear()


def is_literal(source: str) -> bool:
    return _TAG.search(source) is None


def escape_unclosed_tags(source: str) -> str:
    if _UNCLOSED_TAG.search(source) and "endraw" not in source:
        return f"{{% raw %}}{source}{{% endraw %}}"
    return source


def _parse_template(source: str) -> nodes.Template:
    try:
        tree = _ENVIRONMENT.parse(source)
    except TemplateError as error:
        raise InputError(f"its template cannot be parsed ({error.message}).") from None
    for node in tree.find_all(nodes.Node):
        if not isinstance(node, _SUPPORTED_NODES):
            kind = type(node).__name__.lower()
            raise InputError(f"its template has an unsupported expression ({kind}).")
        if isinstance(node, nodes.Filter) and node.name not in _FILTERS:
            raise InputError(f"its template uses the unsupported filter '{node.name}'.")
    return tree


@lru_cache(maxsize=256)
def find_variables(source: str) -> frozenset[str]:
    with _ENVIRONMENT.limit_compilation():
        return frozenset(meta.find_undeclared_variables(_parse_template(source)))


def find_nested_variables(value: Any) -> set[str]:
    """Return the variables of every string in the JSON `value`."""
    names: set[str] = set()
    map_strings(value, lambda text: names.update(find_variables(escape_unclosed_tags(text))))
    return names


@lru_cache(maxsize=256)
def _compile_template(source: str) -> Template:
    with _ENVIRONMENT.limit_compilation():
        tree = _TruthinessTransformer().visit(_parse_template(source))
        return _ENVIRONMENT.from_string(tree.set_environment(_ENVIRONMENT))


def render_template(source: str, variables: Json) -> str:
    if is_literal(source):
        return source
    unknown = (find_variables(source) & _RUNTIME_ONLY_VARIABLES) - variables.keys()
    if unknown:
        raise InputError(f"its template uses '{min(unknown)}', which only promptfoo has.")
    template = _compile_template(source)
    try:
        return _ENVIRONMENT.render(template, variables)
    except TemplateLimitError:
        raise
    except Exception as error:
        # A template can apply any filter to any value, so any exception is possible.
        raise InputError(f"its template fails to render ({error}).") from None
