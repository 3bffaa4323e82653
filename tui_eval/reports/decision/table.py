"""The decision table's values, which every screen and export reads."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tui_eval.analysis.agreement import Agreement, compute_agreements
from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.classification import (
    Classification,
    PredictionsByReply,
    compute_classifications,
)
from tui_eval.analysis.comparison.case_scores import find_judges
from tui_eval.analysis.corrected_estimate import (
    CorrectedEstimates,
    compute_corrected_estimates,
    find_covering_judge,
)
from tui_eval.analysis.decision.advice import GroupAdvice, build_group_advice
from tui_eval.analysis.decision.failed_cases import FailedCases
from tui_eval.analysis.decision.paired_comparison import PairedComparison, compare_paired_scores
from tui_eval.analysis.decision.pick import Decision, compute_decision
from tui_eval.analysis.decision.savings import COST, LATENCY, Saving, SavingFinder
from tui_eval.analysis.decision.variant_means import VariantMeans
from tui_eval.analysis.decision.weaknesses import (
    ItemGrades,
    Weakness,
    compute_grades_by_item,
    find_weakest_group,
    find_weakest_item,
)
from tui_eval.analysis.disputes import Dispute, ItemReplyKey, find_disputes
from tui_eval.analysis.grades import compute_reply_grade
from tui_eval.analysis.observations import group_by_model
from tui_eval.analysis.random_sample import find_random_sample
from tui_eval.analysis.reliability import compute_pass_hat_k
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.slices import CasesByValue, ReversalTests, SliceIndex, find_reversals
from tui_eval.analysis.summary import ModelSummary, ScoreEstimate, estimate_score
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import Grader, GraderKind, Note
from tui_eval.domain.reply import Prediction, ReplyResult
from tui_eval.domain.suite import Run
from tui_eval.grading.blinding import Blinding
from tui_eval.reports.number_formatting import count_distinguishing_digits


@dataclass(frozen=True, kw_only=True)
class DecisionTable:
    """The statistics of one run. Each is computed on first access."""

    run_results: RunResults
    notes: list[Note]
    # The number of grades that were given in other runs.
    other_run_grade_count: int = 0
    # The items whose grades have changed since their ruling.
    regraded_since_ruling: Collection[ItemReplyKey] = ()
    # The run's judges, oldest first, each with the `context_id`s of its examples.
    judges: Mapping[Grader, Collection[str]] = field(default_factory=dict)
    # The replies that people graded in the run's order, and in a file. Loaded only with a judge.
    ordered_hashes: Collection[str] = ()
    imported_hashes: Collection[str] = ()
    predictions: PredictionsByReply = field(default_factory=dict)
    slices: SliceIndex = field(default_factory=SliceIndex)
    # The metadata fields by which a report breaks the scores down.
    slice_fields: Sequence[str] = ()
    # The unfiltered table, which exports show. Set only if cases are hidden from the grader.
    full_table: "DecisionTable | None" = None

    @property
    def run(self) -> Run:
        return self.run_results.run

    def filter_visible(self, blinding: Blinding) -> "DecisionTable":
        """Return the table without the cases that `blinding` hides, and without their notes."""
        visible = blinding.get_visible_part(self.run_results)
        if visible is self.run_results:
            return self
        replies_by_hash = _find_replies_with_notes(visible, self.notes)
        notes = [note for note in self.notes if replies_by_hash[note.reply_hash]]
        return replace(self, run_results=visible, notes=notes, full_table=self)

    # Scores and the decision

    @cached_property
    def summaries_by_model(self) -> dict[str, ModelSummary]:
        """Each model's summary over all cases."""
        return self.build_summaries(self.run_results.cases, self.run_results.hidden_cases)

    def build_group_summaries(self, group: str) -> dict[str, ModelSummary]:
        """Return each model's summary of one group."""
        hidden_cases = self.run_results.hidden_cases_by_report_row.get(group, ())
        return self.build_summaries(self.run_results.cases_by_report_row[group], hidden_cases)

    @cached_property
    def score_digits(self) -> int:
        """The number of decimals that tells the two highest scores apart."""
        summaries = self.summaries_by_model.values()
        scores = sorted(summary.score.value for summary in summaries if summary.score)
        return count_distinguishing_digits(*scores[-2:]) if len(scores) > 1 else 2

    def build_summaries(
        self, cases: Sequence[CaseSummary], hidden_cases: Sequence[CaseSummary] | None
    ) -> dict[str, ModelSummary]:
        """Return each model's summary of `cases`, from which blinding removed `hidden_cases`."""
        return {
            model: ModelSummary(
                self.run_results, cases=cases, model=model, hidden_cases=hidden_cases
            )
            for model in self.run.model_names
        }

    @cached_property
    def decision(self) -> Decision:
        return compute_decision(
            self.run_results, self.summaries_by_model, confirm_settled=self._confirm_settled
        )

    def _confirm_settled(self, picks: Sequence[str]) -> bool:
        """Return whether the unfiltered table is also settled, with the same `picks`."""
        if self.full_table is None:
            return True
        return set(picks) == set(self.full_table.decision.early_stopping_state.picks)

    @cached_property
    def comparisons_with_pick(self) -> dict[str, PairedComparison]:
        """Each other model's record against the pick, if they have a scored case in common."""
        pick = self.decision.pick
        if pick is None:
            return {}
        run_results = self.run_results
        pick_scores = run_results.average_duplicate_scores(run_results.comparable_scores[pick])
        by_model = {}
        for model, scores in run_results.comparable_scores.items():
            if model == pick:
                continue
            model_scores = run_results.average_duplicate_scores(scores)
            comparison = compare_paired_scores(model_scores, rival_scores=pick_scores)
            if comparison:
                by_model[model] = comparison
        return by_model

    def compute_p_value(self, rival: str) -> float | None:
        """Return the sign test's p-value for `rival` against the pick.

        Return None if any score is unknown, since the remaining cases would be a biased sample.
        """
        decision = self.decision
        if decision.pick is None or not decision.is_complete:
            return None
        scores = decision.scores
        if scores[rival].is_exact and scores[decision.pick].is_exact:
            return self.comparisons_with_pick[rival].p_value
        return None

    @cached_property
    def ranking(self) -> list[str]:
        """The models, sorted by: is a pick, meets the suite's rules, lower bound of the score."""
        decision = self.decision
        scores_by_model = group_by_model(decision.observations, models=self.run.model_names)

        def get_sort_key(model: str) -> tuple[bool, bool, float, int]:
            total = self.summaries_by_model[model]
            score_lower_bound = math.fsum([score.bounds.low for score in scores_by_model[model]])
            return (
                model in decision.picks,
                model not in decision.unmet_rules_by_model,
                round(score_lower_bound, 9),
                -(total.lost_count + total.missing_imported_case_count),
            )

        return sorted(self.summaries_by_model, key=get_sort_key, reverse=True)

    def build_advice(self, summaries: Iterable[ModelSummary]) -> GroupAdvice | None:
        """Build the advice for a group from each model's summary of it."""
        excluded = self.decision.rule_violating_models
        return build_group_advice(
            [summary for summary in summaries if summary.model not in excluded],
            pick=self.decision.pick,
            margin=self.run.settings.margin,
        )

    @cached_property
    def pass_hat_k(self) -> dict[str, list[ScoreBounds]]:
        return compute_pass_hat_k(self.run_results)

    @cached_property
    def variant_means(self) -> VariantMeans:
        return VariantMeans(self.run_results)

    # Classification

    @cached_property
    def classifications(self) -> list[Classification]:
        return compute_classifications(self.run_results, self.predictions)

    def get_predictions(self, result: ReplyResult) -> Sequence[Prediction]:
        return self.predictions.get((result.case, result.model, result.repeat), ())

    # Slices

    def group_cases_by_field(self, name: str) -> tuple[CasesByValue, CasesByValue]:
        """Return the visible cases and the hidden cases, by their value in the field `name`."""
        visible: CasesByValue = {}
        hidden: CasesByValue = {}
        for value, cases in self.slices.group_cases(name).items():
            for case in cases:
                groups = visible if case.id in self.run_results.results_by_case else hidden
                groups.setdefault(value, []).append(case)
        return visible, hidden

    @cached_property
    def reversal_tests(self) -> ReversalTests:
        return find_reversals(self.run_results, self.slices, self.decision)

    # Cost and speed

    @cached_property
    def _saving_finder(self) -> SavingFinder | None:
        decision = self.decision
        if not decision.picks:
            return None
        return SavingFinder(
            run=self.run,
            observations=decision.observations,
            totals=self.summaries_by_model,
            picks=decision.picks,
            excluded=decision.rule_violating_models,
            unverified=decision.unmet_rules_by_model,
        )

    @cached_property
    def cheapest(self) -> Saving | None:
        return self._saving_finder.find_saving(COST) if self._saving_finder else None

    @cached_property
    def fastest(self) -> Saving | None:
        return self._saving_finder.find_saving(LATENCY) if self._saving_finder else None

    # Weak spots

    @cached_property
    def item_grades(self) -> ItemGrades:
        return compute_grades_by_item(self.run_results)

    @cached_property
    def weakest_items(self) -> dict[str, Weakness | None]:
        return {
            model: find_weakest_item(self.item_grades, model) for model in self.summaries_by_model
        }

    @cached_property
    def weakest_groups(self) -> dict[str, Weakness | None]:
        return {
            model: find_weakest_group(self.run_results, model) for model in self.summaries_by_model
        }

    @cached_property
    def case_failures(self) -> FailedCases:
        return FailedCases(self.run_results)

    # Completeness

    @property
    def graded_count(self) -> int:
        return sum(total.graded_count for total in self.summaries_by_model.values())

    @property
    def gradable_count(self) -> int:
        return sum(total.gradable_count for total in self.summaries_by_model.values())

    @property
    def ungraded_count(self) -> int:
        """The number of replies that need a grade before they can be compared."""
        return sum(total.ungraded_count for total in self.summaries_by_model.values())

    @property
    def missing_call_count(self) -> int:
        """The number of planned calls that have not been made."""
        planned = sum(self.run.planned_by_model.values())
        visible = sum(len(total.results) for total in self.summaries_by_model.values())
        return planned - visible - self.run_results.hidden_reply_count

    # Judges and other graders

    @cached_property
    def judge_scores(self) -> dict[str, dict[str, ScoreEstimate | None]]:
        """For each judge, each model's overall score computed from that judge's grades."""
        run_results = self.run_results
        by_judge = {}
        for grader, grader_grades in run_results.grades_by_grader.items():
            if grader.kind != GraderKind.JUDGE:
                continue
            by_judge[grader.name] = {
                model: estimate_score(run_results.average_duplicate_scores(scores).values())
                for model, scores in run_results.compute_scores_from(grader_grades).items()
            }
        return by_judge

    @cached_property
    def covering_judge(self) -> Grader | None:
        """The newest judge that has graded nearly every reply."""
        return find_covering_judge(self.run_results, list(self.judges)) if self.judges else None

    @cached_property
    def estimates(self) -> CorrectedEstimates | None:
        """None while a case is hidden, since they depend on which model wrote its replies."""
        run_results = self.run_results
        if run_results.hidden_cases or not run_results.human_grades or not self.covering_judge:
            return None
        sample = find_random_sample(
            run_results, ordered_hashes=self.ordered_hashes, imported_hashes=self.imported_hashes
        )
        return compute_corrected_estimates(
            run_results,
            judge=self.covering_judge,
            sample=sample,
            example_context_ids=self.judges[self.covering_judge],
        )

    def get_grader_name(self, grader: Grader) -> str:
        """Return the display name.

        It includes a judge's configuration only if the run has several.
        """
        if grader.kind != GraderKind.JUDGE:
            return grader.name
        model = grader.base_name
        return model if len(find_judges([self.run_results], model)) == 1 else grader.name

    def count_graded_by(self, judge: str) -> int:
        """Count the replies for which `judge` has graded every rubric item."""
        grades = self.run_results.grades_by_grader[Grader(judge, GraderKind.JUDGE)]
        return sum(
            compute_reply_grade(case.rubric, result.reply_hash, grades) is not None
            for case, result in self.run_results.iter_gradable()
        )

    @cached_property
    def agreements(self) -> list[Agreement]:
        return compute_agreements(self.run_results)

    @cached_property
    def disputes(self) -> list[Dispute]:
        return find_disputes(self.run_results, regraded=self.regraded_since_ruling)

    # Notes

    @cached_property
    def replies_with_notes(self) -> dict[str, list[ReplyResult]]:
        """The replies that have a note, by reply hash."""
        return _find_replies_with_notes(self.run_results, self.notes)

    def find_tagged_hashes(self, tag: str) -> set[str]:
        """Return the hashes of the replies that have a note with `tag`."""
        return {note.reply_hash for note in self.notes if tag in note.tags}

    @cached_property
    def tags(self) -> dict[str, Counter[str]]:
        """For each tag in the notes, the number of tagged replies per model."""
        tagged = {(tag, note.reply_hash) for note in self.notes for tag in note.tags}
        counts: dict[str, Counter[str]] = {}
        for tag, reply_hash in sorted(tagged):
            model_counts = counts.setdefault(tag, Counter())
            model_counts.update(result.model for result in self.replies_with_notes[reply_hash])
        return counts


def _find_replies_with_notes(
    run_results: RunResults,
    notes: Sequence[Note],
) -> dict[str, list[ReplyResult]]:
    by_hash: dict[str, list[ReplyResult]] = {note.reply_hash: [] for note in notes}
    if not notes:
        return by_hash
    for results in run_results.results_by_case.values():
        for result in results:
            if result.reply_hash in by_hash:
                by_hash[result.reply_hash].append(result)
    return by_hash
