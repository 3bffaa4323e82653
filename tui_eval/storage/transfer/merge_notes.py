"""Merge notes from a file or a copy.

New text is appended to a stored note, and never replaces it.
"""

from collections.abc import Iterator
from dataclasses import replace

from tui_eval.domain.grade import UNDATED, Note
from tui_eval.storage import grades
from tui_eval.storage.database import Store
from tui_eval.storage.transfer import owners

_MAX_TIME_DECIMALS = 7
_SELECT_NOTES = "select reply_hash, grader, note, at from reply_notes"


def is_unimported_note(store: Store, note: Note) -> bool:
    rows = store.iter_rows(f"{_SELECT_NOTES} where reply_hash = ?", [note.reply_hash])
    our_notes = [grades.parse_note_row(row) for row in rows]
    if any(_is_rewording(ours, original=note) for ours in our_notes):
        return False
    known = grades.NOTE_SEPARATOR.join(ours.note.strip() for ours in our_notes)
    return bool(_find_missing_text(note.note, known=known))


def _is_rewording(ours: Note, *, original: Note) -> bool:
    """Return whether the grader of `original` changed the stored note after it was exported."""
    if ours.grader != original.grader or original.at == UNDATED:
        return False
    # A note that was edited in the file keeps its timestamp, though a spreadsheet may round it.
    our_times = [round(ours.at, decimals) for decimals in range(_MAX_TIME_DECIMALS + 1)]
    return ours.at > original.at and original.at not in our_times


def join_note(store: Store, note: Note) -> bool:
    """Append the new text of `note` to its grader's stored note, and return whether there
    was any.
    """
    added = find_new_text(store, note)
    if not added:
        return False
    # With an empty `shown`, saving keeps both texts.
    grades.save_note(store, replace(note, note=added), original_text="")
    return True


def find_new_notes(store: Store, source: Store) -> Iterator[Note]:
    """Yield the new notes of `source`.

    One that was exported with it is not new, even if it has since been changed in `store`.
    """
    last_copied_at = owners.get_last_copied_note_time(source)
    sql = "select 1 from reply_notes where reply_hash = ? and grader = ? and at >= ?"
    for note in load_all_notes(source):
        local_name = owners.strip_owner_suffix(note.grader)
        was_copied = last_copied_at is not None and note.at <= last_copied_at
        if was_copied and store.fetch_row(sql, [note.reply_hash, local_name, note.at]):
            continue
        if find_new_text(store, note) and find_new_text(store, replace(note, grader=local_name)):
            yield note


def load_all_notes(store: Store) -> list[Note]:
    rows = store.iter_rows(f"{_SELECT_NOTES} where note != ''")
    return [grades.parse_note_row(row) for row in rows]


def find_new_text(store: Store, note: Note) -> str:
    stored = grades.load_stored_note(store, note.reply_hash, note.grader)
    known = stored.note if stored else ""
    return _find_missing_text(note.note, known=known)


def _find_missing_text(text: str, *, known: str) -> str:
    """Return the segments of the joined note `text` that `known` lacks."""
    known_parts = known.split(grades.NOTE_SEPARATOR)
    missing = [part for part in text.split(grades.NOTE_SEPARATOR) if part not in known_parts]
    return grades.NOTE_SEPARATOR.join(missing)
