"""Edit the rubric of an imported run, which has no suite file, by storing a new run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tui_eval.analysis.case_order import assign_placements
from tui_eval.domain.case import Case, CasePlacement, CaseSummary, RubricItem
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.suite import Run
from tui_eval.domain.text import compute_hash
from tui_eval.services.edited_run import RevisedRun
from tui_eval.storage import edits, runs, stored_cases
from tui_eval.storage.database import Store


class CaseRubric(NamedTuple):
    items: tuple[RubricItem, ...]
    checks_id: str


RubricsByCase = Mapping[str, CaseRubric]


def plan_rubric_edit(
    store: Store, run: Run, *, old_text: str, new_text: str
) -> tuple[RubricsByCase, RubricsByCase]:
    """Return the rubrics of the cases that change, before and after.

    An empty `old_text` adds an item to every case, and an empty `new_text` removes one.
    """
    before = {}
    after = {}
    for case in stored_cases.load_case_rows(store, run.id):
        items = _edit_items(case, old_text=old_text, new_text=new_text)
        if items != case.rubric:
            before[case.id] = CaseRubric(case.rubric, case.checks_id)
            after[case.id] = CaseRubric(items, _compute_checks_id(case, items))
    if not after:
        raise ActionRejectedError("The rubric already has this item, so there is no new run.")
    return before, after


def _edit_items(case: CaseSummary, *, old_text: str, new_text: str) -> tuple[RubricItem, ...]:
    texts = [item.text for item in case.rubric]
    if not old_text:
        return case.rubric if new_text in texts else (*case.rubric, RubricItem(new_text))
    if old_text not in texts or old_text == new_text:
        return case.rubric
    if new_text in texts:
        raise ActionRejectedError(f"'{case.id}' already has the item '{new_text}'.")
    if new_text:
        return tuple(
            item._replace(text=new_text) if item.text == old_text else item for item in case.rubric
        )
    if len(texts) == 1:
        raise ActionRejectedError(f"This is the only item of '{case.id}'. Add another one first.")
    return tuple(item for item in case.rubric if item.text != old_text)


def _compute_checks_id(case: CaseSummary, items: tuple[RubricItem, ...]) -> str:
    """An imported id may cover checks that are not stored, so the new id is derived from it."""
    if case.checks_id == Case(id="", messages=[], rubric=case.rubric).checks_id:
        return Case(id="", messages=[], rubric=items).checks_id
    return compute_hash(case.checks_id, items)


def store_rubrics(
    store: Store, earlier: Run, rubrics: RubricsByCase, *, is_undo: bool
) -> RevisedRun:
    """Store a run that has `rubrics`, and shares the replies of `earlier`."""
    suite = runs.build_stored_suite(store, earlier)
    cases = tuple(
        replace(case, rubric=rubrics[case.id].items, known_checks_id=rubrics[case.id].checks_id)
        if case.id in rubrics
        else case
        for case in suite.cases
    )
    suite = replace(suite, cases=cases, path=earlier.path)

    rows = stored_cases.load_case_rows(store, earlier.id)
    placements = {row.id: CasePlacement(row.rank, list(row.pane_order)) for row in rows}
    # A case without a rubric had its models named, so its first item needs a new pane order.
    reordered = [row.id for row in rows if row.id in rubrics and not row.rubric]
    shuffled = assign_placements(
        reordered, dict.fromkeys(reordered, True), len(earlier.models), earlier.seed + earlier.id
    )
    for case_id, placement in shuffled.items():
        placements[case_id] = CasePlacement(placements[case_id].rank, placement.pane_order)

    matches = runs.match_cases(store, earlier.id, suite, case_ids=placements)
    with store.begin_write():
        run = runs.create_run(
            store,
            suite,
            source=earlier.source,
            options=earlier.options,
            seed=earlier.seed,
            placements=placements,
            matches=matches,
        )
        planned = [(model, earlier.planned_by_model[model.name]) for model in earlier.models]
        runs.save_models(store, run.id, planned)
        runs.save_edited_from(store, run.id, earlier_id=earlier.id)
        edits.share_replies(store, old_id=earlier.id, new_id=run.id, excluded_cases=[])
    return RevisedRun(
        run=runs.get_run(store, run.id),
        earlier=earlier,
        execution=None,
        pending_cases=set(),
        reordered_cases=set(reordered),
        moved_cases={},
        # Other edits keep the earlier run, in which `y` finds the old wording of an item.
        replaces=is_undo and edits.was_made_without_calls(store, earlier),
    )
