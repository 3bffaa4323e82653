"""Read grade events from a log, and decide which of another log's events are new."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tui_eval.domain.grade import UNDATED, GradeEvent
from tui_eval.storage import grades
from tui_eval.storage.database import Store
from tui_eval.storage.transfer import owners
from tui_eval.storage.transfer.merge_notes import find_new_notes, is_unimported_note, load_all_notes

# The null replaces `run_id`, which has no meaning in another database.
EVENT_COLUMNS = """
    reply_hash, item, grader, kind, grade, at, reason, null, sampling,
    id, undoes, case_id is not null"""
_SELECT_EVENTS = f"select {EVENT_COLUMNS} from grade_events"


class NewEvents(NamedTuple):
    events: list[GradeEvent]
    # The graders who have events that an earlier merge stored under the new name.
    previously_renamed: set[str]


def iter_all_events(store: Store) -> Iterator[GradeEvent]:
    return map(grades.parse_event_row, store.iter_rows(f"{_SELECT_EVENTS} order by at, id"))


def load_history(store: Store, event: GradeEvent) -> list[GradeEvent]:
    """List the events with the same reply, rubric item and kind of grader as `event`."""
    sql = f"{_SELECT_EVENTS} where (reply_hash, item, kind) = (?, ?, ?)"
    rows = store.iter_rows(sql, (event.reply_hash, event.item, event.grader.kind))
    return list(map(grades.parse_event_row, rows))


def load_events_at(store: Store, event: GradeEvent) -> list[GradeEvent]:
    """List the events with the same reply, item and timestamp. Those of one import share one."""
    sql = f"{_SELECT_EVENTS} where (reply_hash, item, at) = (?, ?, ?)"
    rows = store.iter_rows(sql, (event.reply_hash, event.item, event.at))
    return list(map(grades.parse_event_row, rows))


def is_edited(event: GradeEvent, history: list[GradeEvent]) -> bool:
    """Return whether `history` has an event with the same grader and time, but another grade."""
    return any(
        (other.grader, other.at) == (event.grader, event.at) and other.grade != event.grade
        for other in history
    )


def find_new_events(
    store: Store, source: Store, events: Iterable[GradeEvent], *, new_name: str = ""
) -> NewEvents:
    """Select those of `events`, from `source`, that `store` has under no name.

    An event whose grade was edited in a file is new, and becomes `UNDATED`.
    """
    result = NewEvents(events=[], previously_renamed=set())
    for event in events:
        history = load_history(store, event)
        if is_edited(event, history):
            result.events.append(event._replace(at=UNDATED))
            continue
        matches = _find_matching_events(event, history)
        name = event.grader.name
        if name in matches or (event.at != UNDATED and owners.strip_owner_suffix(name) in matches):
            continue
        if matches:
            # The graders of one import share a timestamp, and `source` then has each of them.
            for sibling in load_history(source, event):
                if sibling.at == event.at:
                    matches.pop(sibling.grader.name, None)
        if new_name in matches:
            result.previously_renamed.add(name)
        elif not any(event.is_interactive or other.is_interactive for other in matches.values()):
            result.events.append(event)
    return result


def _find_matching_events(event: GradeEvent, history: list[GradeEvent]) -> dict[str, GradeEvent]:
    """Return, by grader name, the events in `history` that could be `event`.

    They are matched by timestamp, because a merge may have renamed the grader. A renamed undo may
    also have lost its grade.
    """
    return {
        other.grader.name: other
        for other in history
        if other.at == event.at and (other.grade == event.grade or event.undoes)
    }


def has_unmerged_work(store: Store, copy: Store) -> bool:
    """Return whether `copy` has a grade or a note that `store` has under no name."""
    if find_new_events(store, copy, iter_all_events(copy)).events:
        return True
    return any(is_unimported_note(store, note) for note in find_new_notes(store, copy))


def has_unimported_work(store: Store, scratch: Store, *, saved_at: float) -> bool:
    """Return whether the export staged in `scratch` has a grade or note that `store` never had.

    `saved_at` is the modification time of the export.
    """
    if not all(
        _was_imported(store, event, saved_at=saved_at) for event in iter_all_events(scratch)
    ):
        return True
    return any(is_unimported_note(store, note) for note in load_all_notes(scratch))


def _was_imported(store: Store, event: GradeEvent, *, saved_at: float) -> bool:
    for other in load_history(store, event):
        if other.grade != event.grade:
            continue
        # A typed grade gets the timestamp of its import, and possibly another name.
        could_be_from_file = other.grader == event.grader or other.at >= saved_at
        if other.at == event.at or (could_be_from_file and not other.is_interactive):
            return True
    return False
