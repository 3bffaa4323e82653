"""The grading queue of a run: its replies that have a rubric, ordered by repeat and then
by rank.
"""

from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

from tui_eval.storage.database import Store


class Position(NamedTuple):
    """Identifies a screen: one repeat of one case. Positions sort in grading order."""

    repeat: int
    rank: int


# Before the first screen, since repeats count from 1.
START = Position(repeat=0, rank=0)


class UngradedReply(NamedTuple):
    repeat: int
    rank: int
    model: str
    reply_hash: str

    @property
    def position(self) -> Position:
        return Position(self.repeat, self.rank)


_ITEM_TEXT = "json_extract(item.value, '$.text')"
_JOIN_ITEMS = """
    cross join run_cases c on (c.run_id, c.case_id) = (r.run_id, r.case_id)
    cross join case_versions cv on cv.id = c.version_id
    cross join json_each(cv.rubric) item"""
# A subquery with a row for each rubric item of each reply in the queue of the run `:run`.
QUEUE_SQL = f"""(
    select r.repeat, r.queue_rank as rank, r.case_id, r.model, v.reply_hash, {_ITEM_TEXT} as item
    from run_replies r indexed by queued_run_replies
    cross join reply_versions v on v.id = r.version_id
    {_JOIN_ITEMS}
    where r.run_id = :run and r.queue_rank is not null
)"""
# The same rows for every run, for a query that gives `reply_hash`.
QUEUE_BY_HASH_SQL = f"""(
    select r.run_id, r.queue_rank as rank, r.reply_hash, {_ITEM_TEXT} as item
    from replies_by_hash r {_JOIN_ITEMS}
    where r.queue_rank is not null
)"""
# Whether the run `:run` needs the grade `g`.
IS_IN_QUEUE_SQL = f"""exists (
    select 1 from {QUEUE_BY_HASH_SQL} q
    where (q.run_id, q.reply_hash, q.item) = (:run, g.reply_hash, g.item)
)"""

_IS_GRADED = """exists (
    select 1 from latest_grades g
    where (g.reply_hash, g.item, g.grader, g.kind) = (q.reply_hash, q.item, :grader, 'person')
        and g.grade is not null
)"""


def has_queued_replies(store: Store, run_id: int) -> bool:
    """Return whether any reply with a rubric has been saved, graded or not."""
    sql = """
        select 1 from run_replies indexed by queued_run_replies
        where run_id = ? and queue_rank is not null"""
    return store.fetch_row(sql, [run_id]) is not None


def has_rubric(store: Store, run_id: int) -> bool:
    """Return whether any case has a rubric, even if no reply has been saved yet."""
    sql = "select 1 from stored_cases where run_id = ? and rubric != '[]'"
    return store.fetch_row(sql, [run_id]) is not None


def iter_ungraded(
    store: Store, run_id: int, grader: str, after: Position
) -> Iterator[UngradedReply]:
    """Yield the replies after the position `after`, once per item that `grader` has not graded.

    Rows are read lazily, so callers should stop early.
    """
    sql = f"""
        select repeat, rank, model, reply_hash from {QUEUE_SQL} q
        where (repeat, rank) > (:repeat, :rank) and not {_IS_GRADED}
        order by repeat, rank"""
    values = {
        "run": run_id,
        "grader": grader,
        "repeat": after.repeat,
        "rank": after.rank,
    }
    return starmap(UngradedReply, store.iter_rows(sql, values))


def iter_neighbours(store: Store, run_id: int, position: Position, step: int) -> Iterator[Position]:
    """Yield the positions after `position`, or before it if `step` is negative, nearest first."""
    comparison = ">" if step > 0 else "<"
    order = "asc" if step > 0 else "desc"
    sql = f"""
        select distinct repeat, queue_rank from run_replies indexed by queued_run_replies
        where run_id = ? and queue_rank is not null and (repeat, queue_rank) {comparison} (?, ?)
        order by repeat {order}, queue_rank {order}"""
    rows = store.iter_rows(sql, [run_id, position.repeat, position.rank])
    return starmap(Position, rows)


def count_grades(store: Store, run_id: int, grader: str) -> tuple[int, int]:
    """Count the grades that `grader` has given, and those that the run needs.

    Identical replies count once.
    """
    sql = f"""
        select coalesce(sum({_IS_GRADED}), 0), count(*)
        from (
            select distinct reply_hash, {_ITEM_TEXT} as item
            from stored_cases c
            cross join json_each(c.rubric) item
            cross join stored_replies r on (r.run_id, r.case_id) = (c.run_id, c.case_id)
            where c.run_id = :run and r.queue_rank is not null
        ) q"""
    given, needed = store.fetch_row(sql, {"run": run_id, "grader": grader})
    return given, needed


def list_changed_ranks(store: Store, run_id: int, since_entry: int) -> list[int]:
    """List the ranks of the cases with a person's grade or a ruling after the event id
    `since_entry`.
    """
    sql = f"""
        select distinct q.rank
        from grade_events entry cross join {QUEUE_BY_HASH_SQL} q
        where entry.id > :entry and entry.kind != 'model'
            and (q.run_id, q.reply_hash, q.item) = (:run, entry.reply_hash, entry.item)"""
    rows = store.iter_rows(sql, {"entry": since_entry, "run": run_id})
    return [rank for (rank,) in rows]
