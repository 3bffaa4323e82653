"""The headline: the best model, whether that generalizes, and what data is missing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tui_eval.analysis.bounds import format_score_bounds
from tui_eval.analysis.decision.paired_comparison import Lead, estimate_lead
from tui_eval.analysis.decision.pick import Decision, TieBreak
from tui_eval.analysis.decision.sequential import DecisionStatus
from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.suite import Run, RunSource
from tui_eval.domain.text import format_count, format_one_line, join_truncated
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import count_distinguishing_digits

_MAX_TITLE_LABEL_LENGTH = 20
# The headline names a model if at least this fraction of its replies was truncated.
_MIN_TRUNCATED_FRACTION = 0.1
_TIE_BREAK_REASONS = {
    TieBreak.COST: "costs less",
    TieBreak.LATENCY: "is faster",
    TieBreak.COST_THEN_LATENCY: "is the fastest of the cheapest",
    None: "has fewer unknown scores",
}
_SIGNIFICANCE_CLAUSES = {
    DecisionStatus.WINNER: "and significantly so",
    DecisionStatus.USUALLY_BETTER: "and wins significantly more often",
    DecisionStatus.GOOD_ENOUGH: "and best or within {margin:g} on similar ones",
    DecisionStatus.UNDECIDED: "but not significantly",
}
_UNBROKEN_TIE_NOTE = "No difference in cost or speed breaks the tie."
_GRADER_NOTE = "The result is not significant if one of the graders is left out."


def format_title(run: Run) -> str:
    return f"{run.suite}, {format_run_name(run)} ({truncate_to_minute(run.started_at)} UTC)"


def format_short_run_name(run: Run, *, prefix: str = "run") -> str:
    """Format the run's name for a box title, with its label truncated."""
    label = format_one_line(run.label, _MAX_TITLE_LABEL_LENGTH)
    return format_run_name(replace(run, label=label), prefix=prefix)


def format_run_name(run: Run, *, prefix: str = "run") -> str:
    if run.label:
        return f"{prefix} {run.id} “{run.label}”"
    return f"{prefix} {run.id}"


def truncate_to_minute(timestamp: str) -> str:
    return timestamp[: len("YYYY-MM-DD HH:MM")]


class Headline(NamedTuple):
    # The pick and how sure it is, with no final punctuation.
    finding: str
    # What `finding` rests on, such as the lead over the runner-up. It may be empty.
    evidence: str = ""
    # Whole sentences: reservations, and the data that is missing.
    notes: Sequence[str] = ()

    @property
    def text(self) -> str:
        sentence = f"{self.finding}: {self.evidence}." if self.evidence else f"{self.finding}."
        return " ".join([sentence, *self.notes])


def build_headline(table: DecisionTable) -> Headline:
    headline = _describe_decision(table)
    notes = [*headline.notes, *_describe_truncation(table)]
    return headline._replace(notes=list(filter(None, notes)))


def describe_truncated_replies(total: ModelSummary) -> str:
    replies = format_count(len(total.results), "reply", "replies")
    return f"{total.truncated_count:,} of {total.model}'s {replies}"


def _describe_truncation(table: DecisionTable) -> Iterator[str]:
    counts = [
        describe_truncated_replies(total)
        for model, total in table.summaries_by_model.items()
        if model in table.decision.truncated_rivals
        or total.truncated_count >= max(1, _MIN_TRUNCATED_FRACTION * len(total.results))
    ]
    if counts:
        yield (
            f"The token cap truncated {join_truncated(counts, limit=3)}: "
            "a fair score needs a higher max_tokens."
        )


def _describe_decision(table: DecisionTable) -> Headline:
    decision = table.decision
    scores = {
        model: total.score for model, total in table.summaries_by_model.items() if total.score
    }
    if not scores and table.run_results.hidden_cases:
        return Headline("The scores are hidden until you have finished grading a case")
    if scores and decision.status == DecisionStatus.NO_CONTEST:
        [(model, score)] = scores.items()
        return Headline(
            f"{model} scores {score.value:.2f} on {_format_case_phrase(score.case_count)}",
            notes=["There is no other model to compare it with."],
        )
    if decision.truncated_rivals:
        rivals = join_truncated(list(decision.truncated_rivals), limit=2)
        return Headline("No model can be picked", f"{rivals} could be best without the token cap")

    if not scores and not decision.picks:
        headline = Headline("Nothing has a score yet")
    elif decision.leader is None or decision.runner_up is None:
        headline = Headline("No case has enough grades to compare the models")
    elif decision.disqualified:
        headline = _describe_disqualification(decision)
    elif not decision.picks:
        headline = _describe_no_pick(table, leader=decision.leader, rival=decision.runner_up)
    elif decision.is_settled and not decision.is_complete:
        headline = _describe_early_stop(table, runner_up=decision.runner_up)
    else:
        headline = _describe_lead(table, runner_up=decision.runner_up)
    return headline._replace(notes=[*headline.notes, _describe_next_steps(table)])


