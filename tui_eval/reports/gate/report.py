"""The text of the gate's report: each model's change, and the recommended next step."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.comparison.case_scores import ModelRun, count_regraded
from tui_eval.analysis.comparison.cases import CaseComparison
from tui_eval.analysis.gate.changes import SIGN_TEST_ALPHA, ScoreComparison, SignCounts
from tui_eval.analysis.gate.status import GateStatus
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import (
    SCORE_TOLERANCE,
    compute_agreement_rate,
    compute_cohens_kappa,
)
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import Grader, GraderKind
from tui_eval.domain.suite import Run
from tui_eval.domain.text import format_count, format_one_line, join_truncated
from tui_eval.reports.comparison.suite_changes import SuiteChange
from tui_eval.reports.gate.baselines import Baseline, Baselines
from tui_eval.reports.gate.findings import Finding, GateJudging
from tui_eval.reports.number_formatting import UNKNOWN_VALUE
from tui_eval.reports.sections import Section, build_section

_MAX_LISTED = 8
_COLUMNS = ["model", "result", "against", "before", "now", "change", "since the previous run"]
_ADVICE = {
    GateStatus.IMPROVED: "Check that the suite is still hard enough.",
    GateStatus.STABLE: "",
    GateStatus.DRIFT: "Rerun once, and look at the listed cases.",
    GateStatus.REGRESSION: (
        "Stop the rollout. See what failed with `tui-eval review {run}`. "
        "There, H and then c compares the run with an earlier one."
    ),
    GateStatus.SAME_RUN: "Run the suite again, and gate the new run.",
    GateStatus.NEEDS_GRADING: (
        "Grade the ungraded replies with `tui-eval grade {run}`, then run the gate again."
    ),
    GateStatus.NEEDS_RULING: (
        "Rule on the graders' disagreements, in the baseline too: `tui-eval review {run}`, then V."
    ),
    GateStatus.JUDGE_DOWN: "To make the judge's missing calls, run with `--resume --gate`.",
    GateStatus.UNRELIABLE_JUDGE: (
        "Name a better judge under `gate`, or grade the replies with `tui-eval grade {run}`."
    ),
    GateStatus.NO_BASELINE: "If this run is as it should be, {accept}.",
    GateStatus.OUTAGE: (
        "This does not show whether the model got worse. "
        "See what failed with `tui-eval review {run}`. "
        "Then run with `--resume`, or with `--reuse {run}` after fixing a check."
    ),
    GateStatus.REUSED: (
        "Reused replies say nothing about the model today. Run the suite afresh, without `--reuse`."
    ),
    GateStatus.TOO_DIFFERENT: "If the suite was meant to change, {accept}.",
    GateStatus.MODEL_GONE: "If you removed the model on purpose, {accept}.",
    GateStatus.CASES_GONE: "Run the whole suite. If you removed the cases on purpose, {accept}.",
    GateStatus.CASES_REPLACED: (
        "Check that the baseline is of this suite. "
        "Give each suite a `name` and each dataset an id column. "
        "If this run is as it should be, {accept}."
    ),
    GateStatus.CHECKS_CHANGED: (
        "See the failures with `tui-eval review {run}`. "
        "If the new checks alone explain them, {accept}."
    ),
    GateStatus.TRUNCATED_BASELINE: (
        "Run the suite with a higher max_tokens, and use that run as the baseline."
    ),
}


@dataclass(frozen=True, kw_only=True)
class GateReport:
    run_results: RunResults
    baselines: Baselines
    findings: list[Finding]
    judging: GateJudging | None = None

    @property
    def run(self) -> Run:
        return self.run_results.run

    @property
    def status(self) -> GateStatus:
        """The worst of its models' statuses."""
        statuses = [finding.status for finding in self.findings]
        return min(statuses, key=lambda status: status.rank)

    @property
    def edits(self) -> dict[str, list[SuiteChange]]:
        """The suite's changes since each baseline, by its label."""
        return {
            finding.baseline.label: finding.edits for finding in self.findings if finding.baseline
        }

    def build_summary(self) -> Section:
        rows = [_build_summary_row(finding) for finding in self.findings]
        return build_section(rows, title="", columns=_COLUMNS).drop_empty_columns()

    @property
    def notices(self) -> list[str]:
        """The notices that apply to the whole run."""
        baselines = self.baselines
        notices = []
        is_own_baseline = any(other is self.run_results for other in baselines.runs)
        if is_own_baseline and not baselines.model:
            notices.append(f"Run {self.run.id} is itself the baseline, so this shows nothing new.")
        if baselines.unchecked_models:
            models = join_truncated(baselines.unchecked_models)
            notices.append(f"Not checked, since -m left them out: {models}.")
        if self.judging:
            notices += [f"Warning: {warning}" for warning in self.judging.warnings]
        return [*notices, *self._describe_regrading(), *self._describe_repeats()]

    def _describe_regrading(self) -> Iterator[str]:
        file = self.baselines.file
        if not file:
            return
        regraded = count_regraded(self.baselines.runs[0], self.run_results)
        if regraded:
            replies = format_count(regraded, "reply", "replies")
            yield (
                f"Grades given here change the score of {replies} in {file.name}, "
                "because identical replies get one score in both runs."
            )

    def _describe_repeats(self) -> Iterator[str]:
        noise_warning = "the gate cannot tell noise from change"
        if self.run.settings.repeats == 1:
            yield f"With one repeat, {noise_warning}. Set repeats to 3 or more."
        elif any(other.run.settings.repeats == 1 for other in self.baselines.runs):
            yield f"With one repeat in the baseline, {noise_warning}."

    def build_advice(self, finding: Finding) -> str:
        return " ".join([self._format_status_advice(finding), *self._iter_judge_advice(finding)])

    def _iter_judge_advice(self, finding: Finding) -> Iterator[str]:
        judge = self.run.settings.gate.judge
        if not judge or finding.status != GateStatus.NEEDS_GRADING:
            return
        run_ids = [self.run.id]
        if finding.baseline and not self.baselines.file:
            run_ids.insert(0, finding.baseline.model_run.run.id)
        model = shlex.quote(Grader(judge, GraderKind.JUDGE).base_name)
        commands = [f"`tui-eval judge {run_id} -m {model}`" for run_id in dict.fromkeys(run_ids)]
        yield f"Or have one configuration of the judge grade both sides: {', '.join(commands)}."

    def _format_status_advice(self, finding: Finding) -> str:
        status = finding.status
        comparison = finding.change.comparison
        needs_grading = status == GateStatus.NEEDS_GRADING
        if needs_grading and finding.baseline and comparison and comparison.ungraded_before:
            return self._format_grading_advice(finding.baseline, comparison)

        if status == GateStatus.OUTAGE and finding.baseline and not self.baselines.model:
            return self._format_outage_advice(finding.model, finding.baseline)

        lacks_cases = status in (GateStatus.TOO_DIFFERENT, GateStatus.CASES_GONE)
        if lacks_cases and self.baselines.model:
            return "Give both models all of the cases."
        if lacks_cases and self.run.options.cases:
            return "Run the whole suite, without `--case`."
        return _ADVICE[status].format(run=self.run.id, accept=self._format_accept_advice())

    def _format_outage_advice(self, model: str, baseline: Baseline) -> str:
        run_advice = _ADVICE[GateStatus.OUTAGE].format(run=self.run.id)
        if baseline.model_run.is_complete:
            return run_advice
        baseline_advice = "The baseline has lost or missing replies. Compare with a complete run."
        if ModelRun(self.run_results, model).is_complete:
            return (
                f"{baseline_advice} If this run is as it should be, {self._format_accept_advice()}."
            )
        return f"{run_advice} {baseline_advice}"

    def _format_quoted_file(self) -> str:
        path = str(self.baselines.file)
        return shlex.quote(format_one_line(path))

    def _format_accept_advice(self) -> str:
        run_id = self.run.id
        if self.baselines.file:
            command = f"tui-eval export {run_id} --replies -o {self._format_quoted_file()}"
            return f"make this run the baseline of later ones: `{command}`"
        if self.baselines.run_id:
            return f"compare later runs with this one: `--baseline {run_id}`"
        return f"accept this run: `tui-eval gate {run_id} --accept`"

    def _format_grading_advice(self, baseline: Baseline, comparison: ScoreComparison) -> str:
        if self.baselines.file:
            file = self._format_quoted_file()
            commands = [
                f"`tui-eval import {file} --db baseline.db`",
                "`tui-eval grade --db baseline.db`",
                f"`tui-eval export --replies -o {file} --db baseline.db`",
            ]
            last_step = f"run `tui-eval gate {self.run.id} --baseline {file}`"
        else:
            commands = [f"`tui-eval grade {baseline.model_run.run.id}`"]
            last_step = "run the gate again"

        grade_command = f"`tui-eval grade {self.run.id}`"
        if comparison.ungraded_after and grade_command not in commands:
            commands.append(grade_command)
        steps = ", ".join(commands)
        return f"The baseline has ungraded replies. Grade them with {steps}, then {last_step}."


