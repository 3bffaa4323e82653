"""Actions on the focused reply: notes, copying, and viewing its prompt, reasoning or request."""

import json
from collections.abc import Callable, Collection

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.transcript import Step
from tui_eval.reports.reply_details import format_requests
from tui_eval.tui.input.keys import KeyBinding
from tui_eval.tui.panes.pane import Pane
from tui_eval.tui.panes.search import TextSearch
from tui_eval.tui.rendering.conversation import build_case_text
from tui_eval.tui.rendering.transcript.outline import format_reasoning
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.widgets.overlays import Reader


class ReplyActions:
    def __init__(
        self, state: AppState, ui: UiState, get_focused_pane: Callable[[], Pane], search: TextSearch
    ) -> None:
        self._search = search
        self._state = state
        self._ui = ui
        self._get_focused_pane = get_focused_pane

    def _show_prompt(self) -> None:
        case = build_case_text(self._get_focused_pane().screen.case)
        self._ui.overlay = Reader(
            self._ui,
            "Prompt",
            case.text,
            highlights=case.highlights,
            search_pattern=self._search.pattern,
        )

    def _show_metadata(self) -> None:
        case = self._get_focused_pane().screen.case
        if not case.metadata:
            raise ActionRejectedError("This case has no metadata.")
        text = json.dumps(case.metadata, indent=2, ensure_ascii=False)
        self._ui.overlay = Reader(self._ui, f"Metadata of {case.id}", text)

    def _show_reasoning(self) -> None:
        pane = self._get_focused_pane()
        completion = pane.reply.completion if pane.reply else pane.streaming
        reasoning = completion.all_reasoning if completion else ""
        if pane.has_steps:
            partial_steps = [Step(pane.streaming)] if pane.streaming and not pane.reply else []
            reasoning = format_reasoning([*pane.steps, *partial_steps])
        if not reasoning:
            raise ActionRejectedError("This reply has no reasoning text.")
        self._ui.overlay = Reader(self._ui, f"Reasoning of {pane.name}", reasoning)

    def _show_request(self) -> None:
        pane = self._get_focused_pane()
        if pane.blind:
            raise ActionRejectedError(
                "The request names its model. Press r first, to reveal the names."
            )
        run = pane.screen.run
        model = run.models[run.model_names.index(pane.slot.model)]
        text = format_requests(pane.screen.case, model, pane.reply)
        self._ui.overlay = Reader(self._ui, f"Request to {model.name}", text)

    def _write_note(self) -> None:
        pane = self._get_focused_pane()
        if pane.reply is None:
            raise ActionRejectedError("This pane has no reply yet.")
        reply_hash = pane.slot.reply_hash
        self.edit_note(
            f"{pane.name}, {pane.screen.case.id}",
            [reply_hash],
            pane.screen.get_note(reply_hash, self._state.grader),
        )

    def edit_note(self, label: str, reply_hashes: Collection[str], text: str) -> None:
        def save(note: str) -> None:
            for reply_hash in reply_hashes:
                self._state.save_note(note, reply_hash=reply_hash, shown=text)
            self._ui.show_success("note saved" if note else "note removed")

        self._ui.prompt = TextPrompt(
            label=f"Note on {label}",
            text=text,
            on_submit=save,
            list_tags=self._state.notes.list_known_tags,
        )

    def _open_for_grading(self) -> None:
        pane = self._get_focused_pane()
        session = self._state.session
        session.show(
            session.queue.load_reply(pane.screen.case.id, pane.screen.repeat, pane.slot.model)
        )
        self._ui.view_name = "Grade"

    def build_grade_binding(self, *, footer: str = "") -> KeyBinding:
        return KeyBinding(["g", "enter"], "grade this reply", self._open_for_grading, footer=footer)

    def get_key_bindings(self) -> list[KeyBinding]:
        """Return the bindings, starting with the one for notes."""
        terminal = self._ui.terminal
        return [
            KeyBinding(
                ["n"],
                "write a note on this reply; #words are tags",
                self._write_note,
                footer="note",
                opens_editor=True,
                summary="write a note, with #tags",
            ),
            KeyBinding(["p"], "read the whole prompt", self._show_prompt),
            KeyBinding(["@"], "read the case's metadata", self._show_metadata, is_secondary=True),
            KeyBinding(
                ["t"], "read the model's reasoning", self._show_reasoning, is_secondary=True
            ),
            KeyBinding(["x"], "see the exact request", self._show_request, is_secondary=True),
            KeyBinding(
                ["c"],
                "copy this reply",
                lambda: terminal.copy(self._get_focused_pane().format_full_text()),
                is_secondary=True,
            ),
            KeyBinding(
                ["o"],
                "open this reply in $PAGER",
                lambda: terminal.open_pager(self._get_focused_pane().format_full_text()),
                is_secondary=True,
            ),
        ]