def _describe_disqualification(decision: Decision) -> Headline:
    model = decision.disqualified[0]
    verb = "violates" if model in decision.rule_violating_models else "is not known to meet"
    rule = decision.unmet_rules_by_model[model].text
    reason = f"{model} has the top score, but {verb} a rule ({rule})"
    if not decision.picks:
        return Headline("No model can be picked", reason)
    picks = join_truncated(list(decision.picks), limit=3)
    verb = "is" if decision.pick else "are"
    return Headline(f"{picks} {verb} best of the models that meet the suite's rules", reason)


def _format_case_phrase(count: int) -> str:
    if count == 1:
        return "this case"
    return f"these {count:,} cases"


def _describe_cases_compared(table: DecisionTable) -> str:
    compared_count = table.decision.case_count
    total_count = table.run.case_count
    if compared_count == total_count:
        return _format_case_phrase(compared_count)
    noun = "distinct case" if table.run_results.canonical_case_ids else "compared case"
    return f"{format_count(compared_count, noun)} (of {total_count:,})"


def _describe_no_pick(table: DecisionTable, *, leader: str, rival: str) -> Headline:
    scores = table.decision.scores
    reason = "some replies have no score"
    if table.run_results.incomparable_cases:
        reason = "the models were graded by different people"
    return Headline(
        f"No model can be picked yet, because {reason}",
        f"on {_describe_cases_compared(table)}, "
        f"{leader} scores {format_score_bounds(scores[leader])}, "
        f"and {rival} scores {format_score_bounds(scores[rival])}",
    )


def _describe_lead(table: DecisionTable, *, runner_up: str) -> Headline:
    """Describe the pick's result, with unknown scores at their worst for the pick."""
    decision = table.decision
    pick = decision.picks[0]
    rival = runner_up if decision.pick else decision.picks[1]
    lead = estimate_lead(pick, rival, decision.compared_observations, models=table.run.model_names)
    cases = _describe_cases_compared(table)
    evidence = _format_lead(table, lead, rival=rival)
    notes = [_describe_significance(table)]
    if decision.pick is None:
        score = format_score_bounds(decision.scores[pick])
        finding = f"{_format_tie(decision.picks)} on {cases}, at {score}"
        notes.insert(0, _UNBROKEN_TIE_NOTE)
    elif max(abs(lead.minimum), abs(lead.maximum)) < SCORE_TOLERANCE:
        finding = _describe_broken_tie(decision, pick=pick, cases=cases)
    elif lead.minimum < -SCORE_TOLERANCE:
        finding = f"{pick} has the highest worst-case score on {cases}"
    elif lead.minimum < SCORE_TOLERANCE:
        finding = f"{pick} is best or tied on {cases}"
    else:
        clause = _SIGNIFICANCE_CLAUSES[decision.status].format(margin=table.run.settings.margin)
        finding = f"{pick} is best on {cases}, {clause}"
        notes = [_explain_undecided(decision, lead)]
    return Headline(finding, evidence, notes)


def _format_lead(table: DecisionTable, lead: Lead, *, rival: str) -> str:
    digits = max(table.score_digits, count_distinguishing_digits(lead.minimum, 0))
    value = f"{lead.minimum:+z.{digits}f}"
    if lead.maximum - lead.minimum > SCORE_TOLERANCE:
        value = f"at least {value}"
    text = f"{value} over {rival} (95% CI {lead.low:+z.{digits}f} to {lead.high:+z.{digits}f})"
    cases = format_count(table.decision.case_count, "case")
    if lead.detectable is None:
        return f"{text}; too few cases to detect a lead"
    if lead.minimum > lead.detectable and table.decision.status == DecisionStatus.UNDECIDED:
        # Something other than the number of cases withholds the claim.
        return text
    return f"{text}; {cases} can detect {lead.detectable:.{digits}f}"


def _explain_undecided(decision: Decision, lead: Lead) -> str:
    if decision.status != DecisionStatus.UNDECIDED:
        return ""
    if decision.depends_on_grader:
        return _GRADER_NOTE
    if lead.low > 0:
        return "The interval is for one look at one pair of models. The pick's test is stricter."
    return ""


