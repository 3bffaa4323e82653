"""The status symbols in the Run view's grid: one per repeat of each model."""

from collections import Counter
from collections.abc import Container

from tui_eval.domain.reply import Cause, ReplyResult, Status
from tui_eval.grading.screen import CaseScreen
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import Line, Segment, join_with_spaces
from tui_eval.tui.screens.rubric_panel import format_grade

_PASSED = Segment("✓", TextStyle.GOOD)
_FAILED = Segment("✗", TextStyle.BAD)
_CALL_FAILED = Segment("!", TextStyle.WARNING)
_CHECK_CRASHED = Segment("?", TextStyle.WARNING)
_UNCHECKED = Segment("-", TextStyle.DIM)
_TO_GRADE = Segment("●", TextStyle.ACCENT)
_STREAMING = Segment("…", TextStyle.ACCENT)
_PENDING = Segment("·", TextStyle.DIM)

LEGEND = [
    segment
    for symbols, label in [
        ([_PASSED], "pass "),
        ([_FAILED], "fail "),
        ([format_grade(grade) for grade in range(3)], "grade "),
        ([_TO_GRADE], "to grade "),
        ([_UNCHECKED], "no check "),
        ([_CALL_FAILED, _CHECK_CRASHED], "error"),
    ]
    for segment in [*symbols, Segment(label, TextStyle.DIM)]
]


def build_symbols_by_model(
    screen: CaseScreen,
    *,
    in_flight: Container[tuple[str, str, int]],
    blind: bool,
) -> list[list[Segment]]:
    """`in_flight` contains the (case id, model, repeat) of each running call."""
    results_by_call = {(result.model, result.repeat): result for result in screen.results}

    def build_symbol(model: str, repeat: int) -> Segment:
        if (model, repeat) in results_by_call:
            return _get_result_symbol(results_by_call[model, repeat], screen)
        return _STREAMING if (screen.case.id, model, repeat) in in_flight else _PENDING

    models = screen.run.model_names
    repeats = range(1, screen.run.settings.repeats + 1)
    if not blind:
        return [[build_symbol(model, repeat) for repeat in repeats] for model in models]
    # A verdict or a stream under a model's name would identify a blind pane's model.
    merged = [
        _merge_symbols({build_symbol(model, repeat) for model in models}) for repeat in repeats
    ]
    return [merged for _ in models]


def _get_result_symbol(result: ReplyResult, screen: CaseScreen) -> Segment:
    if result.status == Status.ERROR:
        return _CALL_FAILED
    if result.status == Status.FAIL:
        return _FAILED
    if result.cause == Cause.CHECK_CRASHED:
        return _CHECK_CRASHED
    if screen.case.rubric:
        grade = screen.lowest_grade_by_hash.get(result.reply_hash)
        return _TO_GRADE if grade is None else format_grade(grade)
    return _PASSED if result.status == Status.PASS else _UNCHECKED


def _merge_symbols(symbols: set[Segment]) -> Segment:
    if _STREAMING in symbols:
        return _STREAMING
    if _PENDING in symbols:
        return _PENDING
    return _CALL_FAILED if symbols == {_CALL_FAILED} else _TO_GRADE


def build_symbol_cell(symbols: list[Segment], *, width: int) -> Line:
    """Return `symbols` padded to `width`, or the count of each if they do not fit."""
    if len(symbols) >= width:
        counts = Counter(symbols)
        symbols = [
            Segment(f"{symbol.text}×{count} ", symbol.style) for symbol, count in counts.items()
        ]
    elif 2 * len(symbols) < width:
        # Without spaces, the grades of several repeats look like one number.
        symbols = join_with_spaces(symbols)
    cell = []
    remaining_width = width
    for symbol in symbols:
        if len(symbol.text) > remaining_width:
            break
        cell.append(symbol)
        remaining_width -= len(symbol.text)
    return [*cell, Segment(" " * remaining_width)]
