"""The reply that a note is on, beside the other models' replies."""

from tui_eval.reports.notes import ListedNote
from tui_eval.tui.input.keys import KeyBinding
from tui_eval.tui.panes.pane import build_panes
from tui_eval.tui.panes.pane_row import PaneRow
from tui_eval.tui.rendering.pages import TextPage
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import Frame, Panel, Size, View, build_heading

_TOP_HEIGHT_DIVISOR = 3


class NotedReplyView(View):
    title = "Reply"

    def __init__(
        self, state: AppState, ui: UiState, entry: ListedNote, *, parent: View, revealed: bool
    ) -> None:
        self._state = state
        self._ui = ui
        self._entry = entry
        self._parent = parent
        self._panes = PaneRow(state, ui, highlights_failures=True)
        self._panes.revealed = revealed
        self._note_page = TextPage("")
        self._cache_key: object = None

    def update(self, size: Size) -> None:
        blinding = self._panes.blinding
        cache_key = (blinding, self._state.reports.version)
        if cache_key != self._cache_key:
            note, case_id, repeat, _ = self._entry
            screen = self._state.load_case_screen(case_id, repeat=repeat)
            panes = build_panes(screen, blind=blinding.should_hide(screen))
            self._sorted_panes = sorted(
                panes, key=lambda pane: not pane.reply or pane.reply.reply_hash != note.reply_hash
            )
            self._note_page = TextPage(screen.get_note(note.reply_hash, note.grader))
            self._cache_key = cache_key
        self._panes.update(self._sorted_panes, width=size.width)
        self._panes.case.arrange_panels(
            width=size.width // 2, max_rows=size.height // _TOP_HEIGHT_DIVISOR
        )

    def build_frame(self, size: Size) -> Frame:
        case_panels = self._panes.case.build_panels()
        title = f"Note by {self._entry.note.grader} on {self._sorted_panes[0].name}"
        weight = sum(panel.weight for panel in case_panels)
        return Frame(
            top=[Panel(self._note_page, build_heading(title), weight=weight), *case_panels],
            top_height=size.height // _TOP_HEIGHT_DIVISOR,
            panes=self._panes.build_panels(),
        )

    def _navigate_back(self) -> None:
        self._ui.subview = self._parent

    def get_key_bindings(self) -> list[KeyBinding]:
        return [
            KeyBinding(["escape"], "go back to the notes", self._navigate_back, footer="back"),
            *self._panes.get_key_bindings(in_footer={"note", "pane", "reveal"}),
        ]
