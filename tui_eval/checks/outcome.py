"""Check a reply against its case, distinguishing call errors, crashed checks and failed checks."""

import json
from dataclasses import replace
from pathlib import Path

from tui_eval.checks.answer import find_missing_answer, is_refused
from tui_eval.checks.execution import build_crash_verdict, check_for_non_answer, run_checks
from tui_eval.checks.json.metrics import build_non_json_metrics, check_json
from tui_eval.checks.json.schema import has_patterns
from tui_eval.checks.kind import ReplyToCheck
from tui_eval.checks.kinds import similar
from tui_eval.checks.labels import check_label, list_predictions
from tui_eval.checks.registry import KINDS
from tui_eval.domain.case import Case
from tui_eval.domain.completion import MALFORMED_OUTPUT_FINISH_REASONS, Completion
from tui_eval.domain.reply import NO_JSON_METRICS, Cause, JsonMetrics, Outcome, Status, Verdict
from tui_eval.domain.text import fix_surrogates
from tui_eval.domain.transcript import MAX_STEPS_FINISH_REASON, StepKind, Transcript

_MAX_INLINE_REPLY_LENGTH = 20_000
_SLOW_KINDS = frozenset(kind.name for kind in KINDS.values() if kind.may_be_slow)


def is_potentially_slow(case: Case, completion: Completion) -> bool:
    """Return whether to run the checks in a thread, so they do not inflate other calls' latency."""
    if len(completion.output) > _MAX_INLINE_REPLY_LENGTH:
        return True
    if not all(map(_SLOW_KINDS.isdisjoint, case.checks)):
        return True
    return has_patterns(json.dumps([case.schema, case.schema_files, case.tools]))


def check_reply(case: Case, transcript: Transcript, directory: Path | None = None) -> Outcome:
    """Run the checks of `case`. Python checks run only if the suite's `directory` is given."""
    completion = transcript.completion
    if completion.error is not None:
        return Outcome(status=Status.ERROR, cause=completion.error_cause)
    outcome = _check_for_incomplete_reply(case, transcript)
    # An application would get no label from an incomplete or refused reply, whatever its text.
    answer = "" if outcome or is_refused(completion) else completion.answer
    outcome = outcome or _check_answer(case, transcript, directory)
    if predictions := list_predictions(case, answer):
        first, *others = outcome.verdicts
        return replace(outcome, verdicts=[replace(first, predictions=predictions), *others])
    return outcome


def _check_for_incomplete_reply(case: Case, transcript: Transcript) -> Outcome | None:
    completion = transcript.completion
    if completion.finish_reason == MAX_STEPS_FINISH_REASON:
        detail = f"still calling tools after {case.max_steps} steps, which is 'max_steps'"
        return _build_failed_outcome(case, detail, cause=Cause.MAX_STEPS)
    if completion.finish_reason in MALFORMED_OUTPUT_FINISH_REASONS:
        cause = completion.finish_reason
        detail = f"the provider rejected the model's output as malformed ({cause})"
        return _build_failed_outcome(case, detail, cause=cause)
    if case.turns and (detail := _describe_unsent_turn(case, transcript)):
        return _build_failed_outcome(case, detail, cause=Cause.UNSENT_TURN)
    return None


def _check_answer(case: Case, transcript: Transcript, directory: Path | None) -> Outcome:
    completion = transcript.completion
    reply = ReplyToCheck(
        answer_text=completion.answer,
        completion=completion,
        transcript=transcript,
        case=case,
        suite_directory=directory,
    )
    if case.expects_json:
        return _check_json_reply(reply)
    return _check_text_reply(reply)


def _describe_unsent_turn(case: Case, transcript: Transcript) -> str:
    """A check would pass without the turn that tests it. A refusal has its own cause."""
    later_turn_count = sum(step.kind is StepKind.USER for step in transcript.steps)
    calls = transcript.completion.tool_calls
    if not calls or later_turn_count >= len(case.turns):
        return ""
    names = ", ".join(call.name for call in calls)
    step_number = len(transcript.model_completions)
    return f"step {step_number}: calling {names} ended the reply before turn {later_turn_count + 2}"


def build_interrupted_outcome() -> Outcome:
    verdict = Verdict.crashed("all", "the run was stopped before the checks ended")
    return combine_verdicts([verdict])


