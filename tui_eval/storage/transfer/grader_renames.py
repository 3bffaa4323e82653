"""Apply `--grader NAME` to a merge: find the grader that it stands for, and rename their events."""

import shlex

from tui_eval.domain.errors import InputError
from tui_eval.domain.grade import UNDATED, GradeEvent, Grader, GraderKind
from tui_eval.domain.text import join_truncated
from tui_eval.storage.database import Store
from tui_eval.storage.transfer.grade_history import is_edited, load_history

UNNAMED_GRADER = "imported"


def reject_owner_names(names: set[str]) -> None:
    """Raise InputError if any of `names` could be either a copy's owner or a colleague."""
    if names:
        name = min(names)
        raise InputError(
            f"the copy was made by {name}, and whoever graded it is called {name} too. "
            "Nothing was imported. If that is another person, add --grader NAME. "
            f"If it is the same person, add --grader {shlex.quote(name)}.",
        )


def create_ambiguity_error(names: set[str], *, new_name: str) -> InputError:
    return InputError(
        f"--grader {new_name} could stand for any of {join_truncated(sorted(names))}. "
        "Nothing was imported. Put the right names in the 'grader' column of an export, "
        "and import that.",
    )


def rename_events(
    store: Store,
    source: Store,
    events: list[GradeEvent],
    *,
    old_names: set[str],
    new_name: str,
    is_file: bool,
) -> list[GradeEvent]:
    """Return `events` with each person in `old_names` renamed. Judges keep their names."""
    renamed_events = []
    # The latest event under its old name, by its key under the new name.
    originals: dict[tuple[str, str, Grader], GradeEvent] = {}
    for original in events:
        event = original
        if event.grader.name in old_names and event.grader.kind != GraderKind.JUDGE:
            event = event._replace(grader=event.grader._replace(name=new_name))
            if event.undoes is not None:
                event = event._replace(grade=_find_restored_grade(store, source, undo=original))
        previous = originals.get(event.key, original)
        if previous.grader != original.grader and previous.grade != event.grade:
            names = {previous.grader.name, original.grader.name}
            raise create_ambiguity_error(names, new_name=new_name)
        originals[event.key] = original
        if is_file and is_edited(event, load_history(store, event)):
            event = event._replace(at=UNDATED)
        renamed_events.append(event)
    return renamed_events


def _find_restored_grade(store: Store, source: Store, *, undo: GradeEvent) -> int | None:
    """Return the grade that `undo` restores, or None if that grade predates the copy."""
    earlier_events = []
    for event in load_history(source, undo):
        if event.grader == undo.grader and event.at <= undo.at:
            earlier_events.append(event)
    undone_ids = {event.undoes for event in earlier_events}
    effective_events = [
        event for event in earlier_events if event.undoes is None and event.id not in undone_ids
    ]
    if not effective_events:
        return None
    restored = max(effective_events, key=lambda event: event.at)
    for event in load_history(store, restored):
        if (event.grader, event.at, event.grade) == (restored.grader, restored.at, restored.grade):
            return None
    return restored.grade
