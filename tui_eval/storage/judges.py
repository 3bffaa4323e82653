"""The configurations of judges. Grades from an import or an older release may have none."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.grade import Grader, GraderKind
from tui_eval.domain.judge import JudgeConfig, JudgeExample
from tui_eval.domain.suite import Model
from tui_eval.domain.text import to_json
from tui_eval.storage.database import Store

_COLUMNS = "grader, suite, model, instructions, example_count, examples, created_at"
_INSERT = f"insert or ignore into main.judge_configs ({_COLUMNS}) values (?, ?, ?, ?, ?, ?, ?)"


def save_config(store: Store, config: JudgeConfig) -> None:
    """Save `config`, unless its grader already has one."""
    row = (
        config.grader.name,
        config.suite,
        to_json(asdict(config.model)),
        config.instructions,
        config.example_count,
        to_json([asdict(example) for example in config.examples]),
        config.created_at,
    )
    with store.begin_write() as connection:
        connection.execute(_INSERT, row)


def load_config(store: Store, grader: Grader) -> JudgeConfig | None:
    row = store.fetch_row(f"select {_COLUMNS} from judge_configs where grader = ?", [grader.name])
    return _parse_row(row) if row else None


def list_configs(store: Store) -> list[JudgeConfig]:
    """List the configurations of every suite, oldest first."""
    sql = f"select {_COLUMNS} from judge_configs order by created_at, grader"
    return [_parse_row(row) for row in store.iter_rows(sql)]


def has_judge_grades(store: Store, run_id: int) -> bool:
    sql = """
        select 1 from latest_grades g where kind = 'model' and grade is not null and exists (
            select 1 from reply_versions v cross join run_replies r on r.version_id = v.id
            where v.reply_hash = g.reply_hash and +r.run_id = ?
        ) limit 1"""
    return store.fetch_row(sql, [run_id]) is not None


def copy_configs(store: Store, *, source: Store, with_example_text: bool = True) -> None:
    """Copy from `source` the configuration of each judge that has grades in `store`."""
    has_grades = "select 1 from main.latest_grades where grader = ? and kind = 'model'"
    for config in list_configs(source):
        if store.fetch_row(has_grades, [config.grader.name]):
            save_config(store, config if with_example_text else _remove_example_text(config))


def _remove_example_text(config: JudgeConfig) -> JudgeConfig:
    """Keep only the examples' ids, which measuring the judge needs."""
    examples = [
        replace(example, task_text="", reply_text="", note="") for example in config.examples
    ]
    return replace(config, examples=tuple(examples))


def _parse_row(row: Sequence[Any]) -> JudgeConfig:
    name, suite, model, instructions, example_count, examples, created_at = row
    try:
        return JudgeConfig(
            grader=Grader(name, GraderKind.JUDGE),
            model=Model(**json.loads(model)),
            suite=suite,
            instructions=instructions,
            example_count=example_count,
            examples=tuple(JudgeExample(**fields) for fields in json.loads(examples)),
            created_at=created_at,
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"the stored configuration of {name} is invalid: {error}") from error
