"""The notices under the overall table: rule violations, reversals, savings and weak spots."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tui_eval.analysis.decision.savings import Saving
from tui_eval.analysis.gate.rules import list_untested_rules
from tui_eval.domain.text import format_one_line, join_truncated
from tui_eval.reports.decision.classification import describe_recall_gaps
from tui_eval.reports.decision.model_sections import MAX_LISTED_CASES, MAX_LISTED_GROUPS
from tui_eval.reports.decision.slices import describe_reversals
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import (
    format_cost_per_thousand,
    format_duration,
    format_percent,
)
from tui_eval.reports.sections import Cell, Notice
from tui_eval.reports.selection import Mistake, ReplySelection

_MAX_NAME_LENGTH = 60


def list_highlights(table: DecisionTable) -> list[Notice]:
    texts = [*_describe_violations(table), *describe_reversals(table), *_describe_trade_off(table)]
    notices: list[Notice] = [[text] for text in texts]
    if failed_by_all := table.case_failures.failed_by_all:
        notices.append(["Every model fails ", *_link_cases(failed_by_all), "."])
    return notices


def _describe_violations(table: DecisionTable) -> Iterator[str]:
    decision = table.decision
    if untested := list_untested_rules(table.run_results):
        yield f"This run lacks {join_truncated(untested)}, so the rules for them are untested."
    for model in decision.rule_violating_models:
        # The headline already reports the first disqualified model.
        if model not in decision.disqualified[:1]:
            yield f"{model} is not recommended: {decision.unmet_rules_by_model[model].text}."


def _describe_trade_off(table: DecisionTable) -> Iterator[str]:
    if not table.decision.picks:
        return
    margin = f"{table.run.settings.margin:g}"
    savings = {"cheaper": table.cheapest, "faster": table.fastest}
    known = {gain: saving for gain, saving in savings.items() if saving}
    for gain, saving in known.items():
        if saving.amount:
            yield _describe_saving(saving, gain=gain, margin=margin)
    yield from _describe_possible_saving(table, known, margin=margin)
    no_gain = [gain for gain, saving in known.items() if saving.is_lowest and not saving.amount]
    if no_gain:
        qualifier = " that meets the suite's rules" if table.decision.unmet_rules_by_model else ""
        yield f"No {' or '.join(no_gain)} model{qualifier} is within {margin} of the pick."
    yield from _describe_unknown_costs(table)


def _describe_unknown_costs(table: DecisionTable) -> Iterator[str]:
    totals = table.summaries_by_model.values()
    unpriced = [total.model for total in totals if total.usage.cost_per_reply is None]
    if len(unpriced) == len(totals):
        yield "The cost is unknown, since no model has a price."
    elif unpriced:
        yield f"The cost of {join_truncated(unpriced)} is unknown."


def _describe_saving(saving: Saving, *, gain: str, margin: str) -> str:
    if gain == "cheaper":
        superlative = "the cheapest model"
        amount = f"{format_cost_per_thousand(saving.amount)} per 1,000 calls"
    else:
        superlative = "the fastest model"
        amount = f"{format_duration(saving.amount)} a call"
    qualifier = superlative if saving.is_lowest and not saving.tied else f"{gain}, and"
    return (
        f"{saving.model} is {qualifier} within {margin} of the pick on this suite. "
        f"It saves {amount} ({format_percent(saving.fraction)})."
    )


def _describe_possible_saving(
    table: DecisionTable,
    savings: Mapping[str, Saving],
    *,
    margin: str,
) -> Iterator[str]:
    """Describe the best model among those that would save more but have too few scores."""
    differences = {}
    for saving in savings.values():
        for model in saving.uncertain_models:
            head_to_head = table.comparisons_with_pick.get(model)
            differences[model] = head_to_head.difference if head_to_head else -math.inf
    if not differences:
        return
    model = max(differences, key=differences.__getitem__)
    gains = " and ".join(
        gain for gain, saving in savings.items() if model in saving.uncertain_models
    )
    if violation := table.decision.unmet_rules_by_model.get(model):
        yield f"{model} is {gains}, but is not known to meet a rule: {violation.text}."
        return
    total = table.summaries_by_model[model]
    cause = (
        "were truncated"
        if total.truncated_count > total.ungraded_count + total.lost_count
        else "have no score"
    )
    yield (
        f"{model} is {gains}. "
        f"Too many replies {cause} to say whether it is within {margin} of the pick."
    )


def list_weak_spots(table: DecisionTable) -> list[Notice]:
    """Describe where the pick, or the only model, loses."""
    recall_gaps: list[Notice] = [[text] for text in describe_recall_gaps(table)]
    model = table.decision.pick
    if len(table.summaries_by_model) == 1:
        [model] = table.summaries_by_model
    if model is None:
        return recall_gaps
    failures = table.case_failures
    notices: list[Notice] = []
    if critical := failures.critical_failures.get(model):
        notices.append([f"{model} has critical failures in ", *_link_cases(critical, model), "."])
    notices += [*recall_gaps, *_describe_weakest(table, model), *_describe_mistakes(table, model)]
    # Cases that every model fails are reported separately.
    failed_by_all = set(failures.failed_by_all)
    failing = [case for case in failures.always_failing.get(model, []) if case not in failed_by_all]
    if failing:
        notices.append([f"{model} always fails ", *_link_cases(failing, model), "."])
    return notices


def _describe_weakest(table: DecisionTable, model: str) -> Iterator[Notice]:
    if groups := table.weakest_groups[model]:
        cases = table.run_results.cases_by_group
        listed, omitted = groups.names[:MAX_LISTED_GROUPS], groups.names[MAX_LISTED_GROUPS:]
        links = [_link_name(name, ReplySelection(model=model, group=name)) for name in listed]
        case_ids = tuple(case.id for name in omitted for case in cases[name])
        others = ReplySelection(model=model, cases=case_ids)
        yield [
            f"{model}'s weakest {'groups' if len(links) > 1 else 'group'}: ",
            *_join_links(links, others, omitted_count=len(omitted)),
            f" (score {groups.value:.2f}).",
        ]
    if items := table.weakest_items[model]:
        first, *tied = items.names
        yield [
            f"{model}'s weakest rubric {'items' if tied else 'item'}: \"",
            _link_name(first, ReplySelection(model=model, item=first)),
            f'" and {len(tied):,} more' if tied else '"',
            f" (mean grade {items.value:.2f} of 2).",
        ]


def _describe_mistakes(table: DecisionTable, model: str) -> Iterator[Notice]:
    wrong_count = len(table.case_failures.list_wrong(model))
    if not wrong_count:
        return
    selection = ReplySelection(model=model, mistake=Mistake.ANY)
    parts: list[str | Cell] = [f"{model} has ", Cell(f"{wrong_count:,} wrong", selection=selection)]
    if avoidable_count := len(table.case_failures.list_avoidable(model)):
        text = f"{avoidable_count:,} of which another model gets right"
        parts += [", ", Cell(text, selection=replace(selection, mistake=Mistake.AVOIDABLE))]
    elif len(table.summaries_by_model) > 1:
        parts.append(", none of which another model gets right")
    yield [*parts, "."]


def _link_name(name: str, selection: ReplySelection) -> Cell:
    return Cell(format_one_line(name, _MAX_NAME_LENGTH), selection=selection)


def _link_cases(case_ids: list[str], model: str = "") -> Notice:
    links = [
        Cell(case_id, selection=ReplySelection(model=model, cases=(case_id,)))
        for case_id in case_ids[:MAX_LISTED_CASES]
    ]
    others = ReplySelection(model=model, cases=tuple(case_ids[MAX_LISTED_CASES:]))
    return _join_links(links, others, omitted_count=len(others.cases))


def _join_links(links: list[Cell], others: ReplySelection, *, omitted_count: int) -> Notice:
    parts: list[str | Cell] = [part for link in links for part in (", ", link)][1:]
    if omitted_count:
        parts += [" and ", Cell(f"{omitted_count:,} more", selection=others)]
    return parts
