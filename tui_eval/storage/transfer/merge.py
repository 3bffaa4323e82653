"""Merge the grade events and notes of a staged file or of another database.

Two people may grade under one name, so a person's grade is replaced only by a certain correction,
and a note is never replaced. A conflict rolls the whole merge back.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from tui_eval.domain.grade import UNDATED, GradeEvent, GraderKind, Note
from tui_eval.storage import grades, judges
from tui_eval.storage.database import Store
from tui_eval.storage.queue import QUEUE_BY_HASH_SQL
from tui_eval.storage.transfer import grade_history, grader_renames, owners
from tui_eval.storage.transfer.merge_notes import find_new_notes, find_new_text, join_note


@dataclass(frozen=True, kw_only=True)
class MergeRules:
    # The name under which the source's new grades and notes are stored.
    grader: str = ""
    later_wins: bool = False


@dataclass(frozen=True, kw_only=True)
class MergeResult:
    added_count: int
    # The ids of the added events.
    event_ids: range
    replaced_count: int
    note_count: int
    # The names that were changed to `MergeRules.grader`.
    renamed: list[str]


class Conflict(NamedTuple):
    ours: GradeEvent
    theirs: GradeEvent


class MergeConflictError(Exception):
    def __init__(self, conflicts: list[Conflict]) -> None:
        self.conflicts = conflicts


class ReplyLocation(NamedTuple):
    run_id: int
    case_id: str


def merge(
    store: Store,
    source: Store,
    rules: MergeRules,
    *,
    imported_run: int | None = None,
    events: Iterable[GradeEvent] | None = None,
    now: float | None = None,
) -> MergeResult:
    """Merge `source` into `store` in one transaction.

    `source` is another database, or a staged file whose grades belong to `imported_run`.
    `events` restricts the merge to those events of `source`, in chronological order.
    `now` is the timestamp for undated grades and notes, by default the current time.
    """
    with store.begin_write():
        if events is None:
            events = grade_history.iter_all_events(source)
        now = time.time() if now is None else now
        return _Merge(store, source, rules=rules, imported_run=imported_run, now=now).apply(events)


class _Merge:
    def __init__(
        self,
        store: Store,
        source: Store,
        *,
        rules: MergeRules,
        imported_run: int | None,
        now: float,
    ) -> None:
        self._store = store
        self._source = source
        self._rules = rules
        self._imported_run = imported_run
        self._is_file = imported_run is not None
        self._now = now
        self._diverged_by_grader: dict[str, bool] = {}

    def apply(self, source_events: Iterable[GradeEvent]) -> MergeResult:
        store = self._store
        new_name = self._rules.grader
        new = grade_history.find_new_events(store, self._source, source_events, new_name=new_name)
        notes = list(find_new_notes(store, self._source))
        old_names = self._find_names_to_replace(new, notes)
        events = new.events
        if old_names:
            events = grader_renames.rename_events(
                store,
                self._source,
                events,
                old_names=old_names,
                new_name=new_name,
                is_file=self._is_file,
            )

        differences = self._list_differences(events)
        conflicts = list(filter(self._is_conflict, differences))
        if conflicts and not self._rules.later_wins:
            raise MergeConflictError(conflicts)

        added = list(self._assign_timestamps(events))
        first_id = grades.get_last_event_id(store) + 1
        grades.add_grades(store, added)
        judges.copy_configs(store, source=self._source)
        return MergeResult(
            added_count=len(added),
            event_ids=range(first_id, grades.get_last_event_id(store) + 1),
            replaced_count=sum(self._was_replaced(pair.ours) for pair in differences),
            note_count=sum(self._add_note(note, old_names) for note in notes),
            renamed=sorted(old_names),
        )

    def _find_names_to_replace(self, new: grade_history.NewEvents, notes: list[Note]) -> set[str]:
        """Return the names in the source that `MergeRules.grader` stands for."""
        human_events = [event for event in new.events if event.grader.kind != GraderKind.JUDGE]
        names = {event.grader.name for event in human_events} | {note.grader for note in notes}
        owner_names = names & owners.list_owner_names(self._source) if names else set()
        if not self._rules.grader:
            grader_renames.reject_owner_names(owner_names)
            return set()
        unnamed = names & {grader_renames.UNNAMED_GRADER} if self._is_file else set()
        conflicts = filter(self._is_conflict, self._list_differences(human_events))
        conflicting_names = {conflict.theirs.grader.name for conflict in conflicts}

        # In decreasing order of certainty.
        candidates = owner_names or new.previously_renamed or conflicting_names or unnamed or names
        named = candidates - unnamed - {self._rules.grader}
        if len(named) > 1:
            raise grader_renames.create_ambiguity_error(named, new_name=self._rules.grader)
        return named | unnamed

    def _find_current_event(self, event: GradeEvent) -> GradeEvent | None:
        """Return the latest stored event with the same reply, rubric item and grader."""
        return grades.find_latest_grade(self._store, *event.key)

    def _list_differences(self, events: list[GradeEvent]) -> list[Conflict]:
        """Pair the last of `events` for each key with the stored grade, where they differ."""
        differences = []
        for theirs in {event.key: event for event in events}.values():
            ours = self._find_current_event(theirs)
            if ours and ours.grade != theirs.grade:
                differences.append(Conflict(ours=ours, theirs=theirs))
        return differences

    def _is_conflict(self, difference: Conflict) -> bool:
        """Return whether merging would hide a grade without being certainly its correction."""
        ours, theirs = difference
        if theirs.at == UNDATED:
            return ours.grade is not None
        if theirs.grader.kind == GraderKind.JUDGE:
            return False
        if theirs.at < ours.at:
            return theirs.grade is not None
        if ours.grade is None:
            return False
        # A file has no log, so it cannot show that its grader saw the stored grade.
        return self._is_file or self._has_diverged(ours.grader.name)

    def _has_diverged(self, grader: str) -> bool:
        """Return whether `grader` has stored events that the source lacks."""
        if grader not in self._diverged_by_grader:
            # By timestamp only, because a migration duplicates an event for each context.
            sql = "select distinct at from grade_events where grader = ? and kind != ?"
            our_times = set(self._store.iter_rows(sql, (grader, GraderKind.JUDGE)))
            their_times = set(self._source.iter_rows("select distinct at from grade_events"))
            self._diverged_by_grader[grader] = not our_times.issubset(their_times)
        return self._diverged_by_grader[grader]

    def _assign_timestamps(self, events: list[GradeEvent]) -> Iterator[GradeEvent]:
        """Set `run_id` and any missing timestamp on each event. Skip undated duplicates."""
        for event in events:
            at = event.at
            if at == UNDATED:
                ours = self._find_current_event(event)
                if ours and ours.grade == event.grade:
                    continue
                at = max(self._now, ours.at + grades.MIN_TIME_STEP) if ours else self._now
            yield event._replace(at=at, run_id=self._imported_run)

    def _was_replaced(self, ours: GradeEvent) -> bool:
        if ours.grader.kind == GraderKind.JUDGE or ours.grade is None:
            return False
        return self._find_current_event(ours) != ours

    def _add_note(self, note: Note, old_names: set[str]) -> bool:
        if note.grader in old_names:
            # The text that both sides had stays under the old name.
            note = replace(note, grader=self._rules.grader, note=find_new_text(self._store, note))
        if note.at == UNDATED:
            note = replace(note, at=self._now)
        return join_note(self._store, note)


# Queries for the messages about a merge


def list_added_graders(store: Store, merged: MergeResult) -> list[str]:
    sql = "select distinct grader from grade_events where id >= ? and id < ? order by grader"
    return [
        name for (name,) in store.iter_rows(sql, [merged.event_ids.start, merged.event_ids.stop])
    ]


def count_outside_runs(store: Store, merged: MergeResult, *, run_id: int | None = None) -> int:
    """Count the merged, current grades that no run's queue has, or that `run_id`'s lacks."""
    sql = f"""
        select count(*) from grade_events entry
        cross join latest_grades g using (reply_hash, item, grader, kind, at)
        where entry.id >= :start and entry.id < :stop and g.grade is not null and not exists (
            select 1 from {QUEUE_BY_HASH_SQL} q
            where (q.reply_hash, q.item) = (g.reply_hash, g.item)
                and (:run is null or q.run_id = :run)
        )"""
    values = {"start": merged.event_ids.start, "stop": merged.event_ids.stop, "run": run_id}
    return store.fetch_int(sql, values)


def find_reply(store: Store, reply_hash: str) -> ReplyLocation | None:
    """Locate a reply in the latest run that has it."""
    sql = "select run_id, case_id from replies_by_hash where reply_hash = ? order by run_id desc"
    row = store.fetch_row(sql, [reply_hash])
    return ReplyLocation(*row) if row else None
