"""Find or create a judge's configuration, and select its examples from people's grades."""

import time
from collections import defaultdict
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from tui_eval.analysis.grades import get_grades_by_person
from tui_eval.domain.grade import Grader
from tui_eval.domain.judge import JudgeConfig, JudgeExample, is_held_out
from tui_eval.domain.reply import ReplyResult, Status
from tui_eval.domain.suite import Model, Run
from tui_eval.domain.text import compute_hash
from tui_eval.runner.judge_prompt import build_judge_grader, build_question, build_task_text
from tui_eval.storage import grades, judges, replies, runs, stored_cases
from tui_eval.storage.database import Store


class _Candidate(NamedTuple):
    run_id: int
    result: ReplyResult
    grade: int
    note: str


def resolve_config(
    store: Store, run: Run, model: Model, *, instructions: str, example_count: int
) -> JudgeConfig:
    """Return the configuration, with the examples that it had when it was first used.

    If no grade can be an example yet, it is the configuration without examples.
    """
    instructions = instructions.strip()
    examples: tuple[JudgeExample, ...] = ()
    if example_count:
        stored_examples = (
            config.examples
            for config in judges.list_configs(store)
            if config.suite == run.suite
            and config.examples
            and config.grader
            == build_judge_grader(model, instructions, example_count, config.examples)
        )
        examples = next(stored_examples, ()) or _select_examples(store, run, example_count)
    return JudgeConfig(
        grader=build_judge_grader(model, instructions, example_count, examples),
        model=model,
        suite=run.suite,
        instructions=instructions,
        example_count=example_count if examples else 0,
        examples=examples,
        created_at=time.time(),
    )


def _select_examples(store: Store, run: Run, example_count: int) -> tuple[JudgeExample, ...]:
    """Select up to `example_count` per rubric item, taking the grades 0, 1 and 2 in turn."""
    examples: list[JudgeExample] = []
    for item, candidates in sorted(_collect_suite_candidates(store, run).items()):
        # Those with a note come first. The hash spreads the rest over the cases and models.
        candidates.sort(key=lambda entry: (not entry.note, compute_hash(entry.result.reply_hash)))
        by_grade = [[entry for entry in candidates if entry.grade == grade] for grade in (0, 2, 1)]
        interleaved = filter(None, chain.from_iterable(zip_longest(*by_grade)))
        loaded = (_load_example(store, run, entry, item=item) for entry in interleaved)
        examples += islice(filter(None, loaded), example_count)
    return tuple(examples)


def _collect_suite_candidates(store: Store, run: Run) -> dict[str, list[_Candidate]]:
    """Use every run of the suite, since a nightly run has no grades of its own."""
    cases = stored_cases.load_case_rows(store, run.id)
    by_item: dict[str, dict[str, _Candidate]] = {
        item.text: {} for case in cases for item in case.rubric
    }
    for run_id in runs.list_run_ids(store, suite=run.suite):
        if runs.get_run(store, run_id).settings.scale != run.settings.scale:
            continue
        for item, candidates in _list_candidates_by_item(store, run_id).items():
            if item in by_item:
                by_item[item].update((entry.result.reply_hash, entry) for entry in candidates)
    return {item: list(by_hash.values()) for item, by_hash in by_item.items()}


def _list_candidates_by_item(store: Store, run_id: int) -> dict[str, list[_Candidate]]:
    """List the distinct replies outside the held-out cases on whose grade people agree."""
    original = grades.load_grades_by_grader(store, run_id)
    people = get_grades_by_person(original)
    if not people:
        return {}
    notes = defaultdict(list)
    for note in grades.load_notes(store, run_id):
        notes[note.reply_hash].append(note)
    cases = {case.id: case for case in stored_cases.load_case_rows(store, run_id)}
    results = {
        result.reply_hash: result
        for result in replies.iter_results(store, run_id)
        if result.status != Status.ERROR and not is_held_out(cases[result.case].context_id)
    }
    candidates = defaultdict(list)
    for reply_hash, result in results.items():
        for item in cases[result.case].rubric:
            given = {person.get(item.text, {}).get(reply_hash) for person in people.values()}
            distinct_grades = [grade for grade in given if grade is not None]
            if len(distinct_grades) != 1:
                continue
            [grade] = distinct_grades
            # The note of a person who was overruled argues for another grade.
            texts = [
                note.note
                for note in notes[reply_hash]
                if original.get(Grader(note.grader), {}).get(item.text, {}).get(reply_hash, grade)
                == grade
            ]
            candidates[item.text].append(_Candidate(run_id, result, grade, "\n".join(texts)))
    return candidates


def _load_example(store: Store, run: Run, entry: _Candidate, *, item: str) -> JudgeExample | None:
    """Load `entry`. Return None if its case has attachments, which an example cannot show."""
    case, _ = stored_cases.load_placed_case(store, entry.run_id, entry.result.case)
    if case.attachments:
        return None
    question = build_question(case, replies.load_reply(store, entry.run_id, entry.result), item)
    return JudgeExample(
        context_id=case.compute_context_id(run.settings.scale),
        input_id=case.input_id,
        item=item,
        task_text=build_task_text(case),
        reply_text=question.reply_text,
        is_truncated=question.is_truncated,
        grade=entry.grade,
        note=entry.note,
    )
