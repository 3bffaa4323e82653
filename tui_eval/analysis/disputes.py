"""The items on which people's grades differ, in an order that does not reveal the models."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from operator import attrgetter

from tui_eval.analysis.grades import list_original_grades
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import RULINGS_GRADER, GradeTarget
from tui_eval.domain.reply import ERROR, ReplyResult

# A rubric item's text, and a reply's hash.
ItemReplyKey = tuple[str, str]


@dataclass(frozen=True, kw_only=True, slots=True)
class Dispute:
    target: GradeTarget
    is_ruled: bool
    # Whether it has no ruling, or a grade has changed since its ruling.
    is_open: bool


def find_disputes(run_results: RunResults, *, regraded: Collection[ItemReplyKey]) -> list[Dispute]:
    """Return the disputes in grading order, ruled ones included, with identical replies once."""
    rulings = run_results.grades_by_grader.get(RULINGS_GRADER, {})
    ruled = {(item, reply_hash) for item, by_reply in rulings.items() for reply_hash in by_reply}
    remaining_keys = ruled | _find_differing_items(run_results)
    if not remaining_keys:
        return []
    disputes = []
    for case, result in iter_in_grading_order(run_results):
        for item in case.rubric:
            key = (item.text, result.reply_hash)
            if key not in remaining_keys:
                continue
            remaining_keys.remove(key)
            target = GradeTarget(
                case=case.id,
                repeat=result.repeat,
                model=result.model,
                reply_hash=result.reply_hash,
                item=item.text,
            )
            is_ruled = key in ruled
            is_open = not is_ruled or key in regraded
            disputes.append(Dispute(target=target, is_ruled=is_ruled, is_open=is_open))
    return disputes


def _find_differing_items(run_results: RunResults) -> set[ItemReplyKey]:
    people = list_original_grades(run_results.grades_by_grader)
    if len(people) < 2:
        return set()
    first_grades: dict[ItemReplyKey, int] = {}
    differing = set()
    for grades in people:
        for item, by_reply in grades.items():
            for reply_hash, grade in by_reply.items():
                key = (item, reply_hash)
                if first_grades.setdefault(key, grade) != grade:
                    differing.add(key)
    return differing


def iter_in_grading_order(run_results: RunResults) -> Iterator[tuple[CaseSummary, ReplyResult]]:
    """Yield by rank and then in pane order, since the order of the models would reveal them."""
    models = run_results.run.model_names
    for case in sorted(run_results.cases, key=attrgetter("rank")):
        results = run_results.results_by_case[case.id]
        for model_index in case.pane_order:
            for result in results:
                if result.model == models[model_index] and result.status != ERROR:
                    yield case, result
