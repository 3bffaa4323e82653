"""A Jinja sandbox that limits a template's running time, output size and nesting.

An operation in C cannot be interrupted, so one that can multiply a size is estimated first.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import wraps
from types import BuiltinMethodType, GeneratorType
from typing import Any

from jinja2 import Template, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from tui_eval.domain.text import Json, fix_surrogates

MAX_SECONDS = 3
# Each render adds this much to the time budget, so that any number of fast rows succeeds.
SECONDS_PER_RENDER = 0.001
# The limit per render, including intermediate values.
MAX_CHARACTERS = 50_000_000
MAX_TOTAL_CHARACTERS = 1_000_000_000
# About 4,000 digits, close to Python's limit for int-to-string conversion.
MAX_INTEGER_BITS = 13_300

# Fixed overhead per collection item.
_ITEM_SIZE = 16
# The weight of a character in a filter that is slow on long text.
_SLOW_FILTER_WEIGHT = 50
_SLOW_FILTERS = ("wordwrap", "urlize", "pprint", "striptags")
# These filters return little more than their input, so their results are not charged.
_UNCHARGED_FILTERS = frozenset(
    {"default", "d", "trim", "upper", "lower", "int", "float", "length", "first", "last"}
    | {"without_last_reply", "without_system", "last_reply", "hash"}
)
_COLLECTIONS: tuple[type[Any], ...] = (list, tuple, set, type({}.values()), type({}.items()))
_FORMAT_FIELD = re.compile(r"%(?:\([^)]*\))?[-+ #\d.*]*|\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\}")
# Templates cannot call these filters, because their names contain a space.
_CHARGE_FILTER = "charge value"
_DEADLINE_FILTER = "check deadline"


class TemplateLimitError(Exception):
    """A template exceeded a limit. Not an InputError, which the promptfoo converter would skip."""


class TemplateBudget:
    """The remaining time and size budget of one environment's templates."""

    def __init__(self) -> None:
        self._seconds_left: float = MAX_SECONDS
        self._deadline = 0.0
        self._characters_left = 0
        self._total_characters = 0

    def __enter__(self) -> None:
        """Begin one render."""
        self._characters_left = MAX_CHARACTERS
        seconds = min(MAX_SECONDS, self._seconds_left + SECONDS_PER_RENDER)
        self._deadline = time.monotonic() + seconds

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._seconds_left = self._deadline - time.monotonic()
        if error_type is RecursionError:
            raise TemplateLimitError("a template's nesting or recursion is too deep.") from None
        if self._seconds_left < 0:
            self._seconds_left = MAX_SECONDS
            raise _create_timeout_error()

    def check_deadline(self, value: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise _create_timeout_error()
        return value

    def check_size(self, size: int) -> None:
        if size > self._characters_left:
            raise TemplateLimitError(
                f"a template exceeds the size limit of {MAX_CHARACTERS:,} characters."
            )

    def charge(self, value: Any) -> Any:
        """Count an intermediate `value` against the limits, and return it."""
        if isinstance(value, str):
            size = len(value)
        elif isinstance(value, int):
            _check_integer_bits(value.bit_length())
            size = 0
        elif isinstance(value, GeneratorType):
            return (self.charge(item) for item in value)
        else:
            size = _measure_size(value)
        self.check_size(size)
        self._characters_left -= size
        return self.check_deadline(value)

    def record_output(self, text: str) -> str:
        """Count the result of a render against the limit for all rows, and return it."""
        self._total_characters += len(text)
        if self._total_characters > MAX_TOTAL_CHARACTERS:
            raise TemplateLimitError(
                f"the templates exceed the size limit of {MAX_TOTAL_CHARACTERS:,} characters "
                "for all rows together."
            )
        return text


class _ChargeInserter(NodeTransformer):
    """Adds the budget's filters where Jinja has no hook: loops, `~`, slices and literals."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.For():
                if node.test:
                    node.test = _apply_filter(node.test, _DEADLINE_FILTER)
                node.body.insert(
                    0, nodes.ExprStmt(_apply_filter(nodes.Const(""), _DEADLINE_FILTER))
                )
            case nodes.Concat():
                node.nodes = [_apply_filter(operand, _CHARGE_FILTER) for operand in node.nodes]
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _apply_filter(node, _CHARGE_FILTER)
            case nodes.Getitem(arg=nodes.Slice()):
                return _apply_filter(node, _CHARGE_FILTER)
        return node


def _apply_filter(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class _LimitedCodeGenerator(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:  # noqa: N802
        _ChargeInserter().visit(node).set_environment(self.environment)
        super().visit_Template(node, frame)


class LimitedEnvironment(ImmutableSandboxedEnvironment):
    """Parse and compile within `limit_compilation`, and evaluate within `budget`."""

    code_generator_class = _LimitedCodeGenerator
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def __init__(self, *, filters: Mapping[str, Callable[..., Any]], **options: Any) -> None:
        # The optimizer would evaluate the charge in a loop once, while compiling.
        super().__init__(optimized=False, keep_trailing_newline=True, **options)
        self.budget = TemplateBudget()
        self.filters = {name: self._limit_filter(name, filters[name]) for name in filters}
        self.filters[_CHARGE_FILTER] = self.budget.charge
        self.filters[_DEADLINE_FILTER] = self.budget.check_deadline

    @contextmanager
    def limit_compilation(self) -> Iterator[None]:
        """Jinja evaluates constant expressions while it compiles, so the budget applies too."""
        try:
            with self.budget:
                yield
        except SyntaxError as error:
            # Python's compiler limits the nesting of the generated code.
            raise TemplateLimitError(f"a template cannot be compiled: {error.msg}.") from None

    def render(self, template: Template, variables: Json) -> str:
        # Template.render would copy the variables and merge them with the globals.
        context = Context(self, variables, template.name, template.blocks)
        with self.budget:
            text = self.concat(template.root_render_func(context))
            return fix_surrogates(self.budget.record_output(text))

    def evaluate(self, template: Template, variables: Json) -> Any:
        """Run `template`, which sets `result`, and return that value. Call it within `budget`."""
        context = Context(self, variables, template.name, template.blocks)
        self.concat(template.root_render_func(context))
        return context.vars["result"]

    def concat(self, chunks: Iterable[str]) -> str:
        """Join the output of a template, a macro or a block."""
        collected = []
        size = 0
        for chunk in chunks:
            size += len(chunk)
            if size > MAX_CHARACTERS:
                self.budget.check_size(size)
            collected.append(chunk)
        return "".join(collected)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            _check_integer_bits((left.bit_length() - 1) * right)
        elif operator == "%":
            self.budget.check_size(_estimate_size("format", left, [right]))
        elif operator == "*":
            sequence, count = (right, left) if isinstance(left, int) else (left, right)
            if isinstance(count, int) and isinstance(sequence, Sized):
                self.budget.check_size(_measure_size(sequence) * count)
        return self.budget.charge(self.binop_table[operator](left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Jinja passes the variables of a loop or block in keywords that start with an underscore.
        keywords = {key: kwargs[key] for key in kwargs if not key.startswith("_")}
        is_builtin = isinstance(function, BuiltinMethodType)
        if args or keywords:
            # The sandbox wraps str.format.
            method = function if is_builtin else getattr(function, "__wrapped__", function)
            name = getattr(method, "__name__", "")
            subject = getattr(method, "__self__", "")
            if name == "join" and len(args) == 1:
                args = (list(args[0]),)
                size = _estimate_size(name, args[0], [subject])
            else:
                size = _estimate_size(name, subject, [*args, *keywords.values()])
            self.budget.check_size(size)
        if is_builtin:
            # It takes no context, so Jinja's slower dispatch is not needed.
            return self.budget.charge(function(*args, **keywords))
        return self.budget.charge(super().call(context, function, *args, **kwargs))

    def _limit_filter(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        if name in _UNCHARGED_FILTERS:
            return function
        # Some filters take the environment or a context before their subject.
        index = 1 if hasattr(function, "jinja_pass_arg") else 0
        budget = self.budget

        @wraps(function)
        def run_filter(*args: Any, **kwargs: Any) -> Any:
            if len(args) > index + 1 or kwargs or name in _SLOW_FILTERS:
                subject, *arguments = args[index:]
                if name == "join" and isinstance(subject, Iterator):
                    subject = list(subject)
                    args = (*args[:index], subject, *arguments)
                budget.check_size(_estimate_size(name, subject, [*arguments, *kwargs.values()]))
            return budget.charge(function(*args, **kwargs))

        return run_filter


def _estimate_size(name: str, subject: Any, arguments: Sequence[Any]) -> int:
    """Estimate the size that the filter or method `name` adds to `subject`. Most add little."""
    if name in _SLOW_FILTERS:
        return _measure_size(subject) * max(_SLOW_FILTER_WEIGHT, _measure_size(arguments))
    match name:
        case "round":
            # It computes 10 to the power of the precision.
            _check_integer_bits(4 * _find_max_width(arguments))
        case "generate_lorem_ipsum":
            return max(_find_max_width(arguments), 100) ** 2 * _SLOW_FILTER_WEIGHT
        case "replace" if len(arguments) > 1:
            return str(subject).count(str(arguments[0])) * _measure_size(arguments[1])
        case "format" | "format_map" if isinstance(subject, str):
            return _estimate_format_size(subject, arguments)
    insertion_count = _count_insertions(name, subject)
    return insertion_count * _find_max_width(arguments) if insertion_count else 0


def _count_insertions(name: str, subject: Any) -> int:
    """Return how many times the filter or method `name` can insert padding or a separator."""
    match name:
        case "center" | "ljust" | "rjust" | "zfill" | "to_bytes":
            return 1
        case "batch" | "slice":
            return _ITEM_SIZE
        case "indent":
            return len(str(subject).splitlines()) + 1
        case "expandtabs":
            return str(subject).count("\t")
        case "join" | "translate" if isinstance(subject, Sized):
            return len(subject)
        case "tojson" | "dump" if not isinstance(subject, str):
            return _measure_size(subject) // _ITEM_SIZE
    return 0


def _estimate_format_size(pattern: str, arguments: Sequence[Any]) -> int:
    size = 0
    argument_size = _find_max_width([item for item in arguments if not isinstance(item, int)])
    for field in _FORMAT_FIELD.findall(pattern):
        size += argument_size + sum(map(int, re.findall(r"\d+", field)))
        if "*" in field or field.count("{") > 1:
            # The width is one of the arguments.
            size += sum(map(int, re.findall(r"\d+", str(arguments))))
    return size


def _find_max_width(arguments: Sequence[Any]) -> int:
    """Return the largest width in `arguments`: an integer's value, or the size of other values."""
    widths = [abs(item) if isinstance(item, int) else _measure_size(item) for item in arguments]
    return max(widths, default=0)


def _measure_size(value: Any) -> int:
    """Return the approximate length of `value` as text. Counting stops above MAX_CHARACTERS."""
    if isinstance(value, str):
        return len(value)
    size = 0
    pending = [value]
    while pending and size <= MAX_CHARACTERS:
        item = pending.pop()
        if isinstance(item, (str, bytes)):
            size += len(item)
        elif isinstance(item, int):
            size += item.bit_length() // 3
        elif isinstance(item, _COLLECTIONS):
            size += _ITEM_SIZE * len(item)
            pending += item
        elif isinstance(item, dict):
            size += _ITEM_SIZE * len(item)
            pending += item
            pending += item.values()
    return size


def _check_integer_bits(bit_count: int) -> None:
    if bit_count > MAX_INTEGER_BITS:
        raise TemplateLimitError("a template exceeds the size limit of 4,000 digits in a number.")


def _create_timeout_error() -> TemplateLimitError:
    return TemplateLimitError(
        f"a template exceeds the time limit of {MAX_SECONDS} s, "
        f"plus {SECONDS_PER_RENDER * 1000:g} ms for each row."
    )
