"""Load the comparison of two runs: the verdicts, the suite's changes and the changed cases."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from tui_eval.analysis.comparison.cases import CaseComparison
from tui_eval.analysis.comparison.pairing import Pairing, has_no_prompts, pair_cases
from tui_eval.analysis.comparison.verdicts import (
    CasePair,
    ModelVerdict,
    compute_model_verdicts,
    pair_models,
)
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.case import Case, CaseSummary
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Run
from tui_eval.domain.text import format_count, join_truncated
from tui_eval.grading.blinding import Blinding
from tui_eval.grading.queues.comparison import PairToGrade, list_pairs_to_grade
from tui_eval.reports.comparison import suite_changes
from tui_eval.reports.comparison.changed_cases import (
    TextKeyLookup,
    build_changed_cases_section,
    list_changed_cases,
    select_examples,
)
from tui_eval.reports.comparison.suite_changes import SuiteChange
from tui_eval.reports.decision.headline import format_run_name
from tui_eval.reports.load import load_results
from tui_eval.reports.sections import Section
from tui_eval.storage import replies
from tui_eval.storage.database import Store

_MAX_CHANGES = 40


@dataclass(frozen=True, kw_only=True)
class RunComparison:
    old: Run
    new: Run
    verdicts: list[ModelVerdict]
    # Sentences about what the verdicts omit.
    notices: list[str]
    changes: list[SuiteChange]
    # The number of changes beyond `_MAX_CHANGES`.
    omitted_change_count: int
    changed_cases: list[CaseComparison]
    get_text_key: TextKeyLookup
    section: Section
    # The paired cases of the new run, by id.
    cases: Mapping[str, Case]
    to_grade: list[PairToGrade]
    has_hidden_cases: bool

    @property
    def title(self) -> str:
        return f"{format_run_name(self.old, prefix='Run')} → {format_run_name(self.new)}"


def load_comparison(
    store: Store,
    *,
    old: Run,
    new: Run,
    blinding: Blinding | None = None,
) -> RunComparison:
    with store.begin_snapshot():
        before = load_results(store, old)
        after = load_results(store, new)
        pairing = pair_cases(old=before.cases, new=after.cases)
        get_text_key = _build_text_key_lookup(store, old=old, new=new, pairing=pairing)
        diff = suite_changes.load_suite_diff(store, pairing, old=old, new=new)
        diff = replace(diff, cases=list(diff.cases))

    new_cases = {case.new.id: case.new for case in diff.cases}
    changes = suite_changes.list_all_changes(diff)
    shown_changes = changes[:_MAX_CHANGES]
    for change in shown_changes:
        # Fill the cached property here, since this may be a background thread.
        _ = change.lines

    regraded = {case.old.id for case in diff.cases if _is_only_rubric_changed(case.old, case.new)}
    pairs = _list_case_pairs(before, after, pairing=pairing, regraded=regraded)
    rows = {pair.old.id: pair.old for pair in pairs}
    before = replace(before, cases=[rows.get(case.id, case) for case in before.cases])

    to_grade = []
    if blinding:
        to_grade = list_pairs_to_grade(before, after, cases=pairs, grader=blinding.grader)
        pairs = _mark_hidden_pairs(
            pairs, blinding.find_hidden_cases(before), blinding.find_hidden_cases(after)
        )
    verdicts = compute_model_verdicts(before, after, cases=pairs)
    changed_cases = list_changed_cases(verdicts, get_text_key)
    return RunComparison(
        old=old,
        new=new,
        verdicts=verdicts,
        notices=[
            *_iter_notices(old, new, pairing=pairing, regraded=len(regraded)),
            *_describe_truncation(before, blinding),
            *_describe_truncation(after, blinding),
        ],
        changes=shown_changes,
        omitted_change_count=len(changes) - len(shown_changes),
        changed_cases=changed_cases,
        get_text_key=get_text_key,
        section=build_changed_cases_section(changed_cases, new_cases),
        cases=new_cases,
        to_grade=to_grade,
        has_hidden_cases=any(pair.is_hidden for pair in pairs),
    )


def _is_only_rubric_changed(old: Case, new: Case) -> bool:
    """Return whether only the rubric differs, so that both replies can be graded by the new one."""
    if not old.rubric or not new.rubric or old.rubric == new.rubric:
        return False
    with_new_rubric = replace(old, rubric=new.rubric, known_checks_id="")
    return old.input_id == new.input_id and with_new_rubric.checks_id == new.checks_id


def _list_case_pairs(
    before: RunResults,
    after: RunResults,
    *,
    pairing: Pairing,
    regraded: set[str],
) -> list[CasePair]:
    has_prompts = not has_no_prompts(before) and not has_no_prompts(after)
    has_new_scale = before.run.settings.scale != after.run.settings.scale
    pairs = []
    for stored, new in pairing.pairs:
        old = stored
        if stored.id in regraded:
            old = replace(stored, rubric=new.rubric, checks_id=new.checks_id)
        has_input_changed = has_prompts and old.input_id != new.input_id
        graded_differently = has_new_scale and bool(new.rubric)
        edited = has_input_changed or graded_differently or old.checks_id != new.checks_id
        unanswered = _is_unanswered(before, old) or _is_unanswered(after, new)
        pairs.append(CasePair(old=old, new=new, is_edited=edited, is_unanswered=unanswered))
    return pairs


def _mark_hidden_pairs(
    pairs: list[CasePair], old_ids: set[str], new_ids: set[str]
) -> list[CasePair]:
    """Set `hidden` on `pairs`. Removing those cases would make their replies look missing."""
    return [
        pair._replace(is_hidden=pair.old.id in old_ids or pair.new.id in new_ids) for pair in pairs
    ]


def _is_unanswered(run_results: RunResults, case: CaseSummary) -> bool:
    return all(result.lost for result in run_results.results_by_case[case.id])


def _build_text_key_lookup(store: Store, *, old: Run, new: Run, pairing: Pairing) -> TextKeyLookup:
    """Return a `TextKeyLookup`.

    A reply hash includes its context, so a new context needs the text.
    """
    if all(first.context_id == second.context_id for first, second in pairing.pairs):
        return str
    texts = {}
    for run in (old, new):
        for reply in replies.iter_replies(store, run.id):
            has_answer = reply.completion.error is None
            texts[reply.reply_hash] = hash((reply.transcript.display_text, has_answer))
    return texts.__getitem__


def _describe_truncation(run_results: RunResults, blinding: Blinding | None) -> Iterator[str]:
    if blinding:
        run_results = blinding.get_visible_part(run_results)
    count = sum(
        result.truncated for results in run_results.results_by_case.values() for result in results
    )
    if count:
        replies = format_count(count, "reply", "replies")
        run_id = run_results.run.id
        yield f"The token cap truncated {replies} of run {run_id}, which may lower its scores."


def _iter_notices(old: Run, new: Run, *, pairing: Pairing, regraded: int) -> Iterator[str]:
    if regraded:
        cases = format_count(regraded, "case")
        yield f"The rubric of {cases} changed, so both runs are scored by that of run {new.id}."
    if old.settings.repeats != new.settings.repeats:
        repeats = min(old.settings.repeats, new.settings.repeats)
        first = "repeat" if repeats == 1 else format_count(repeats, "repeat")
        yield f"Only the first {first} of each case can be compared, since one run has no more."
    models = pair_models(old, new)
    yield from _describe_unpaired(old, pairing.removed, [pair.old for pair in models])
    yield from _describe_unpaired(new, pairing.added, [pair.new for pair in models])


def _describe_unpaired(
    run: Run, cases: list[CaseSummary], paired_models: list[str]
) -> Iterator[str]:
    models = [name for name in run.model_names if name not in paired_models]
    for noun, names in (("model", models), ("case", [case.id for case in cases])):
        if names:
            count = format_count(len(names), noun)
            yield f"Not compared: {count} that only run {run.id} has ({join_truncated(names)})."


def iter_changed_replies(
    store: Store, comparison: RunComparison
) -> Iterator[tuple[CaseComparison, Reply, Reply]]:
    """Yield each changed case with its old reply and its new one, loading one case at a time."""
    for case in comparison.changed_cases:
        before, after = select_examples(case, comparison.get_text_key)
        old_reply = replies.load_reply(store, comparison.old.id, before)
        new_reply = replies.load_reply(store, comparison.new.id, after)
        yield case, old_reply, new_reply
