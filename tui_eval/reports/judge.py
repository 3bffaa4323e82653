"""The report on a run's judges: their agreement with people, their biases and their versions."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tui_eval.analysis.agreement import (
    MIN_CASE_COUNT,
    MIN_CASES_PER_RATE,
    Bias,
    GradedItem,
    GradePair,
    JudgeAgreement,
    find_biases,
    list_grade_pairs,
    list_graded_items,
    list_people_pairs,
    measure_agreement,
)
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import IntervalEstimate
from tui_eval.domain.grade import Grader, GraderKind, GradeTarget
from tui_eval.domain.judge import JudgeConfig, is_held_out
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.reports.number_formatting import UNKNOWN_VALUE, format_p_value, format_percent
from tui_eval.reports.sections import Cell, Row, Section, build_section
from tui_eval.reports.selection import ReplySelection
from tui_eval.reports.text_style import TextStyle
from tui_eval.storage import judges, replies
from tui_eval.storage.database import Store

_GRADES = (0, 1, 2)
_AGREEMENT_COLUMNS = ["", "cases", "weighted kappa", "false passes", "false fails"]
DEFINITIONS = (
    "False passes: of people's 0s, those that the judge gave 1 or 2. False fails: of people's 1s "
    "and 2s, those that it gave 0. Kappa has linear weights. The 95% intervals are clustered by "
    "case. Cases that served as examples are left out."
)


@dataclass(frozen=True, kw_only=True)
class MatrixCell(ReplySelection):
    """A cell of a confusion matrix. An empty `item` stands for every item."""

    person_grade: int
    judge_grade: int

    @property
    def label(self) -> str:
        return f"people gave {self.person_grade} and the judge {self.judge_grade}"


@dataclass(frozen=True, kw_only=True)
class JudgeReport:
    title: str
    # The bias, and what limits the measurement.
    findings: list[str]
    # None if no judge has graded the run.
    judge: Grader | None = None
    # None also for grades from an import or an older release.
    config: JudgeConfig | None = None
    # Every judge with a grade in the run, oldest first.
    versions: Sequence[Grader] = ()
    sections: Sequence[Section] = ()
    # The pairs of the cases that are not held out.
    tuning_pairs: Sequence[GradePair] = ()
    hidden_case_count: int = 0

    def list_disagreements(self, cell: MatrixCell) -> list[GradeTarget]:
        targets = [
            pair.graded.target
            for pair in self.tuning_pairs
            if (pair.person, pair.judge) == (cell.person_grade, cell.judge_grade)
            and cell.item in ("", pair.graded.target.item)
        ]
        return list(dict.fromkeys(targets))


def load_judge_report(
    store: Store, run_results: RunResults, judge: Grader | None = None
) -> JudgeReport:
    """Report on `judge`, or on the latest version if `judge` has no grade in the run."""
    configs = _load_versions(store, run_results)
    if not configs:
        finding = (
            f"No judge has graded this run. To measure one, grade at least {MIN_CASE_COUNT} cases "
            "and run: tui-eval judge --graded"
        )
        return JudgeReport(title="Judge", findings=[finding])
    if judge is None or judge not in configs:
        judge = list(configs)[-1]
    graded_items = list_graded_items(run_results)
    measurable_items = _exclude_examples(graded_items, [configs[judge]])
    pairs = list_grade_pairs(measurable_items, run_results.grades_by_grader[judge])

    findings = []
    sections = []
    if missing_count := len(measurable_items) - len({pair.graded.target for pair in pairs}):
        findings.append(
            f"The judge has no grade for {missing_count:,} of the {len(measurable_items):,} items "
            "that people graded. Those are left out."
        )
    if pairs:
        findings.append(
            _format_biases(find_biases(pairs, _load_lengths(store, run_results, pairs)))
        )
        if len(configs) > 1:
            sections.append(_build_versions_section(run_results, graded_items, configs))
        for item, item_pairs in _group_by_item(pairs).items():
            sections.append(_build_matrix_section(item, item_pairs, run_results.run.settings.scale))
            sections.append(_build_agreement_section(item_pairs))
    else:
        findings.append(
            "Too few grades: no case other than an example has both a person's and the judge's. "
            f"Measuring the judge needs at least {MIN_CASE_COUNT} cases."
        )
    return JudgeReport(
        title=f"{judge.name}, version {list(configs).index(judge) + 1} of {len(configs)}",
        judge=judge,
        config=configs[judge],
        hidden_case_count=len(run_results.hidden_cases),
        versions=list(configs),
        findings=findings,
        sections=sections,
        tuning_pairs=_select_pairs(pairs, held_out=False),
    )


def _load_versions(store: Store, run_results: RunResults) -> dict[Grader, JudgeConfig | None]:
    """Return each judge's configuration, oldest first. Those without one come first."""
    graders = {grader for grader in run_results.grades_by_grader if grader.kind == GraderKind.JUDGE}
    stored = {
        config.grader: config for config in judges.list_configs(store) if config.grader in graders
    }
    return {**dict.fromkeys(sorted(graders - stored.keys())), **stored}


def _load_lengths(
    store: Store, run_results: RunResults, pairs: Sequence[GradePair]
) -> dict[str, int]:
    case_ids = {pair.graded.target.case for pair in pairs}
    return {
        reply.reply_hash: len(reply.completion.display_text)
        for reply in replies.iter_replies_to_cases(store, run_results.run.id, case_ids)
    }


