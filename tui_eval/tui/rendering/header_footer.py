"""Build the header, status bar and footer around a view."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len

from tui_eval.domain.text import format_count, join_truncated
from tui_eval.grading.progress import GradeCount
from tui_eval.grading.queues.run import RunQueue
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import get_key_label
from tui_eval.tui.input.router import InputRouter
from tui_eval.tui.rendering.lines import (
    SPACE,
    Line,
    Segment,
    fit_text,
    measure_line,
    truncate_line,
    wrap_text,
)
from tui_eval.tui.view import Frame

_MAX_STATUS_ROWS = 4
_MAX_SUITE_NAME_LENGTH = 24
# J and M have a hint only beside a transcript, which cannot be read without them.
_REQUIRED_FOOTER_KEYS = {"0", "1", "2", "J", "M", "?", "q"}
_EMPHASIS_STYLE = TextStyle.ACCENT | TextStyle.BOLD


@dataclass(frozen=True, kw_only=True)
class Button:
    row: int
    columns: range
    action: Callable[[], object]


class Bar:
    """A sequence of buttons that wraps onto more rows when it exceeds `width`."""

    def __init__(self, *, width: int) -> None:
        self._width = width
        self.lines: list[Line] = [[]]
        self.buttons: list[Button] = []
        self.used_width = 0

    def add_button(self, label: Line, action: Callable[[], object]) -> None:
        width = measure_line(label)
        if self.used_width and self.used_width + width > self._width:
            self.lines.append([])
            self.used_width = 0
        columns = range(self.used_width, self.used_width + width)
        self.buttons.append(Button(row=len(self.lines) - 1, columns=columns, action=action))
        self.lines[-1] += label
        self.used_width += width


def build_header(router: InputRouter, *, width: int) -> Bar:
    bar = Bar(width=width)
    for name in router.list_view_names():
        is_current = name == router.ui.view_name
        tab = Segment(f"[{name}]", _EMPHASIS_STYLE) if is_current else Segment(f" {name} ")
        switch_view = partial(router.navigate_to, name)
        bar.add_button([tab], partial(router.run_action, switch_view))
    if subview := router.ui.subview:
        bar.add_button([Segment(f" › {subview.title}", _EMPHASIS_STYLE)], lambda: None)

    run = router.state.run
    available_width = width - bar.used_width - 2
    text = _format_header_fields(router, available_width=available_width)
    padding = " " * (available_width + 1 - cell_len(text))
    bar.lines[-1].append(Segment(padding + text, TextStyle.DIM))

    if run.source == "demo":
        banner = f"Demo: recorded replies of {join_truncated(run.model_names)}"
        bar.lines += wrap_text(banner, width=width, style=TextStyle.DIM, first_prefix=" ")
    return bar


def _format_header_fields(router: InputRouter, *, available_width: int) -> str:
    """Join the suite name, run id and progress, dropping leading fields to fit the width."""
    run = router.state.run
    suite = fit_text(run.suite, _MAX_SUITE_NAME_LENGTH).rstrip()
    fields = [suite, f"run {run.id}", *_describe_grading_progress(router)]
    while fields:
        text = " · ".join(fields)
        if cell_len(text) <= available_width:
            return text
        del fields[0]
    return ""


def _describe_grading_progress(router: InputRouter) -> list[str]:
    state = router.state
    count = router.grade_count
    shows_grades = not state.has_live_calls or router.ui.view_name == "Grade"
    fields = []
    time_left = ""
    if state.calls and state.has_live_calls:
        progress = state.calls.progress
        fields.append(f"{progress.saved:,}/{progress.total:,} replies")
        time_left = progress.format_remaining_time()
    if count and count.needed and shows_grades:
        session = state.started_session
        graded_count = session.queue.progress.count_given(count) if session else count.given
        fields.append(f"{graded_count:,}/{count.needed:,} graded")
        time_left = _format_grading_time_left(router, count)
    if time_left:
        fields.append(time_left)
    if state.started_session and router.ui.view_name == "Grade":
        fields += _describe_early_stopping(state.started_session.queue)
    return fields


def _describe_early_stopping(queue: RunQueue) -> list[str]:
    """Return the header's fields about early stopping. They name no model."""
    if settlement := queue.settlement:
        rivals = format_count(len(queue.run.models) - 1, "rival")
        return [f"{len(settlement.cleared)} of {rivals} cleared"]
    return ["settled"] if queue.early_stopping_tracker.is_settled else []


