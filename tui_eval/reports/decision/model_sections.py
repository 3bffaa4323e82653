"""The sections of the decision table that aggregate over the whole suite."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from tui_eval.analysis.agreement import Agreement
from tui_eval.analysis.bounds import format_score_bounds
from tui_eval.analysis.decision.paired_comparison import PairedOutcome
from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.grade import RULINGS_GRADER, Grader, GraderKind
from tui_eval.domain.text import format_count, join_truncated
from tui_eval.reports.causes import describe_cause
from tui_eval.reports.decision.estimates import ESTIMATE_HEADINGS, format_estimate_cells
from tui_eval.reports.decision.leaderboard import SCORE_LEGEND, build_standing
from tui_eval.reports.decision.metrics import count_scored_cases, format_speed_and_cost
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import (
    UNKNOWN_VALUE,
    format_grader_label,
    format_integer,
    format_interval,
    format_p_value,
    format_percent,
    format_score,
    format_two_decimals,
)
from tui_eval.reports.sections import (
    Cell,
    Row,
    Section,
    build_level_cell,
    build_section,
    build_value_cell,
)
from tui_eval.reports.selection import ReplySelection, get_cause
from tui_eval.reports.text_style import TextStyle

MAX_LISTED_CASES = 4
MAX_LISTED_GROUPS = 3

AGREEMENT_TITLE = "Agreement"


def build_overall_section(table: DecisionTable) -> Section:
    estimate_headings = ESTIMATE_HEADINGS if table.estimates else []
    columns = ["model", "score", "95% interval", *estimate_headings]
    columns += ["cost/1k calls", "p50 latency", "retries", "cases"]
    has_retries = any(summary.retry_count for summary in table.summaries_by_model.values())
    rows: list[Row] = []
    for model in table.ranking:
        standing = build_standing(table, model)
        summary = table.summaries_by_model[model]
        rows.append(
            [
                Cell(f"{model} ({standing.mark})", TextStyle.GOOD) if standing.mark else model,
                standing.score_cell,
                standing.interval,
                *(format_estimate_cells(table.estimates, model) if table.estimates else ()),
                standing.cost,
                standing.median_latency,
                format_integer(summary.retry_count if has_retries else None),
                format_integer(count_scored_cases(summary)),
            ]
        )
    section = build_section(rows, title="Overall", columns=columns).drop_empty_columns()
    return replace(section, legend=SCORE_LEGEND if "score" in section.columns else "")


def build_mean_sections(table: DecisionTable) -> list[Section]:
    """Build the sections of mean score by variant and by model, if the run has several of both."""
    means = table.variant_means
    if not means.by_variant or not means.shared_case_count:
        return []
    by_variant = _build_mean_section(means.by_variant, name="variant")
    by_model = _build_mean_section(means.by_model, name="model")
    cases = format_count(means.shared_case_count, "case")
    legend = f"Both tables cover the {cases} on which every column has a score."
    return [by_variant, replace(by_model, legend=legend)]


def _build_mean_section(scores: Mapping[str, float | None], *, name: str) -> Section:
    labels = sorted(scores, key=lambda label: scores[label] or 0, reverse=True)
    rows = [[label, format_two_decimals(scores[label])] for label in labels]
    return build_section(rows, title=f"Mean by {name}", columns=[name, "score"])


def build_weak_spots_section(table: DecisionTable) -> Section:
    rows: list[Row] = []
    for model in table.ranking:
        cells = [
            _build_weakest_group_cell(table, model),
            _build_weakest_item_cell(table, model),
            _build_top_cause_cell(table.summaries_by_model[model]),
        ]
        if any(cell.selection for cell in cells):
            rows.append([model, *cells])
    columns = ["model", "weakest group", "weakest rubric item", "most common failure"]
    return build_section(rows, title="Weak spots", columns=columns).drop_empty_columns()


def _build_weakest_group_cell(table: DecisionTable, model: str) -> Cell:
    weak_spot = table.weakest_groups[model]
    if weak_spot is None:
        return Cell(UNKNOWN_VALUE)
    cases = table.run_results.cases_by_group
    selection = ReplySelection(model=model, group=weak_spot.names[0])
    if len(weak_spot.names) > 1:
        case_ids = tuple(case.id for group in weak_spot.names for case in cases[group])
        selection = ReplySelection(model=model, cases=case_ids)
    return Cell(join_truncated(weak_spot.names, limit=MAX_LISTED_GROUPS), selection=selection)


def _build_weakest_item_cell(table: DecisionTable, model: str) -> Cell:
    weak_spot = table.weakest_items[model]
    if weak_spot is None:
        return Cell(UNKNOWN_VALUE)
    item, *tied = weak_spot.names
    text = f"{item} (tied with {len(tied):,})" if tied else item
    return Cell(text, selection=ReplySelection(model=model, item=item))


def _build_top_cause_cell(total: ModelSummary) -> Cell:
    for cause in total.failure_counts_by_cause:
        return Cell(cause, selection=ReplySelection(model=total.model, cause=cause))
    return Cell(UNKNOWN_VALUE)


def build_items_section(table: DecisionTable) -> Section:
    grades = table.item_grades
    texts = list(grades)
    graded_models = set[str]().union(*grades.values())
    models = [model for model in table.ranking if model in graded_models]

    def build_row(index: int) -> Row:
        item = texts[index]
        cells = [Cell(item, selection=ReplySelection(item=item))]
        for model in models:
            item_grade = grades[item].get(model)
            grade = item_grade.grade if item_grade else None
            selection = ReplySelection(model=model, item=item)
            level = None if grade is None else grade / 2
            cells.append(build_level_cell(format_two_decimals(grade), selection, level))
        return cells

    return Section(
        title="Mean grade by rubric item, out of 2",
        columns=["rubric item", *models],
        row_count=len(texts),
        build_row=build_row,
        is_detail=True,
    )


def build_tags_section(table: DecisionTable) -> Section:
    rows = []
    for tag, by_model in table.tags.items():
        counts = {model: by_model[model] for model in table.ranking}
        rows.append(_build_count_row(f"#{tag}", counts, ReplySelection(tag=tag)))
    return build_section(rows, title="Replies by tag", columns=["tag", *table.ranking])


def _build_count_row(
    label: str, by_model: Mapping[str, int], selection: ReplySelection
) -> list[Cell]:
    """Build a row whose label selects all models' replies, and each count one model's."""
    row = [Cell(label, selection=selection)]
    for model, count in by_model.items():
        model_selection = replace(selection, model=model)
        row.append(build_value_cell(format_integer(count), model_selection))
    return row


def build_causes_section(table: DecisionTable) -> Section:
    by_model = {}
    overall_counts = Counter[str]()
    for model, total in table.summaries_by_model.items():
        by_model[model] = Counter(get_cause(result) for result in total.results if result.cause)
        overall_counts.update(by_model[model])

    rows = []
    for cause, _ in overall_counts.most_common():
        counts = {model: by_model[model][cause] for model in table.ranking}
        cells = _build_count_row(cause, counts, ReplySelection(cause=cause))
        rows.append([*cells, Cell(describe_cause(cause) or UNKNOWN_VALUE, TextStyle.DIM)])
    columns = ["cause", *table.ranking, "meaning"]
    return build_section(rows, title="Failures by cause", columns=columns).drop_empty_columns()


def build_worst_cases_section(table: DecisionTable) -> Section:
    failures = table.case_failures
    rows: list[Row] = []
    for model in table.ranking:
        critical = _build_cases_cell(failures.critical_failures.get(model, []), model=model)
        failing = _build_cases_cell(failures.always_failing.get(model, []), model=model)
        if critical.selection or failing.selection:
            rows.append([model, critical, failing])
    title = "Critical and consistent failures"
    columns = ["model", "critical failures in", "always fails"]
    return build_section(rows, title=title, columns=columns).drop_empty_columns()


def _build_cases_cell(case_ids: list[str], *, model: str) -> Cell:
    if not case_ids:
        return Cell(UNKNOWN_VALUE)
    return Cell(
        join_truncated(case_ids, limit=MAX_LISTED_CASES),
        selection=ReplySelection(model=model, cases=tuple(case_ids)),
    )


def build_head_to_head_section(table: DecisionTable) -> Section:
    pick = table.decision.pick or ""
    rivals = [model for model in table.ranking if model in table.comparisons_with_pick]
    rows = [_build_head_to_head_row(table, model, pick=pick) for model in rivals]
    title = f"Against {pick}, case by case"
    columns = ["model", *PairedOutcome, "difference", "p (sign test)"]
    return build_section(rows, title=title, columns=columns).drop_empty_columns()


def _build_head_to_head_row(table: DecisionTable, model: str, *, pick: str) -> Row:
    head_to_head = table.comparisons_with_pick[model]
    counts = {
        PairedOutcome.WINS: head_to_head.wins,
        PairedOutcome.TIES: head_to_head.ties,
        PairedOutcome.LOSSES: head_to_head.losses,
    }
    cells = []
    for matchup, cases in counts.items():
        selection = ReplySelection(model=model, matchup=matchup, rival=pick)
        cells.append(build_value_cell(format_integer(cases), selection))
    difference = f"{head_to_head.difference:+z.{table.score_digits}f}"
    p_value = format_p_value(table.compute_p_value(model))
    return [model, *cells, difference, p_value]


def build_pass_hat_k_section(table: DecisionTable) -> Section:
    has_repeats = table.run.settings.repeats > 1
    models = [model for model in table.ranking if has_repeats and model in table.pass_hat_k]
    bounds_by_k = list(zip(*(table.pass_hat_k[model] for model in models), strict=True))
    rows = [
        [f"pass^{k}", *map(format_score_bounds, bounds)]
        for k, bounds in enumerate(bounds_by_k, start=1)
    ]
    legend = "pass^k is the chance that k repeats of a case all pass its checks."
    if not all(bounds.is_exact for row in bounds_by_k for bounds in row):
        legend += " A range allows for lost and missing replies."
    title = "Reliability over repeats"
    return build_section(rows, title=title, columns=["measure", *models], legend=legend)


def build_speed_and_cost_section(table: DecisionTable) -> Section:
    concurrency = {model.name: model.concurrency for model in table.run.models}
    by_model = [
        format_speed_and_cost(table.summaries_by_model[model], concurrency=concurrency[model])
        for model in table.ranking
    ]
    rows = []
    for measure in by_model[0]:
        texts = [measures[measure] for measures in by_model]
        if any(text != UNKNOWN_VALUE for text in texts):
            rows.append([measure, *texts])

    # Imported replies may have no metrics. Omit the section if it has only a zero error count.
    if len(rows) == 1 and not any(total.error_count for total in table.summaries_by_model.values()):
        rows = []
    return build_section(rows, title="Speed and cost", columns=["measure", *table.ranking])


def build_grader_sections(table: DecisionTable) -> list[Section]:
    """Build the sections on judges and on grader agreement, omitting empty ones."""
    sections = [_build_judges_section(table), _build_agreement_section(table)]
    return [section for section in sections if section.row_count]


def _build_judges_section(table: DecisionTable) -> Section:
    rows = []
    for judge, scores in table.judge_scores.items():
        label = _get_grader_label(table, Grader(name=judge, kind=GraderKind.JUDGE))
        graded = f"{table.count_graded_by(judge):,} of {table.gradable_count:,}"
        for model in table.ranking:
            score = scores[model]
            rows.append(
                [
                    label,
                    graded,
                    model,
                    format_score(score),
                    format_interval(score),
                ],
            )
    section = build_section(
        rows,
        title="Scores by judge",
        columns=["judge", "graded", "model", "score", "95% interval"],
        legend="Overall scores with a judge's grades instead of people's. "
        "They do not affect the pick.",
    )
    return section.drop_empty_columns()


def _build_agreement_section(table: DecisionTable) -> Section:
    rows = [_build_agreement_row(table, pair) for pair in table.agreements]
    columns = ["graders", "grades by both", "same", "Cohen's kappa"]
    legend = ""
    if RULINGS_GRADER in table.run_results.grades_by_grader:
        legend = "Of the original grades, before any ruling."
    section = build_section(rows, title=AGREEMENT_TITLE, columns=columns, legend=legend)
    return section.drop_empty_columns()


def _get_grader_label(table: DecisionTable, grader: Grader) -> str:
    return format_grader_label(grader._replace(name=table.get_grader_name(grader)))


def _build_agreement_row(table: DecisionTable, pair: Agreement) -> list[str]:
    graders = " and ".join(_get_grader_label(table, grader) for grader in pair.graders)
    kappa = UNKNOWN_VALUE if pair.kappa is None else f"{pair.kappa:.3f}"
    return [
        graders,
        format_integer(pair.item_count),
        format_percent(pair.agreement_rate),
        kappa,
    ]