def _exclude_examples(
    graded_items: Sequence[GradedItem], configs: Sequence[JudgeConfig | None]
) -> list[GradedItem]:
    example_ids = set[str]().union(*(config.example_context_ids for config in configs if config))
    return [graded for graded in graded_items if graded.context_id not in example_ids]


def _select_pairs(pairs: Sequence[GradePair], *, held_out: bool) -> list[GradePair]:
    return [pair for pair in pairs if is_held_out(pair.graded.context_id) == held_out]


def _group_by_item(pairs: list[GradePair]) -> dict[str, list[GradePair]]:
    """Put several items together under "" too. An item of a single case appears only there."""
    by_item = defaultdict(list)
    for pair in pairs:
        by_item[pair.graded.target.item].append(pair)
    if len(by_item) == 1:
        return by_item
    shared_items = {
        item: item_pairs
        for item, item_pairs in by_item.items()
        if len({pair.graded.context_id for pair in item_pairs}) > 1
    }
    return {"": pairs, **shared_items}


def _format_biases(biases: list[Bias] | None) -> str:
    if biases is None:
        return f"Bias is untested: that needs {MIN_CASES_PER_RATE} cases with comparable replies."
    if not biases:
        return "No significant bias by model or by reply length."
    descriptions = [
        f"{'favours' if bias.difference > 0 else 'penalizes'} {bias.model or 'longer replies'} "
        f"({bias.difference:+.2f} grades, p {format_p_value(bias.p_value)})"
        for bias in biases
    ]
    return f"At equal grades from people, the judge {'; '.join(descriptions)}."


def _build_versions_section(
    run_results: RunResults,
    graded_items: Sequence[GradedItem],
    configs: Mapping[Grader, JudgeConfig | None],
) -> Section:
    by_grader = run_results.grades_by_grader
    common_items = [
        graded
        for graded in _exclude_examples(graded_items, list(configs.values()))
        if all(list_grade_pairs([graded], by_grader[judge]) for judge in configs)
    ]
    rows = []
    for number, (judge, config) in enumerate(configs.items(), start=1):
        pairs = list_grade_pairs(common_items, by_grader[judge])
        kappas = [
            _format_kappa(measure_agreement(_select_pairs(pairs, held_out=held_out)).kappa)
            for held_out in (False, True)
        ]
        rows.append([f"{number} {judge.base_name}", *kappas, _describe_config(config)])
    case_count = len({graded.context_id for graded in common_items})
    return build_section(
        rows,
        title=f"Versions, on the same {format_count(case_count, 'case')}",
        columns=["version", "kappa, tuning", "kappa, held out", "instructions"],
    )


def _describe_config(config: JudgeConfig | None) -> str:
    if config is None:
        return "not stored"
    description = format_count(len(config.instructions.split()), "word")
    if config.examples:
        description += f", {format_count(len(config.examples), 'example')}"
    return description


def _build_matrix_section(item: str, pairs: Sequence[GradePair], scale: Sequence[str]) -> Section:
    counts = Counter((pair.person, pair.judge) for pair in _select_pairs(pairs, held_out=False))
    rows = []
    for person in _GRADES:
        row = [Cell(f"people {person}: {scale[person]}")]
        for judge in _GRADES:
            count = counts[person, judge]
            if count and person != judge:
                selection = MatrixCell(item=item, person_grade=person, judge_grade=judge)
                row.append(Cell(f"{count:,}", TextStyle.BAD, selection))
            else:
                row.append(Cell(f"{count:,}", TextStyle.GOOD if count else TextStyle.DIM))
        rows.append(row)
    return build_section(
        rows,
        title=format_one_line(item) or "All rubric items",
        columns=["grades in tuning cases", *(f"judge {grade}" for grade in _GRADES)],
    )


def _build_agreement_section(pairs: Sequence[GradePair]) -> Section:
    overall = measure_agreement(pairs)
    agreements = {
        "tuning": measure_agreement(_select_pairs(pairs, held_out=False)),
        "held out": measure_agreement(_select_pairs(pairs, held_out=True)),
        "both": overall,
    }
    graded_items = {pair.graded.target: pair.graded for pair in pairs}
    if people_pairs := list_people_pairs(graded_items.values()):
        agreements["people"] = measure_agreement(people_pairs)
    legend = ""
    if overall.missing_case_count:
        legend = (
            f"Too few grades: grade about {format_count(overall.missing_case_count, 'more case')}. "
            f"It takes {MIN_CASE_COUNT}, of which {MIN_CASES_PER_RATE} have a 0 and "
            f"{MIN_CASES_PER_RATE} a 1 or 2."
        )
    rows = [_build_agreement_row(name, agreement) for name, agreement in agreements.items()]
    return build_section(rows, title="", columns=_AGREEMENT_COLUMNS, legend=legend)


def _build_agreement_row(name: str, agreement: JudgeAgreement) -> Row:
    return [
        name,
        f"{agreement.case_count:,}",
        _format_kappa(agreement.kappa),
        _format_rate(agreement.false_pass_rate),
        _format_rate(agreement.false_fail_rate),
    ]


def _format_kappa(kappa: IntervalEstimate | None) -> str:
    return "{:z.2f} ({:z.2f} to {:z.2f})".format(*kappa) if kappa else UNKNOWN_VALUE


def _format_rate(rate: IntervalEstimate | None) -> str:
    return "{} ({} to {})".format(*map(format_percent, rate)) if rate else UNKNOWN_VALUE