def _format_grading_time_left(router: InputRouter, count: GradeCount) -> str:
    session = router.state.started_session
    if session is None or session.queue.until_decided or router.state.has_live_calls:
        # The total number of grades is not known yet.
        return ""
    return session.queue.progress.format_remaining_time(count)


def _list_call_errors(router: InputRouter) -> list[Segment]:
    """Return the errors that block model calls. Errors that can lose replies show in every view."""
    calls = router.state.calls
    if calls is None:
        return []
    if calls.failure:
        return [Segment(f"✗ The run stopped. {calls.failure}", TextStyle.BAD | TextStyle.BOLD)]
    if calls.progress.error_message:
        return [Segment(f"✗ {calls.progress.error_message}", TextStyle.BAD | TextStyle.BOLD)]
    if router.ui.view_name in ("Run", "Failures") and not router.ui.overlay:
        return [Segment(stop, TextStyle.BAD) for stop in calls.progress.list_stop_messages()]
    return []


def build_status(router: InputRouter, frame: Frame, *, width: int) -> list[Line]:
    view_status = list(frame.status)
    message = router.ui.message
    messages = [message] if message else []
    if error_message := router.ui.editor_error_message:
        messages = [
            Segment(f"{error_message} Keys are ignored until you press Esc.", TextStyle.WARNING)
        ]
    is_urgent = bool(view_status) and TextStyle.BOLD in view_status[0].style
    if is_urgent and message and message.style == TextStyle.GOOD:
        # The "saved" message must not hide the status that grading has ended.
        view_status.insert(0, Segment("✓ saved. ", TextStyle.GOOD))
        messages = []

    lines = []
    for text, style in messages + _list_call_errors(router):
        lines += wrap_text(text, width=width - 1, style=style, first_prefix=" ")
    del lines[_MAX_STATUS_ROWS:]
    if prompt := router.ui.prompt:
        # The editor is drawn to the right of this label.
        label = fit_text(prompt.label, width // 2).rstrip()
        lines.append([Segment(f" {label}: ", _EMPHASIS_STYLE)])
        lines += [[] for _ in range(prompt.rows - 1)]
    return lines or [truncate_line([SPACE, *view_status], width - 1)]


class _Hint(NamedTuple):
    key: str
    line: Line


def _build_hint(key: str, description: str, keys_label: str = "") -> _Hint:
    label = Segment(f" {keys_label or get_key_label(key)}", _EMPHASIS_STYLE)
    return _Hint(key, [label, Segment(f" {description} ")])


def _build_hints(router: InputRouter) -> list[_Hint]:
    if router.ui.editor_error_message:
        return [_build_hint("escape", "go on")]
    prompt = router.ui.prompt
    if prompt and prompt.on_submit:
        return [_build_hint("enter", "done"), _build_hint("escape", "cancel")]
    return [
        _build_hint(binding.keys[0], binding.footer, binding.footer_keys)
        for binding in router.list_bindings()
        if binding.footer
    ]


def build_footer(router: InputRouter, *, width: int) -> Bar:
    hints = _build_hints(router)
    required_keys = set(_REQUIRED_FOOTER_KEYS)
    if router.ui.view_name != "Grade":
        required_keys.add("tab")
    # Drop optional hints, last first, until the footer fits. The help lists every key.
    total_width = sum(measure_line(hint.line) for hint in hints)
    for hint in hints[::-1]:
        if total_width > width and hint.key not in required_keys:
            hints.remove(hint)
            total_width -= measure_line(hint.line)
    bar = Bar(width=width)
    for hint in hints:
        bar.add_button(hint.line, partial(router.press, hint.key))
    return bar
