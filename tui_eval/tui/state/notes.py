"""Change the tags of many notes, with undo, and hold the groups that a model has proposed."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.grade import Note
from tui_eval.domain.tags import replace_tag
from tui_eval.domain.text import format_count, join_truncated
from tui_eval.reports.notes import NoteGroup, NoteList
from tui_eval.storage.notes import NoteChange, apply_note_changes, list_grader_tags
from tui_eval.tui.state.edit import EditableState

if TYPE_CHECKING:
    from tui_eval.services.note_groups import GroupingRequest


class _TagChange(NamedTuple):
    title: str
    changes: list[NoteChange]
    # The monotonic time.
    created_at: float


class NoteEditing:
    def __init__(self, state: EditableState, *, grader: str) -> None:
        self._state = state
        self._grader = grader
        self._undo_stack: list[_TagChange] = []
        self._grouping: Future[dict[str, list[Note]]] | None = None
        self._proposals: dict[str, list[Note]] = {}
        # The tags that the Notes view has last shown, which include other people's.
        self.shown_tags: Sequence[str] = ()

    def list_known_tags(self) -> list[str]:
        return [*list_grader_tags(self._state.store, self._grader), *self.shown_tags]

    # Changing tags. Each method returns a summary that says whose notes have changed.

    def rename_tag(self, group: NoteGroup, new_tag: str, *, title: str) -> str:
        changes = [
            NoteChange(note, replace_tag(note.note, old_tag=group.tag, new_tag=new_tag))
            for note, *_ in group.notes
        ]
        return self._push_change(title, changes)

    def accept_group(self, group: NoteGroup) -> str:
        changes = [NoteChange(note, f"{note.note} #{group.tag}") for note, *_ in group.notes]
        return self._push_change(f"added #{group.tag}", changes)

    def has_change_after(self, monotonic_time: float) -> bool:
        return bool(self._undo_stack) and self._undo_stack[-1].created_at > monotonic_time

    def undo_last_change(self, notes: NoteList) -> str:
        title, changes, _ = self._undo_stack[-1]
        if any((note.reply_hash, note.grader) not in notes.by_key for note, _ in changes):
            raise ActionRejectedError(f"Cannot undo '{title}': some of its notes are not listed.")
        try:
            summary = self._apply_changes(f"undone: {title}", [each.invert() for each in changes])
        except ActionRejectedError:
            # Discard it, so that it does not block the undo of earlier changes.
            self._undo_stack.pop()
            raise
        self._undo_stack.pop()
        return summary

    def describe_authors(self, notes: Sequence[Note]) -> str:
        """Return a text such as "3 notes: 2 by you, 1 by ana"."""
        counts = Counter(note.grader for note in notes)
        authors = [
            f"{count:,} by {'you' if grader == self._grader else grader}"
            for grader, count in counts.most_common()
        ]
        return f"{format_count(len(notes), 'note')}: {join_truncated(authors)}"

    def _push_change(self, title: str, changes: list[NoteChange]) -> str:
        summary = self._apply_changes(title, changes)
        self._undo_stack.append(_TagChange(title, changes, time.monotonic()))
        return summary

    def _apply_changes(self, title: str, changes: list[NoteChange]) -> str:
        apply_note_changes(self._state.store, changes, now=time.time())
        if session := self._state.started_session:
            session.refresh_notes()
        return f"{title} in {self.describe_authors([change.note for change in changes])}"

    # Proposed groups

    @property
    def is_grouping(self) -> bool:
        return self._grouping is not None

    def prepare_grouping(self, notes: NoteList) -> "GroupingRequest":
        # Imported lazily, since it loads the HTTP client.
        from tui_eval.services.note_groups import prepare_grouping

        if self.is_grouping:
            raise ActionRejectedError("The model is still grouping the notes.")
        untagged = [entry.note for entry in notes.untagged.notes]
        if not untagged:
            raise ActionRejectedError("There are no untagged notes to group.")
        state = self._state
        return prepare_grouping(state.store, state.run, untagged, known_tags=list(notes.by_tag))

    def start_grouping(self, request: "GroupingRequest") -> None:
        from tui_eval.services.note_groups import fetch_groups

        future = Future[dict[str, list[Note]]]()

        def run_call() -> None:
            try:
                future.set_result(asyncio.run(fetch_groups(request)))
            except Exception as error:
                future.set_exception(error)

        self._grouping = future
        threading.Thread(target=run_call, daemon=True).start()

    def collect_proposals(self) -> int:
        """Return the number of groups that have just arrived, or raise the error of the call."""
        future = self._grouping
        if future is None or not future.done():
            return 0
        self._grouping = None
        self._proposals = future.result()
        return len(self._proposals)

    def list_proposed_groups(self, notes: NoteList) -> list[NoteGroup]:
        """List the proposals, each with those of its listed notes that lack its tag."""
        groups = []
        for tag, proposed in self._proposals.items():
            entries = [notes.by_key.get((note.reply_hash, note.grader)) for note in proposed]
            pending = [entry for entry in entries if entry and tag not in entry.note.tags]
            if pending:
                groups.append(NoteGroup(label=f"proposed: #{tag}", notes=pending, tag=tag))
        return groups

    def dismiss_group(self, group: NoteGroup) -> None:
        del self._proposals[group.tag]
