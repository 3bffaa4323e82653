"""The steps of replies that are not finished, from which --resume continues them."""

from collections import defaultdict
from collections.abc import Sequence

from tui_eval.domain.transcript import Step
from tui_eval.storage.database import Store
from tui_eval.storage.reply_serialization import STEP_COLUMNS, parse_step, serialize_step

# A case's id, a model's name and a repeat.
_ReplyKey = tuple[str, str, int]

_COLUMNS = ("run_id", "case_id", "model", "repeat", *STEP_COLUMNS)
_SAVE_STEP = f"""
    insert or replace into pending_steps ({", ".join(_COLUMNS)})
    values ({", ".join("?" for _ in _COLUMNS)})"""
_SELECT_STEPS = f"""
    select case_id, model, repeat, {", ".join(STEP_COLUMNS)} from pending_steps
    where run_id = ? order by case_id, model, repeat, position"""


def save_pending_steps(
    store: Store, run_id: int, key: _ReplyKey, steps: Sequence[Step], *, start: int
) -> None:
    """Save `steps` from the index `start`. Saving the finished reply deletes them."""
    rows = [
        (run_id, *key, *serialize_step(index, steps[index])) for index in range(start, len(steps))
    ]
    with store.begin_write() as connection:
        connection.executemany(_SAVE_STEP, rows)


def load_pending_steps(store: Store, run_id: int) -> dict[_ReplyKey, list[Step]]:
    steps_by_key: dict[_ReplyKey, list[Step]] = defaultdict(list)
    for row in store.iter_rows(_SELECT_STEPS, [run_id]):
        steps_by_key[row[:3]].append(parse_step(row[3:]))
    return dict(steps_by_key)