def _format_tie(models: Sequence[str]) -> str:
    return f"{models[0]} ties with {join_truncated(list(models[1:]), limit=2)}"


def _describe_broken_tie(decision: Decision, *, pick: str, cases: str) -> str:
    value = decision.scores[pick].low
    tied = [
        model
        for model, score in decision.scores.items()
        if model != pick and score.is_exact and abs(score.low - value) < SCORE_TOLERANCE
    ]
    reason = _TIE_BREAK_REASONS[decision.tie_break]
    return f"{_format_tie([pick, *tied])} on {cases}, at {value:.2f}, and {reason}"


def _describe_early_stop(table: DecisionTable, *, runner_up: str) -> Headline:
    """Describe an early-stopped result by wins and losses.

    Early stopping skips ties, so the mean difference would overstate the pick's lead.
    """
    decision = table.decision
    margin = table.run.settings.margin
    notes = [_describe_significance(table) or "Not significant for other prompts."]
    if decision.pick is None:
        evidence = f"each is within {margin:g} of the best on this suite (95% confidence)"
        return Headline(_format_tie(decision.picks), evidence, [_UNBROKEN_TIE_NOTE, *notes])
    head_to_head = table.comparisons_with_pick.get(runner_up)
    if head_to_head is None:
        reason = f", and {_TIE_BREAK_REASONS[decision.tie_break]}" if decision.tie_break else ""
        finding = f"{decision.pick} is within {margin:g} of the best on this suite"
        return Headline(f"{finding} whatever the other grades are{reason}", notes=notes)
    shared_cases = format_count(head_to_head.wins + head_to_head.ties + head_to_head.losses, "case")
    return Headline(
        f"{decision.pick} is best or within {margin:g} on this suite (95% confidence)",
        f"against {runner_up} it won {head_to_head.losses:,} and lost {head_to_head.wins:,} "
        f"of the {shared_cases} scored for both",
        notes,
    )


def _describe_significance(table: DecisionTable) -> str:
    """Describe the status as a sentence, for a finding that does not state it."""
    status = table.decision.status
    subject = "it" if table.decision.pick else "each"
    if status == DecisionStatus.WINNER:
        return "The difference is significant: it is best on similar prompts too, at the 95% level."
    if status == DecisionStatus.USUALLY_BETTER:
        return "It wins significantly more cases than it loses against each rival (sign test)."
    if status == DecisionStatus.GOOD_ENOUGH:
        margin = table.run.settings.margin
        return (
            f"On similar prompts {subject} is good enough: "
            f"the best or within {margin:g} of it, with 95% confidence."
        )
    return _GRADER_NOTE if table.decision.depends_on_grader else ""


def _describe_next_steps(table: DecisionTable) -> str:
    """State what data is missing.

    The text is exported for other readers, so it has no instructions.
    """
    decision = table.decision
    missing_evidence = ", and ".join(_iter_missing_evidence(table))
    if not decision.is_settled or decision.disqualified:
        return f"A final result on this suite needs {missing_evidence}." if missing_evidence else ""
    is_undecided = decision.status == DecisionStatus.UNDECIDED
    if is_undecided and missing_evidence and not table.run_results.hidden_cases:
        return f"A conclusive test needs {missing_evidence}."
    return ""


def _iter_missing_evidence(table: DecisionTable) -> Iterator[str]:
    run = table.run
    totals = table.summaries_by_model.values()
    is_import = run.source == RunSource.IMPORT
    # Hidden cases may already have the required grades. The view explains how to include them.
    if table.run_results.incomparable_cases:
        yield "one person's grades of every model's replies"
    elif table.ungraded_count:
        yield "more grades"
    if table.decision.depends_on_grader and not all(dispute.is_ruled for dispute in table.disputes):
        yield "rulings on the graders' disagreements"

    lacks_replies = table.missing_call_count or any(
        total.error_count or total.missing_imported_case_count for total in totals
    )
    if lacks_replies and is_import:
        yield "an import with the missing replies, or with only the cases that every model has"
    elif lacks_replies:
        calls = "the failed or missing calls (--resume)"
        if any(0 < total.error_count == len(total.results) for total in totals):
            calls += f", or a run without the model whose calls all fail (-m and --reuse {run.id})"
        yield calls
    if any(total.crashed_check_count for total in totals):
        retry_hint = "import again with --suite" if is_import else f"--reuse {run.id}"
        yield f"a fix for the check that crashed (then {retry_hint})"
