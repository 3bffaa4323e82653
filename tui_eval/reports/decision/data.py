"""Serialize the decision table to plain data for the JSON and CSV exports."""

from collections.abc import Iterator

from tui_eval.analysis.agreement import Agreement
from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.decision.savings import Saving
from tui_eval.domain.grade import Grader, GraderKind
from tui_eval.domain.text import Json
from tui_eval.reports.decision.caveats import iter_caveats
from tui_eval.reports.decision.classification import serialize_classifications
from tui_eval.reports.decision.estimates import serialize_estimate
from tui_eval.reports.decision.headline import build_headline
from tui_eval.reports.decision.highlights import list_highlights, list_weak_spots
from tui_eval.reports.decision.metrics import serialize_score, serialize_summary
from tui_eval.reports.decision.slices import iter_slice_data
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.sections import format_notice


def build_table_data(table: DecisionTable) -> Json:
    """Serialize `table` without its groups, which `iter_group_data` streams."""
    run = table.run
    decision = table.decision
    notices = list_highlights(table) + list_weak_spots(table)
    return {
        "suite": run.suite,
        "run": run.id,
        "label": run.label or None,
        "started_at": run.started_at,
        "decision": {
            "status": decision.status,
            "pick": decision.pick,
            "tied": list(decision.picks) if len(decision.picks) > 1 else [],
            "settled": decision.is_settled,
            "cheapest": _get_sole_lowest_model(table.cheapest),
            "fastest": _get_sole_lowest_model(table.fastest),
            "margin": run.settings.margin,
            "complete": decision.is_complete,
            "graded": table.graded_count,
            "gradable": table.gradable_count,
            "summary": build_headline(table).text,
            "caveats": [*iter_caveats(table), *map(format_notice, notices)],
        },
        "models": build_model_data(table),
        "by_variant": table.variant_means.by_variant,
        "by_model": table.variant_means.by_model,
        "items": list(_iter_item_data(table)),
        "judges": [_serialize_judge(table, judge) for judge in table.judge_scores],
        "agreement": [_serialize_agreement(table, pair) for pair in table.agreements],
        "tags": table.tags,
        "slices": list(iter_slice_data(table)),
    }


def _get_sole_lowest_model(saving: Saving | None) -> str | None:
    return saving.model if saving and saving.is_lowest and not saving.tied else None


def _iter_item_data(table: DecisionTable) -> Iterator[Json]:
    for item, by_model in table.item_grades.items():
        for model in table.summaries_by_model:
            if model in by_model:
                grade, replies = by_model[model]
                yield {"item": item, "model": model, "grade": grade, "replies": replies}


def build_model_data(table: DecisionTable) -> list[Json]:
    return [
        {
            "name": model.name,
            "model": model.model,
            "variant": model.variant or None,
            "concurrency": model.concurrency,
            **serialize_summary(table.summaries_by_model[model.name]),
            **_serialize_pass_hat_k(table.pass_hat_k.get(model.name, [])),
            "estimate": serialize_estimate(table, model.name),
            **serialize_classifications(table, model.name),
            "against_pick": _serialize_head_to_head(table, model.name),
            "critical_failures": table.case_failures.critical_failures.get(model.name, []),
            "always_fails": table.case_failures.always_failing.get(model.name, []),
        }
        for model in table.run.models
    ]


def _serialize_pass_hat_k(bounds_by_k: list[ScoreBounds]) -> Json:
    return {
        "pass_hat_k": [bounds.low for bounds in bounds_by_k] or None,
        "pass_hat_k_upper": [bounds.high for bounds in bounds_by_k] or None,
    }


def iter_group_data(table: DecisionTable) -> Iterator[Json]:
    for group in table.run_results.cases_by_report_row:
        summaries = table.build_group_summaries(group).values()
        models = [{"name": summary.model, **serialize_summary(summary)} for summary in summaries]
        best = table.build_advice(summaries)
        advice = {"model": best.model, "needs": best.advice.explanation} if best else None
        yield {"group": group, "advice": advice, "models": models}


def _serialize_head_to_head(table: DecisionTable, model: str) -> Json | None:
    head_to_head = table.comparisons_with_pick.get(model)
    if head_to_head is None:
        return None
    return {
        "wins": head_to_head.wins,
        "ties": head_to_head.ties,
        "losses": head_to_head.losses,
        "difference": head_to_head.difference,
        "p": table.compute_p_value(model),
    }


def _serialize_judge(table: DecisionTable, judge: str) -> Json:
    scores = table.judge_scores[judge]
    return {
        "judge": table.get_grader_name(Grader(judge, GraderKind.JUDGE)),
        "graded": table.count_graded_by(judge),
        "models": [{"name": model, **serialize_score(score)} for model, score in scores.items()],
    }


def _serialize_agreement(table: DecisionTable, pair: Agreement) -> Json:
    return {
        "graders": [table.get_grader_name(grader) for grader in pair.graders],
        "kinds": [grader.kind for grader in pair.graders],
        "grades": pair.item_count,
        "percent": 100 * pair.agreement_rate,
        "kappa": pair.kappa,
    }