def _build_summary_row(finding: Finding) -> list[str]:
    baseline_label = finding.baseline.label if finding.baseline else UNKNOWN_VALUE
    scores = [UNKNOWN_VALUE] * 3
    if comparison := finding.change.comparison:
        before = _format_bounds(comparison.before)
        scores = [before, _format_bounds(comparison.after), _format_change(comparison.change)]
    since_previous = UNKNOWN_VALUE
    if previous := finding.since_previous:
        since_previous = f"{_format_change(previous.change)} (run {previous.run_id})"
    return [finding.model, finding.status, baseline_label, *scores, since_previous]


def _format_change(change: ScoreBounds) -> str:
    # Use a third decimal if two could round the value across a threshold.
    two_digits_suffice = _is_whole_percent(change.low) and _is_whole_percent(change.high)
    return _format_bounds(change, number_format="+.2f" if two_digits_suffice else "+.3f")


def _is_whole_percent(value: float) -> bool:
    percent = value * 100
    return abs(percent - round(percent)) < 1e-6


def _format_bounds(bounds: ScoreBounds, *, number_format: str = ".2f") -> str:
    low = format(_remove_rounding_error(bounds.low), number_format)
    if bounds.is_exact:
        return low
    high = format(_remove_rounding_error(bounds.high), number_format)
    return f"{low} to {high}"


