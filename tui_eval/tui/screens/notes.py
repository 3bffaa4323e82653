"""The Notes view: a run's notes, with the number of replies per tag and model."""

from bisect import bisect_right
from functools import partial
from itertools import accumulate

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.tags import parse_tag
from tui_eval.domain.text import format_count
from tui_eval.reports.notes import ALL_NOTES, ListedNote, NoteGroup, NoteList
from tui_eval.reports.sections import Cell, Row, Section
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import (
    KeyBinding,
    build_paging_bindings,
    build_reveal_binding,
    build_step_bindings,
    build_vertical_bindings,
)
from tui_eval.tui.rendering.lines import Line, Segment, fit_text, measure_text
from tui_eval.tui.rendering.pages import ListPage
from tui_eval.tui.rendering.tables import COLUMN_GAP, TableLayout
from tui_eval.tui.rubric_editing import prompt_rubric_item
from tui_eval.tui.screens.noted_reply import NotedReplyView
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import (
    BOX_HEIGHT,
    BOX_WIDTH,
    LOADING,
    Frame,
    Panel,
    Size,
    View,
    build_heading,
    build_notice_frame,
)
from tui_eval.tui.widgets.overlays import Dialog

_HIDDEN_MODEL = Cell("hidden", TextStyle.DIM)
_MAX_NOTE_PREVIEW_LENGTH = 400


