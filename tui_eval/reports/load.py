"""Load a run's results and its decision table from the store."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.slices import SliceIndex
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.grade import Grader, GraderKind, GradesByGrader
from tui_eval.domain.reply import ReplyResult
from tui_eval.domain.suite import Run
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.storage import grades, judges, replies, rulings, stored_cases
from tui_eval.storage.database import Store


def load_table(
    store: Store,
    run: Run,
    previous_table: DecisionTable | None = None,
    *,
    slice_fields: Sequence[str] = (),
) -> DecisionTable:
    """Load the decision table of `run`.

    If `previous_table` has the same replies, pass it to load only the grades that have changed.
    """
    if previous_table:
        run_results = _refresh_grades(store, previous_table.run_results)
        predictions = previous_table.predictions
        slices = previous_table.slices
    else:
        with store.use_bulk_cache(), store.begin_snapshot():
            run_results = load_results(store, run)
            predictions = replies.load_predictions(store, run.id)
            slices = SliceIndex(run_results.cases, stored_cases.iter_metadata(store, run.id))
    for name in slice_fields:
        if name not in slices.fields:
            suggestion = format_suggestion(name, slices.fields)
            raise InputError(f"run {run.id} has no metadata field '{name}'. {suggestion}")
    with store.use_bulk_cache():
        examples_by_judge = _load_judges(store, run_results)
        ordered_hashes, imported_hashes = (
            grades.load_unchosen_hashes(store, run.id) if examples_by_judge else ((), ())
        )
        return DecisionTable(
            run_results=run_results,
            notes=grades.load_notes(store, run.id),
            other_run_grade_count=grades.count_grades_from_other_runs(store, run.id),
            regraded_since_ruling=rulings.load_regraded_items(store),
            judges=examples_by_judge,
            ordered_hashes=ordered_hashes,
            imported_hashes=imported_hashes,
            predictions=predictions,
            slices=slices,
            slice_fields=tuple(dict.fromkeys(slice_fields)),
        )


def _load_judges(store: Store, run_results: RunResults) -> dict[Grader, frozenset[str]]:
    """Return each judge's example cases, oldest judge first. One with no configuration is older."""
    graders = [grader for grader in run_results.grades_by_grader if grader.kind == GraderKind.JUDGE]
    configs = {grader: judges.load_config(store, grader) for grader in sorted(graders)}
    examples = {grader: frozenset[str]() for grader, config in configs.items() if config is None}
    for config in sorted(filter(None, configs.values()), key=attrgetter("created_at")):
        examples[config.grader] = config.example_context_ids
    return examples


def load_results(store: Store, run: Run) -> RunResults:
    with store.use_bulk_cache(), store.begin_snapshot():
        cases = stored_cases.load_case_rows(store, run.id)
        by_case: dict[str, list[ReplyResult]] = {case.id: [] for case in cases}
        hashes = []
        for result in replies.iter_results(store, run.id):
            by_case[result.case].append(result)
            hashes.append(result.reply_hash)
        by_grader = {}
        if any(case.rubric for case in cases):
            by_grader = grades.load_grades_by_grader(store, run.id, hashes=hashes)
        return RunResults(
            run=run,
            cases=cases,
            results_by_case=by_case,
            grades_by_grader=by_grader,
            last_grade_event_id=grades.get_last_event_id(store),
        )


def _refresh_grades(store: Store, run_results: RunResults) -> RunResults:
    with store.begin_snapshot():
        last_entry = grades.get_last_event_id(store)
        changed = grades.load_changed_since(
            store, run_results.run.id, run_results.last_grade_event_id
        )

    # Copied, since the previous table may still be on screen.
    by_grader = _copy_grades(run_results.grades_by_grader)
    for grade in changed:
        by_item = by_grader.setdefault(grade.grader, {})
        by_reply = by_item.setdefault(grade.item, {})
        if grade.grade is None:
            by_reply.pop(grade.reply_hash, None)
        else:
            by_reply[grade.reply_hash] = grade.grade

    # Drop the graders whose grades have all been retracted.
    graders = {
        grader: grader_grades
        for grader, grader_grades in by_grader.items()
        if any(grader_grades.values())
    }
    return replace(run_results, grades_by_grader=graders, last_grade_event_id=last_entry)


def _copy_grades(by_grader: GradesByGrader) -> GradesByGrader:
    copy = {}
    for grader, by_item in by_grader.items():
        copy[grader] = {item: dict(by_reply) for item, by_reply in by_item.items()}
    return copy