def _remove_rounding_error(value: float) -> float:
    # Adding 0 turns -0.0 into 0.0.
    return round(value, 9) + 0


def iter_details(finding: Finding) -> Iterator[str]:
    """Yield the sentences under a model's heading."""
    change = finding.change
    if change.reason:
        yield f"{change.reason[0].upper()}{change.reason[1:]}."
    for violation in finding.violations[:_MAX_LISTED]:
        yield f"The suite's rule: {violation.text}."
    if change.comparison:
        yield from _describe_scores(change.comparison)
        yield from _describe_case_details(change.comparison.cases)
    yield from _describe_judges(finding)
    if finding.truncated_count:
        replies = format_count(finding.truncated_count, "reply", "replies")
        yield f"The token cap truncated {replies}. A higher max_tokens may change the score."
    if finding.baseline and (count := finding.baseline.model_run.truncated_count):
        replies = format_count(count, "reply", "replies")
        yield f"The token cap truncated {replies} of the baseline, whose score could be up to 1."
    if change.added:
        yield f"New cases, which are not compared: {_format_ids(change.added)}."
    if change.removed:
        yield f"Removed cases, which are not compared: {_format_ids(change.removed)}."
    if finding.changed_settings:
        settings = "; ".join(setting.title for setting in finding.changed_settings)
        yield f"Settings differ: {settings}."