def mark_check_pending(outcome: Outcome) -> Outcome:
    """Mark `outcome` as unchecked, so that storage can replace it even after a failure."""
    return replace(
        outcome,
        status=Status.UNCHECKED,
        cause=Cause.CHECK_CRASHED,
        check_score=None,
    )


def apply_cosines(case: Case, outcome: Outcome, cosines: similar.Cosines) -> Outcome:
    """Resolve the pending `similar` verdicts of `outcome` without rerunning the other checks."""
    verdicts = list(similar.resolve_verdicts(case, outcome, cosines))
    json_metrics = outcome.json_metrics
    if json_metrics != NO_JSON_METRICS and json_metrics.after_cleanup is None:
        # `after_cleanup` was None only because of the other verdicts.
        json_metrics = _apply_other_checks(json_metrics, verdicts[1:])
    return combine_verdicts(verdicts, json_metrics)


def _check_text_reply(reply: ReplyToCheck) -> Outcome:
    case = reply.case
    checks = case.checks
    if case.labels:
        non_answer = find_missing_answer(reply.completion, check_name="reply")
        verdict = non_answer or check_label(case, reply.answer_text)
        return combine_verdicts([verdict, *run_checks(checks, reply)])
    if case.expected is not None:
        checks = [{"equals": case.expected}, *checks]
    if not checks:
        # With no checks, even an empty reply is left to the grader.
        return Outcome(status=Status.UNCHECKED, verdicts=[])
    verdicts = run_checks(checks, reply)
    non_answer = check_for_non_answer(checks, reply)
    if non_answer:
        verdicts.insert(0, non_answer)
    return combine_verdicts(verdicts)


def _check_json_reply(reply: ReplyToCheck) -> Outcome:
    try:
        json_verdict, json_metrics = check_json(reply.case, reply.completion)
    except Exception as error:
        json_verdict = build_crash_verdict("json", error)
        json_metrics = NO_JSON_METRICS
    other_verdicts = run_checks(reply.case.checks, reply)
    if json_metrics.after_cleanup:
        json_metrics = _apply_other_checks(json_metrics, other_verdicts)
    return combine_verdicts([json_verdict, *other_verdicts], json_metrics)


def _apply_other_checks(json_metrics: JsonMetrics, verdicts: list[Verdict]) -> JsonMetrics:
    """Set `after_cleanup` from `verdicts`: it is true only if the other checks pass too."""
    results = {verdict.passed for verdict in verdicts}
    if False in results:
        return replace(json_metrics, after_cleanup=False)
    if None in results:
        return replace(json_metrics, after_cleanup=None)
    return replace(json_metrics, after_cleanup=True)


def _build_failed_outcome(case: Case, detail: str, *, cause: str) -> Outcome:
    """Fail a reply from which an application would receive only an error."""
    if case.expects_json:
        verdict = Verdict.failed("json", detail, cause=cause)
        return combine_verdicts([verdict], build_non_json_metrics(case))
    return combine_verdicts([Verdict.failed("reply", detail, cause=cause)])


def combine_verdicts(
    verdicts: list[Verdict], json_metrics: JsonMetrics = NO_JSON_METRICS
) -> Outcome:
    """Combine one or more verdicts into an outcome, whose score is their minimum."""
    verdicts = [_sanitize_detail(verdict) for verdict in verdicts]
    failures = [verdict for verdict in verdicts if verdict.passed is False]
    scores = [verdict.score for verdict in verdicts if verdict.score is not None]
    min_score = min(scores, default=None)
    status, cause = Status.PASS, None
    # A failed check decides the status, regardless of any crashed check.
    if failures:
        status, cause = Status.FAIL, failures[0].cause
    elif any(verdict.passed is None for verdict in verdicts):
        status, cause, min_score = Status.UNCHECKED, Cause.CHECK_CRASHED, None
    return Outcome(
        status=status,
        cause=cause,
        check_score=min_score,
        verdicts=verdicts,
        json_metrics=json_metrics,
    )


def _sanitize_detail(verdict: Verdict) -> Verdict:
    """Replace lone surrogates in `verdict.detail`, which SQLite cannot store."""
    if verdict.detail.isascii():
        return verdict
    return replace(verdict, detail=fix_surrogates(verdict.detail))
