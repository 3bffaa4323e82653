"""The prompts that add, reword and remove rubric items."""

from functools import partial

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.widgets.overlays import open_picker


def prompt_rubric_item(state: AppState, ui: UiState, *, old_text: str = "", tag: str = "") -> None:
    """Ask for the new wording of the item `old_text`, or else for a new item, made from `tag`."""
    state.editing.require_editable_rubric()

    def submit(text: str) -> None:
        if not text:
            raise ActionRejectedError("A rubric item needs text. Esc cancels.")
        state.editing.edit_rubric(old_text=old_text, new_text=text, tag=tag)

    ui.prompt = TextPrompt(
        label="New wording" if old_text else "New item for every case",
        text=old_text,
        on_submit=submit,
        submits_on_quit=False,
    )
    if tag:
        ui.set_status_message(f"Say what a reply without #{tag} does. A grade of 2 is the best.")


def pick_rubric_edit(state: AppState, ui: UiState, *, case_id: str) -> None:
    """Offer the edits of an imported run's rubric, for the items of the case `case_id`."""
    state.editing.require_editable_rubric()
    actions = {"add an item to every case": partial(prompt_rubric_item, state, ui)}
    for item in state.load_case_screen(case_id, repeat=1).case.rubric:
        actions[f"reword: {item.text}"] = partial(prompt_rubric_item, state, ui, old_text=item.text)
        actions[f"remove: {item.text}"] = partial(state.editing.edit_rubric, old_text=item.text)
    labels = list(actions)
    open_picker(ui, "Edit the rubric", labels, lambda index: actions[labels[index]]())