def _describe_judges(finding: Finding) -> Iterator[str]:
    comparison = finding.change.comparison
    cases = comparison.cases if comparison else []
    for judge in finding.judges:
        name = judge.grader.name
        if case_count := sum(judge.grader in case.judges for case in cases):
            yield f"The judge {name} is compared with itself on {format_count(case_count, 'case')}."
        if judge.gave_only_zeros:
            yield f"The judge {name} gave 0 to every reply, so it cannot show a regression."
            continue
        if judge.failed_version:
            yield (
                f"Its version {judge.failed_version.name} was no better than chance. To test {name}"
                " on the same grades, run `judge RUN --graded` on the runs that people graded."
            )
            continue
        if not judge.grade_pairs:
            yield f"No person has graded a reply that {name} has, so that judge is unchecked."
            continue
        agreement_rate = compute_agreement_rate(judge.grade_pairs)
        verdict = ", which is no better than chance" if judge.is_unreliable else ""
        grades = format_count(len(judge.grade_pairs), "grade")
        yield f"The judge {name} agrees with people on {agreement_rate:.0%} of {grades}{verdict}."
        if (kappa := compute_cohens_kappa(judge.grade_pairs)) is not None:
            yield f"Cohen's kappa between {name} and people is {kappa:.2f}."


def _format_ids(cases: list[CaseSummary]) -> str:
    return join_truncated([case.id for case in cases])


def _describe_scores(comparison: ScoreComparison) -> Iterator[str]:
    if comparison.ungraded_count:
        replies = format_count(comparison.ungraded_count, "reply", "replies")
        if comparison.worst_status == comparison.best_status:
            yield f"Ungraded: {replies}, which cannot change the result."
        elif comparison.worst_status.passes:
            yield f"Ungraded: {replies}. The gate passes whatever the grades would be."
        else:
            yield f"Ungraded: {replies}."

    changed_cases = [case for case in comparison.cases if case.may_have_changed]
    if changed_cases:
        total = format_count(len(comparison.cases), "case")
        examples = _format_largest_decreases(changed_cases)
        is_certain = all(case.change.is_exact for case in changed_cases)
        changed = "Changed" if is_certain else "Changed, or may have,"
        yield f"{changed} in {len(changed_cases):,} of {total}: {examples}."

    signs = comparison.signs
    if signs.p_value <= SIGN_TEST_ALPHA:
        counts = _format_signs(signs)
        yield f"{counts}, which is significant (sign test, p ≤ {SIGN_TEST_ALPHA})."

    for group, change, group_signs in comparison.group_regressions[:_MAX_LISTED]:
        counts = _format_signs(group_signs)
        yield f"The group {group} decreased by {-change:.2f}: {counts}, which is significant."

    size = abs(comparison.change.low)
    noise = comparison.noise
    if noise is not None and comparison.change.is_exact and size > SCORE_TOLERANCE:
        relation = "beyond" if size > noise else "within"
        yield f"The change is {relation} what repeats already vary by (±{noise:.2f})."


def _format_signs(signs: SignCounts) -> str:
    decreased = format_count(signs.decrease_count, "case")
    return f"{decreased} decreased and {signs.increase_count:,} increased"


def _format_largest_decreases(cases: list[CaseComparison]) -> str:
    ordered = sorted(cases, key=attrgetter("change"))
    # Only the listed cases are formatted, which is much faster in a large run.
    texts = [case.new.id for case in ordered]
    for index, case in enumerate(ordered[:_MAX_LISTED]):
        before = _format_bounds(case.before.mean)
        after = _format_bounds(case.after.mean)
        texts[index] += f" ({before} → {after})"
    return join_truncated(texts, limit=_MAX_LISTED)


def _describe_case_details(cases: list[CaseComparison]) -> Iterator[str]:
    if found := [case.new for case in cases if case.input_changed]:
        yield f"Edited, and compared by id: {_format_ids(found)}."
    if found := [case.new for case in cases if case.checks_changed]:
        yield f"Checks or rubric changed: {_format_ids(found)}. An increase there does not count."
    if found := [case.new for case in cases if case.has_partial_grader]:
        yield (
            f"Not graded by the same people in both runs: {_format_ids(found)}. "
            "Each person's grades are compared only with that person's."
        )
    if found := [case.new for case in cases if case.is_disputed and not case.needs_grades]:
        yield f"The graders disagree on the change in: {_format_ids(found)}."
    if found := [case.new for case in cases if case.has_lost_replies]:
        yield f"Cases with lost replies, which could have any score: {_format_ids(found)}."
