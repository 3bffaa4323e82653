"""The Run view: a live grid of cases by models, and the selected case's replies side by side."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import monotonic

from rich.cells import cell_len

from tui_eval.domain.completion import Completion
from tui_eval.domain.suite import Model
from tui_eval.domain.text import format_one_line
from tui_eval.grading.screen import CaseScreen
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, build_step_bindings, build_vertical_bindings
from tui_eval.tui.panes.pane import build_panes
from tui_eval.tui.panes.pane_row import PaneRow
from tui_eval.tui.rendering.lines import Line, Segment, fit_text
from tui_eval.tui.rendering.pages import ListPage
from tui_eval.tui.screens import run_symbols
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.case_search import CaseFinder
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import (
    BOX_HEIGHT,
    BOX_WIDTH,
    CursorPosition,
    Frame,
    Panel,
    Size,
    View,
    build_heading,
)

_FOLLOW_INTERVAL_SECONDS = 1.0
# From this width, the prompt is shown beside the case list.
_WIDE_LAYOUT_WIDTH = 140
_LIST_WIDTH_RATIO = 0.6
_MIN_PROMPT_ROWS = 8
_MIN_CELL_WIDTH = 4
_MAX_CELL_WIDTH = 26
_QUESTION_WIDTH_RATIO = 0.4
# The question column shrinks before a model column gets narrower than this.
_READABLE_CELL_WIDTH = 16
_MIN_QUESTION_WIDTH = 10
_WIDTH_SAMPLE_CASES = 50
_MAX_CACHED_ROWS = 500


def _compute_list_width(size: Size) -> int:
    return int(size.width * _LIST_WIDTH_RATIO) if size.width >= _WIDE_LAYOUT_WIDTH else size.width


class RunView(View):
    title = "Run"

    def __init__(self, state: AppState, ui: UiState) -> None:
        self._state = state
        self._ui = ui
        self._list = ListPage(selectable=True)
        self._list.set_length(state.run.case_count)
        self._finder = CaseFinder(state)
        # The positions of the listed cases: all of them, or those that match the search text.
        self._listed_positions: Sequence[int] = range(state.run.case_count)
        self._search_text = ""
        self._search_status = ""
        self._panes = PaneRow(
            state, ui, on_focus=lambda _: self._stop_following(), highlights_failures=True
        )
        self._repeat = 1
        self._heading_rows = 0
        self._has_rubric = state.has_rubric()
        self._max_id_width = max(
            map(cell_len, state.list_first_case_ids(_WIDTH_SAMPLE_CASES)), default=0
        )
        # The cursor follows the calls in flight until the user moves it.
        self._is_following = True
        self._followed_at = 0.0
        # Caches, valid until `data_version` changes.
        self._data_version: object = None
        self._row_cache: dict[int, CaseScreen] = {}
        self._selected_screen: CaseScreen | None = None

    # Updating

    def _get_streams(self) -> Mapping[tuple[str, str, int], Callable[[], Completion]]:
        calls = self._state.calls
        return calls.progress.previews_by_job if calls and calls.running else {}

    def _get_selected_row(self) -> CaseScreen:
        return self._load_row(self._listed_positions[self._list.cursor])

    def _load_row(self, position: int) -> CaseScreen:
        if position not in self._row_cache:
            # Repeat 0 has no replies, so no reply text is loaded.
            case_id = self._state.get_case_at(position)
            self._row_cache[position] = self._state.load_case_screen(case_id, repeat=0)
        return self._row_cache[position]

    def handle_tick(self) -> None:
        calls = self._state.calls
        if calls is None or not self._is_following or self._ui.prompt:
            return
        if monotonic() - self._followed_at < _FOLLOW_INTERVAL_SECONDS:
            return
        in_flight = list(dict(self._get_streams()))
        selected = (self._get_selected_row().case.id, self._repeat)
        if not in_flight or selected in {(case, repeat) for case, _, repeat in in_flight}:
            return

        def count_saved_replies(call: tuple[str, str, int]) -> int:
            _, model, _ = call
            return calls.progress.models[model].saved

        # Follow the slowest model, since the others have already replied to its case.
        case_id, _, self._repeat = min(in_flight, key=count_saved_replies)
        self._list.cursor = self._state.get_case_position(case_id)
        self._followed_at = monotonic()

    def update(self, size: Size) -> None:
        data_version = self._state.data_version
        if data_version != self._data_version or len(self._row_cache) > _MAX_CACHED_ROWS:
            self._data_version = data_version
            self._row_cache = {}
            self._selected_screen = None
        if self._search_text:
            self._update_search()
        self._update_panes(width=size.width)
        self._update_list(size)
        if size.width >= _WIDE_LAYOUT_WIDTH:
            self._panes.case.arrange_panels(
                width=size.width - _compute_list_width(size),
                max_rows=_MIN_PROMPT_ROWS,
            )

    def _update_search(self) -> None:
        positions = self._finder.find_matching_positions(self._search_text)
        if positions is None:
            self._search_status = "searching for"
        elif positions:
            self._search_status = f"{len(positions):,} with"
            self._set_listed_positions(positions)
        else:
            self._search_status = "none with"
            self._set_listed_positions(range(self._state.run.case_count))

    def _set_listed_positions(self, positions: Sequence[int]) -> None:
        """List only `positions`.

        The cursor stays on its case, or moves to the first if that is absent.
        """
        selected = self._listed_positions[self._list.cursor]
        index = bisect_left(positions, selected)
        is_listed = index < len(positions) and positions[index] == selected
        self._listed_positions = positions
        self._list.cursor = index if is_listed else 0
        self._list.set_length(len(positions))

    def _update_panes(self, *, width: int) -> None:
        case_id = self._get_selected_row().case.id
        screen = self._selected_screen
        if screen is None or screen.case.id != case_id or screen.repeat != self._repeat:
            screen = self._state.load_case_screen(case_id, repeat=self._repeat)
            self._selected_screen = screen
        calls = self._state.calls
        streams = self._get_streams()
        panes = []
        is_blind = self._panes.blinding.should_hide(screen)
        for pane in build_panes(screen, blind=is_blind):
            call = (case_id, pane.slot.model, self._repeat)
            preview = streams.get(call)
            steps = calls.progress.steps_by_job.get(call) if calls else None
            panes.append(pane.with_progress(preview(), steps) if preview else pane)
        self._panes.update(panes, width=width)

    def _update_list(self, size: Size) -> None:
        run = self._state.run
        width = _compute_list_width(size) - BOX_WIDTH - 1
        id_width = min(max(self._max_id_width, 4) + 2, width // 3)
        remaining_width = width - id_width - self._compute_readable_cell_width() * len(run.models)
        question_width = min(remaining_width, int(width * _QUESTION_WIDTH_RATIO))
        if question_width < _MIN_QUESTION_WIDTH:
            question_width = 0
        cell_width = (width - id_width - question_width) // len(run.models)
        cell_width = max(_MIN_CELL_WIDTH, min(cell_width, _MAX_CELL_WIDTH))
        if question_width:
            question_width = width - id_width - cell_width * len(run.models)

        lines = self._build_heading_lines(indent=id_width + question_width, cell_width=cell_width)
        self._heading_rows = len(lines)
        self._list.set_content(
            len(self._listed_positions),
            partial(
                self._build_line,
                id_width=id_width,
                question_width=question_width,
                cell_width=cell_width,
            ),
            heading=lines,
        )

    def _compute_readable_cell_width(self) -> int:
        run = self._state.run
        widths = [_MIN_CELL_WIDTH, run.settings.repeats]
        for model in run.models:
            widths += [cell_len(model.name), cell_len(model.destination)]
        return min(max(widths) + 1, _READABLE_CELL_WIDTH)

    def _build_heading_lines(self, *, indent: int, cell_width: int) -> list[Line]:
        """Return the column headings, omitting any line that is empty in every column."""
        columns = [self._build_column_heading(model) for model in self._state.run.models]
        lines = []
        for segments in zip(*columns, strict=True):
            if not any(segment.text for segment in segments):
                continue
            line = [Segment(" " * indent)]
            for text, style in segments:
                fitted = fit_text(text, cell_width - 1)
                line.append(Segment(f"{fitted} ", style))
            lines.append(line)
        return lines

    def _should_hide_progress(self) -> bool:
        return self._panes.blinding.should_hide_progress(run_has_rubric=self._has_rubric)

    def _build_column_heading(self, model: Model) -> list[Segment]:
        return [
            Segment(model.name, TextStyle.BOLD),
            Segment(model.destination, TextStyle.DIM),
            self._format_model_progress(model),
        ]

    def _format_model_progress(self, model: Model) -> Segment:
        calls = self._state.calls
        if calls is None or self._should_hide_progress():
            return Segment("")
        progress = calls.progress.models[model.name]
        if not progress.total:
            return Segment("")
        if progress.blocked_reason and (calls.running or progress.caller.fatal_failure):
            return Segment(progress.blocked_reason, TextStyle.WARNING)
        return Segment(f"{progress.saved:,}/{progress.total:,}", TextStyle.DIM)

    # Drawing

    def build_frame(self, size: Size) -> Frame:
        run = self._state.run
        case = self._get_selected_row().case
        list_panel = Panel(
            self._list,
            self._build_list_title(),
            caption=run_symbols.LEGEND,
            weight=_compute_list_width(size),
            on_click=self._handle_click,
            on_scroll=self._move_cursor,
        )
        top = [list_panel]
        row_count = run.case_count + self._heading_rows
        status = [Segment(case.id)]
        if run.settings.repeats > 1:
            status.append(Segment(f" · repeat {self._repeat} of {run.settings.repeats}"))
        if size.width >= _WIDE_LAYOUT_WIDTH:
            top += self._panes.case.build_panels()
            row_count = max(row_count, _MIN_PROMPT_ROWS)
        else:
            listed_case = self._finder.get_case_at(self._listed_positions[self._list.cursor])
            status.append(Segment(f"  {listed_case.question}", TextStyle.DIM))
        return Frame(
            top=top,
            top_height=min(row_count + BOX_HEIGHT, size.height // 2),
            panes=self._panes.build_panels(),
            status=status,
        )

    def _build_list_title(self) -> Line:
        title = build_heading("Cases")
        if self._search_text:
            text = format_one_line(self._search_text)
            title.append(Segment(f' · {self._search_status} "{text}"', TextStyle.ACCENT))
        title.append(Segment(self._describe_anonymous_wait(), TextStyle.WARNING))
        return title

    def _describe_anonymous_wait(self) -> str:
        """Explain a pause without naming the model, when per-model progress is hidden."""
        calls = self._state.calls
        if calls is None or not calls.running or not self._should_hide_progress():
            return ""
        state = max(progress.blocked_reason for progress in calls.progress.models.values())
        return f" · a model is {state}" if state else ""

    def _build_line(
        self, index: int, *, id_width: int, question_width: int, cell_width: int
    ) -> Line:
        position = self._listed_positions[index]
        screen = self._load_row(position)
        line = [Segment(fit_text(screen.case.id, id_width - 1) + " ")]
        if question_width:
            question = self._finder.get_case_at(position).question
            line.append(Segment(fit_text(question, question_width - 1) + " ", TextStyle.DIM))
        symbols_by_model = run_symbols.build_symbols_by_model(
            screen,
            in_flight=self._get_streams(),
            blind=self._panes.blinding.should_hide(screen),
        )
        for symbols in symbols_by_model:
            line += run_symbols.build_symbol_cell(symbols, width=cell_width)
        return line

    # Actions

    def get_cursor_position(self) -> CursorPosition | None:
        return self._panes.get_cursor_position()

    def set_cursor_position(self, position: CursorPosition) -> None:
        self.filter_cases("")
        self._list.cursor = self._state.get_case_position(position.case_id)
        self._repeat = min(position.repeat, self._state.run.settings.repeats)
        screen = self._state.load_case_screen(position.case_id, repeat=self._repeat)
        self._panes.focus = 0
        for index, slot in enumerate(screen.slots):
            if position.model in slot.models:
                self._panes.focus = index

    def filter_cases(self, text: str) -> None:
        """List only the cases that contain `text`, or all cases if it is empty."""
        self._stop_following()
        self._search_text = text
        self._panes.set_search_query(text)
        if not text:
            self._set_listed_positions(range(self._state.run.case_count))

    def _prompt_search_text(self) -> None:
        self._ui.prompt = TextPrompt(label="Search", on_submit=self.filter_cases)

    def _stop_following(self) -> None:
        self._is_following = False

    def _move_cursor(self, rows: int) -> None:
        self._stop_following()
        self._list.scroll(rows)

    def _handle_click(self, row: int) -> None:
        self._stop_following()
        self._list.select_row(row)

    def _cycle_repeat(self, step: int) -> None:
        self._stop_following()
        repeats = self._state.run.settings.repeats
        self._repeat = (self._repeat - 1 + step) % repeats + 1

    def get_key_bindings(self) -> list[KeyBinding]:
        has_repeats = self._state.run.settings.repeats > 1
        return [
            *build_vertical_bindings(self._move_cursor, "case", footer="case"),
            *build_step_bindings(
                lambda step: self._move_cursor(step * self._list.height),
                "{}",
                "page of cases",
                summary="previous/next page",
            ),
            *build_step_bindings(
                self._cycle_repeat, "[]", "repeat", footer="repeat" if has_repeats else ""
            ),
            KeyBinding(
                ["/"],
                "search the ids, prompts, replies and your notes of all cases",
                self._prompt_search_text,
                footer="search",
                opens_editor=True,
                summary="search all cases",
            ),
            KeyBinding(
                ["escape"],
                "list all cases again",
                partial(self.filter_cases, ""),
                footer="all" if self._search_text else "",
            ),
            self._panes.actions.build_grade_binding(footer="grade"),
            *self._panes.get_key_bindings(in_footer={"pane", "reveal"}),
            *self._panes.case.get_key_bindings(),
        ]
