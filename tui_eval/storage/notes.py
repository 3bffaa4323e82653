"""Change many notes at once, and list a grader's tags."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.grade import Note
from tui_eval.domain.tags import list_tags
from tui_eval.storage import grades
from tui_eval.storage.database import Store

_MAX_TAGGED_NOTES = 1000


class NoteChange(NamedTuple):
    note: Note
    new_text: str

    def invert(self) -> "NoteChange":
        return NoteChange(replace(self.note, note=self.new_text), self.note.note)


def apply_note_changes(store: Store, changes: Iterable[NoteChange], *, now: float) -> None:
    """Apply all `changes`, or none if a stored note no longer has the expected text."""
    with store.begin_write():
        for note, new_text in changes:
            stored = grades.load_stored_note(store, note.reply_hash, note.grader)
            if stored is None or stored.note != note.note:
                raise ActionRejectedError(
                    f"A note by {note.grader} has been edited since, so no note was changed."
                )
            grades.save_note(store, replace(note, note=new_text, at=now), original_text=note.note)


def list_grader_tags(store: Store, grader: str) -> list[str]:
    """List the tags in the latest notes of `grader`, in any run, most frequent first."""
    sql = """
        select note from reply_notes where grader = ? and instr(note, '#')
        order by at desc limit ?"""
    rows = store.iter_rows(sql, [grader, _MAX_TAGGED_NOTES])
    counts = Counter(tag for (text,) in rows for tag in list_tags(text))
    return [tag for tag, _ in counts.most_common()]
