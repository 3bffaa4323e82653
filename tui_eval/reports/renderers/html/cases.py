"""The cases of the report: an outline of each, and the view of each one that is shown."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import NamedTuple

from tui_eval.analysis.grades import list_item_grades
from tui_eval.analysis.scores import RunResults, ScoredReply
from tui_eval.analysis.slices import flatten_metadata
from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.domain.case import Case, CaseSummary
from tui_eval.domain.reply import FAIL, PASS, Reply, ReplyResult, Status
from tui_eval.domain.text import to_json
from tui_eval.domain.transcript import LabelledBlock, list_blocks
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import format_two_decimals
from tui_eval.reports.renderers.html.images import EmbeddedImage
from tui_eval.reports.replies import Annotation, ReviewedReply
from tui_eval.reports.sections import Cell
from tui_eval.reports.selection import describe_outcome, get_cause
from tui_eval.reports.text_style import TextStyle

_MAX_QUESTION_LENGTH = 200
# A longer question keeps both ends, since questions from one template share a prefix.
_QUESTION_PREFIX_LENGTH = 90
_QUESTION_SUFFIX_LENGTH = 60


# Not frozen, since that triples the construction time, which matters in a large run.
@dataclass(kw_only=True, slots=True)
class CaseOutline:
    """Flags that need no reply text. They decide which cases a size-limited page keeps."""

    position: int
    case: CaseSummary
    reply_count: int
    has_failure: bool
    models_disagree: bool
    graders_disagree: bool
    has_note: bool

    @property
    def is_notable(self) -> bool:
        return self.has_failure or self.models_disagree or self.graders_disagree

    @property
    def priority(self) -> tuple[bool, ...]:
        # After `is_notable`, rarer flags rank higher, so that common ones do not displace them.
        return (
            self.is_notable,
            self.has_note,
            self.graders_disagree,
            self.has_failure,
            self.models_disagree,
        )


def _is_failure(reply: ScoredReply) -> bool:
    """Return whether `reply` failed a check, was lost, or was graded 0."""
    result = reply.result
    return reply.grade == 0 or result.status == FAIL or result.lost


def build_case_outlines(table: DecisionTable) -> list[CaseOutline]:
    """Return an outline of each case, in suite order."""
    run_results = table.run_results
    noted_cases = {
        result.case for results in table.replies_with_notes.values() for result in results
    }
    outlines = []
    for position, case in enumerate(run_results.cases):
        replies = run_results.scored[case.id]
        outline = CaseOutline(
            position=position,
            case=case,
            reply_count=len(replies),
            has_failure=any(map(_is_failure, replies)),
            models_disagree=_have_different_scores(run_results, case)
            or _have_different_verdicts(replies),
            graders_disagree=_has_grader_disagreement(run_results, case),
            has_note=case.id in noted_cases,
        )
        outlines.append(outline)
    return outlines


def _have_different_scores(run_results: RunResults, case: CaseSummary) -> bool:
    scores = [
        model_scores[case.id]
        for model_scores in run_results.scores.values()
        if case.id in model_scores
    ]
    return bool(scores) and max(scores) - min(scores) > SCORE_TOLERANCE


def _have_different_verdicts(replies: Sequence[ScoredReply]) -> bool:
    """Return whether one model fails a check and another never does. This needs no grades."""
    results = [reply.result for reply in replies]
    failing = {result.model for result in results if result.status == FAIL}
    if not failing:
        return False
    passing = {result.model for result in results if result.status == PASS}
    return bool(passing - failing)


def _has_grader_disagreement(run_results: RunResults, case: CaseSummary) -> bool:
    graders = run_results.grades_by_grader.values()
    if len(graders) < 2:
        return False
    for result in run_results.results_by_case[case.id]:
        by_grader = [
            list_item_grades(case.rubric, result.reply_hash, grader_grades)
            for grader_grades in graders
        ]
        for grades in zip(*by_grader, strict=True):
            if len(set(grades) - {None}) > 1:
                return True
    return False


class LabelledText(NamedTuple):
    label: str
    text: str


@dataclass(frozen=True, kw_only=True)
class ReplyView:
    reply: Reply
    # One for each repeat with this exact reply.
    results: list[ReplyResult]
    outcome: Cell
    cause: str
    is_failure: bool
    annotations: list[Annotation]

    @property
    def context(self) -> list[LabelledBlock]:
        """The passages of the first turn. Those of a later one are among `blocks`."""
        blocks = takewhile(_is_context, list_blocks(self.reply.transcript.steps))
        return [LabelledBlock("passage", block.text) for block in blocks]

    @property
    def blocks(self) -> list[LabelledBlock]:
        return list(dropwhile(_is_context, list_blocks(self.reply.transcript.steps)))

    @property
    def has_note(self) -> bool:
        return any(annotation.note for annotation in self.annotations)


@dataclass(frozen=True, kw_only=True)
class ModelColumn:
    model: str
    # The model's score on the case, or its status if there is no score.
    result: Cell
    replies: list[ReplyView]
    # Whether the model is wrong on the case, and another model is right.
    is_avoidable_mistake: bool


@dataclass(frozen=True, kw_only=True)
class CaseView:
    case: Case
    outline: CaseOutline
    question: str
    # The system prompt, messages, expected value and reference.
    context: list[LabelledText]
    metadata: list[tuple[str, str]]
    images: list[EmbeddedImage]
    columns: list[ModelColumn]


def build_case_view(
    table: DecisionTable,
    *,
    outline: CaseOutline,
    case: Case,
    reviewed: Sequence[ReviewedReply],
    images: list[EmbeddedImage],
    avoidable_cases: Mapping[str, Collection[str]],
) -> CaseView:
    by_model = defaultdict[str, dict[int, ReviewedReply]](dict)
    for entry in reviewed:
        by_model[entry.reply.model][entry.reply.repeat] = entry

    run_results = table.run_results
    columns = []
    for model in table.ranking:
        scored = run_results.scored_by_model[model].get(case.id, [])
        column = ModelColumn(
            model=model,
            result=_build_result_cell(
                outline, scored, score=run_results.scores[model].get(case.id)
            ),
            replies=list(_iter_distinct_replies(outline, scored, by_repeat=by_model[model])),
            is_avoidable_mistake=case.id in avoidable_cases[model],
        )
        columns.append(column)
    return CaseView(
        case=case,
        outline=outline,
        question=_get_question(case),
        context=list(_iter_context(case, default_system=get_shared_system(table))),
        metadata=list(flatten_metadata(case.metadata)),
        images=images,
        columns=columns,
    )


def get_shared_system(table: DecisionTable) -> str:
    return str(table.run.settings.defaults.get("system") or "")


def _get_question(case: Case) -> str:
    user_texts = [message.text for message in case.messages if message.role == "user"]
    if not user_texts:
        return ""
    question = " ".join(user_texts[-1].split())
    if len(question) <= _MAX_QUESTION_LENGTH:
        return question
    return _elide_middle(question)


def _elide_middle(question: str) -> str:
    start = question[:_QUESTION_PREFIX_LENGTH]
    end = question[-_QUESTION_SUFFIX_LENGTH:]
    # Drop the partial words at the cuts.
    start = start.rsplit(" ", maxsplit=1)[0]
    end = end.split(" ", maxsplit=1)[-1]
    return f"{start} … {end}"


def _iter_context(case: Case, *, default_system: str) -> Iterator[LabelledText]:
    if case.shared_system not in ("", default_system):
        yield LabelledText("system", case.shared_system)
    for message in case.messages:
        if text := message.text:
            yield LabelledText(message.role, text)
    for turn in case.turns:
        yield LabelledText("later turn", turn)
    if case.simulated_user:
        yield LabelledText("simulated user", case.simulated_user["instructions"])
    if isinstance(case.expected, str):
        yield LabelledText("expected", case.expected)
    elif case.expected is not None:
        yield LabelledText("expected", to_json(case.expected))
    if case.reference:
        yield LabelledText("reference", case.reference)


def _build_result_cell(
    outline: CaseOutline, scored: Sequence[ScoredReply], *, score: float | None
) -> Cell:
    if not scored:
        return Cell("no reply", TextStyle.DIM)
    if score is not None:
        return Cell(format_two_decimals(score), _get_score_style(score))
    failed = sum(reply.result.status == Status.FAIL for reply in scored)
    if failed == len(scored):
        return Cell("failed", TextStyle.BAD)
    if failed:
        return Cell(f"{failed} of {len(scored)} failed", TextStyle.WARNING)
    received = [reply for reply in scored if not reply.result.lost]
    if not received:
        return Cell("error", TextStyle.BAD)
    return Cell(describe_outcome(outline.case, received[0]), TextStyle.DIM)


def _get_score_style(score: float | None) -> TextStyle:
    if score is None:
        return TextStyle.DIM
    if score == 1:
        return TextStyle.GOOD
    return TextStyle.BAD if score == 0 else TextStyle.WARNING


def _iter_distinct_replies(
    outline: CaseOutline,
    scored: Sequence[ScoredReply],
    *,
    by_repeat: dict[int, ReviewedReply],
) -> Iterator[ReplyView]:
    identical = defaultdict[tuple[str, Status, str | None], list[ScoredReply]](list)
    for reply in scored:
        result = reply.result
        identical[result.reply_hash, result.status, result.cause].append(reply)

    for copies in identical.values():
        first = copies[0]
        reviewed = by_repeat[first.result.repeat]
        failed = _is_failure(first)
        style = TextStyle.BAD if failed else _get_score_style(first.score)
        yield ReplyView(
            reply=reviewed.reply,
            results=[copy.result for copy in copies],
            outcome=Cell(describe_outcome(outline.case, first), style),
            cause=get_cause(first.result) if first.result.cause else "",
            is_failure=failed,
            annotations=reviewed.annotations,
        )


def _is_context(block: LabelledBlock) -> bool:
    return block.label == "context"