class NotesView(View):
    title = "Notes"

    def __init__(self, state: AppState, ui: UiState) -> None:
        self._state = state
        self._ui = ui
        self._editing = state.notes
        self._group_page = ListPage(selectable=True)
        self._note_page = ListPage(selectable=True)
        self._notes: NoteList | None = None
        self._groups: list[NoteGroup] = []
        # The selection follows this label when the groups change.
        self._selected_label = ALL_NOTES
        self._width = 0
        self._first_model_index = 0
        self._shown_models: list[str] = []
        self._revealed = False

    # Updating

    @property
    def is_busy(self) -> bool:
        return self._editing.is_grouping

    def handle_tick(self) -> None:
        if count := self._editing.collect_proposals():
            self._notes = None
            self._ui.show_success(f"{format_count(count, 'group')} proposed. ] selects one.")

    def update(self, size: Size) -> None:
        notes = self._state.reports.get_notes(self._state.create_blinding(revealed=self._revealed))
        # One cell is for the cursor.
        width = size.width - BOX_WIDTH - 1
        if notes is self._notes and width == self._width:
            return
        self._notes = notes
        self._width = width
        if notes is None:
            return
        self._editing.shown_tags = list(notes.by_tag)
        proposed = self._editing.list_proposed_groups(notes)
        self._groups = [notes.all_notes, *proposed, *notes.by_tag.values(), notes.untagged]
        self._fill_group_page(notes)
        labels = [group.label for group in self._groups]
        if self._selected_label in labels:
            self._group_page.cursor = labels.index(self._selected_label)
        self._show_selected_group()

    def _fill_group_page(self, notes: NoteList) -> None:
        """Show as many models as fit without truncating a tag, and at least one."""
        columns = ["tag", "notes", *(["hidden"] if notes.has_hidden_models else [])]
        models = self._state.run.model_names[self._first_model_index :]
        label_width = max(measure_text(group.label) for group in self._groups)
        widths = [measure_text(name) + len(COLUMN_GAP) for name in [*columns[1:], *models]]
        fitting_count = bisect_right(list(accumulate(widths)), self._width - label_width)
        self._shown_models = models[: max(1, fitting_count - len(columns[1:]))]
        section = Section(
            title="",
            columns=[*columns, *self._shown_models],
            row_count=len(self._groups),
            build_row=partial(self._build_group_row, notes),
        )
        TableLayout(section, width=self._width).fill_page(self._group_page)

    def _show_selected_group(self) -> None:
        group = self._groups[self._group_page.cursor]
        self._selected_label = group.label
        section = Section(
            title="",
            columns=["case", "model", "by", "note"],
            row_count=len(group.notes),
            build_row=lambda index: _build_note_row(group.notes[index]),
        )
        TableLayout(section, width=self._width).fill_page(self._note_page)

    # Drawing

    def _build_group_row(self, notes: NoteList, index: int) -> Row:
        group = self._groups[index]
        note_count = f"{len(group.notes):,}"
        models = self._shown_models
        counts = [group.hidden_reply_count] if notes.has_hidden_models else []
        if group.reply_count_by_model is None:
            empty_cells = [""] * (len(counts) + len(models))
            return [Cell(group.label, TextStyle.WARNING), note_count, *empty_cells]
        counts += [group.reply_count_by_model[model] for model in models]
        label = Cell(group.label, TextStyle.ACCENT if group.tag else TextStyle.PLAIN)
        return [label, note_count, *map(_build_count_cell, counts)]

    def build_frame(self, size: Size) -> Frame:
        notes = self._notes
        if notes is None:
            return build_notice_frame(self.title, LOADING)
        if not notes.all_notes.notes:
            text = "There are no notes to list. n writes one on a reply, and its #words are tags."
            return build_notice_frame(self.title, f"{text} {_describe_hidden_notes(notes)}")
        group = self._groups[self._group_page.cursor]
        group_panel = Panel(
            self._group_page,
            build_heading("Replies by tag"),
            corner=self._build_model_range(),
            scroll_hint="[ ]",
            on_click=self._handle_group_click,
            on_scroll=self._move_group_cursor,
        )
        note_panel = Panel(
            self._note_page,
            build_heading(group.label),
            focused=True,
            on_click=self._note_page.select_row,
        )
        return Frame(
            top=[group_panel],
            top_height=min(len(self._groups) + 1 + BOX_HEIGHT, size.height // 2),
            panes=[note_panel],
            status=self._build_status(notes, width=size.width - 2),
        )

    def _build_model_range(self) -> Line:
        model_count = len(self._state.run.models)
        if len(self._shown_models) == model_count:
            return []
        return [Segment(f"←→ {len(self._shown_models)} of {model_count} models", TextStyle.DIM)]

    def _build_status(self, notes: NoteList, *, width: int) -> Line:
        text = _describe_hidden_notes(notes)
        if self._editing.is_grouping:
            text = "The judge's model is grouping the untagged notes…"
        return [Segment(fit_text(text, width), TextStyle.DIM)]

    # Actions

    def _get_notes(self) -> NoteList:
        if self._notes is None or self._state.reports.are_notes_loading:
            raise ActionRejectedError("The notes are still loading.")
        return self._notes

    def _get_selected_group(self) -> NoteGroup:
        self._get_notes()
        return self._groups[self._group_page.cursor]

    def _get_selected_tag(self) -> NoteGroup:
        group = self._get_selected_group()
        if group.is_proposed:
            raise ActionRejectedError("This group is only proposed. y accepts it.")
        if not group.tag:
            raise ActionRejectedError("No tag is selected. ] selects one.")
        return group

    def _move_group_cursor(self, step: int) -> None:
        if self._notes:
            self._group_page.scroll(step)
            self._note_page.cursor = 0
            self._show_selected_group()

    def _scroll_models(self, step: int) -> None:
        has_last_model = self._state.run.model_names[-1] in self._shown_models
        if self._notes and (step < 0 or not has_last_model):
            self._first_model_index = max(0, self._first_model_index + step)
            self._fill_group_page(self._notes)

    def _handle_group_click(self, row: int) -> None:
        self._group_page.select_row(row)
        self._move_group_cursor(0)

    def _open_reply(self) -> None:
        entries = self._get_selected_group().notes
        if not entries:
            raise ActionRejectedError("No note is selected.")
        entry = entries[self._note_page.cursor]
        self._ui.subview = NotedReplyView(
            self._state, self._ui, entry, parent=self, revealed=self._revealed
        )

    def _prompt_new_tag(self) -> None:
        notes = self._get_notes()
        group = self._get_selected_tag()

        def rename(text: str) -> None:
            tag = parse_tag(text)
            if tag is None:
                raise ActionRejectedError("A tag is one word of letters, digits, _ and -.")
            if tag == group.tag:
                raise ActionRejectedError(f"It is already #{tag}. Esc cancels.")
            title = f"renamed {group.label} to #{tag}"
            if tag in notes.by_tag:
                title = f"merged {group.label} into #{tag}"
            summary = self._editing.rename_tag(group, tag, title=title)
            self._selected_label = f"#{tag}"
            unchanged = " Hidden notes are unchanged." if notes.hidden_note_count else ""
            self._ui.show_success(f"{summary}.{unchanged} u undoes it.")

        self._ui.prompt = TextPrompt(
            label=f"Rename or merge {group.label}",
            text="#",
            on_submit=rename,
            submits_on_quit=False,
            list_tags=lambda: [tag for tag in notes.by_tag if tag != group.tag],
        )
        authors = self._editing.describe_authors([entry.note for entry in group.notes])
        self._ui.set_status_message(f"This changes {authors}.")

    def _prompt_rubric_item(self) -> None:
        prompt_rubric_item(self._state, self._ui, tag=self._get_selected_tag().tag)

    def _confirm_grouping(self) -> None:
        request = self._editing.prepare_grouping(self._get_notes())

        def confirm() -> None:
            self._ui.close_overlay()
            self._editing.start_grouping(request)

        self._ui.overlay = Dialog(
            self._ui,
            "Ask the judge's model to group the untagged notes?",
            request.description,
            [KeyBinding(["y"], "confirm", confirm, footer="yes")],
            cancel_message="No call was made.",
        )

    def _accept_group(self) -> None:
        group = self._get_selected_group()
        summary = self._editing.accept_group(group)
        self._ui.show_success(f"{summary}. u undoes it.")

    def _dismiss_group(self) -> None:
        self._editing.dismiss_group(self._get_selected_group())
        self._notes = None

    def _undo(self) -> None:
        suite_editing = self._state.editing
        if self._editing.has_change_after(suite_editing.last_edit_time):
            self._ui.show_success(self._editing.undo_last_change(self._get_notes()))
        elif suite_editing.can_undo:
            suite_editing.undo_last_edit()
        else:
            raise ActionRejectedError("There is no change of tags or of the rubric to undo.")

    def _toggle_reveal(self) -> None:
        self._revealed = not self._revealed

    def _navigate_back(self) -> None:
        self._ui.subview = None

    def get_key_bindings(self) -> list[KeyBinding]:
        proposal_bindings = []
        if self._groups and self._groups[self._group_page.cursor].is_proposed:
            proposal_bindings = [
                KeyBinding(["y"], "accept this group", self._accept_group, footer="accept"),
                KeyBinding(["x"], "dismiss this group", self._dismiss_group, footer="dismiss"),
            ]
        return [
            *build_vertical_bindings(self._note_page.scroll, "note"),
            *build_step_bindings(self._move_group_cursor, "[]", "tag", footer="tag"),
            *proposal_bindings,
            KeyBinding(["enter"], "open this note's reply", self._open_reply, footer="open"),
            KeyBinding(
                ["L"],
                "rename this tag, or merge it into another",
                self._prompt_new_tag,
                footer="rename",
                opens_editor=True,
                summary="rename or merge this tag",
            ),
            KeyBinding(
                ["B"],
                "turn this tag into a rubric item",
                self._prompt_rubric_item,
                footer="rubric",
                opens_editor=True,
                summary="make this tag a rubric item",
            ),
            KeyBinding(
                ["P"],
                "have the judge's model propose groups for the untagged notes",
                self._confirm_grouping,
                footer="propose",
                summary="propose groups of notes",
            ),
            KeyBinding(["escape"], "go back", self._navigate_back, footer="back"),
            KeyBinding(
                ["u"],
                "undo a change of tags or of the rubric",
                self._undo,
                footer="undo",
                summary="undo",
            ),
            KeyBinding(["right", "l"], "show later models", partial(self._scroll_models, 1)),
            KeyBinding(["left", "h"], "show earlier models", partial(self._scroll_models, -1)),
            build_reveal_binding(self._toggle_reveal),
            *build_paging_bindings(lambda: self._note_page, "the notes"),
        ]


def _build_count_cell(count: int) -> Cell:
    return Cell(f"{count:,}", TextStyle.PLAIN if count else TextStyle.DIM)


def _build_note_row(entry: ListedNote) -> Row:
    model = ", ".join(entry.models) or _HIDDEN_MODEL
    return [entry.case_id, model, entry.note.grader, entry.note.note[:_MAX_NOTE_PREVIEW_LENGTH]]


def _describe_hidden_notes(notes: NoteList) -> str:
    parts = ["models"] if notes.has_hidden_models else []
    if notes.hidden_note_count:
        parts.append(f"{format_count(notes.hidden_note_count, 'note')} by others")
    return f"Hidden until you grade their cases: {' and '.join(parts)}. r reveals." if parts else ""
