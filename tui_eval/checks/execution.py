"""Run a case's checks. A check that raises or is unknown produces a crashed verdict."""

from collections.abc import Sequence
from dataclasses import replace

from tui_eval.checks import subprocess_worker
from tui_eval.checks.answer import find_missing_answer, is_refusal, is_refused
from tui_eval.checks.kind import BatchRunner, ReplyToCheck
from tui_eval.checks.registry import UnknownCheckError, get_kind
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json
from tui_eval.domain.transcript import StepKind

_MAX_ERROR_LENGTH = 500


def run_checks(checks: Sequence[Json], reply: ReplyToCheck) -> list[Verdict]:
    """Return one verdict per check, in order, followed by any extra `BatchRunner` verdicts."""
    verdicts = []
    # By kind name, the `BatchRunner` verdicts that are not yet in `verdicts`.
    pending_verdicts: dict[str, list[Verdict]] = {}
    for check in checks:
        try:
            kind = get_kind(check)
        except UnknownCheckError as error:
            verdicts.append(Verdict.crashed("unknown", str(error)))
            continue
        if isinstance(kind.run, BatchRunner):
            if kind.name not in pending_verdicts:
                pending_verdicts[kind.name] = _run_batch(kind.run, kind.name, checks, reply)
            verdicts.append(pending_verdicts[kind.name].pop(0))
            continue
        try:
            verdicts.append(kind.run(check, reply))
        except Exception as error:
            verdicts.append(build_crash_verdict(kind.name, error))
    for extra_verdicts in pending_verdicts.values():
        verdicts += extra_verdicts
    return verdicts


def _run_batch(
    batch_runner: BatchRunner,
    kind_name: str,
    checks: Sequence[Json],
    reply: ReplyToCheck,
) -> list[Verdict]:
    matching_checks = [check for check in checks if kind_name in check and _is_known(check)]
    try:
        return batch_runner.run_all(matching_checks, reply)
    except Exception as error:
        return [build_crash_verdict(kind_name, error)] * len(matching_checks)


def _is_known(check: Json) -> bool:
    try:
        get_kind(check)
    except UnknownCheckError:
        return False
    return True


def build_crash_verdict(check_name: str, error: Exception) -> Verdict:
    reason = str(error)
    if not isinstance(error, subprocess_worker.WorkerCrashError):
        reason = f"{type(error).__name__}: {reason}"
    detail = f"the {check_name} check crashed: {reason[:_MAX_ERROR_LENGTH]}"
    return Verdict.crashed(check_name, detail)


def check_for_non_answer(checks: Sequence[Json], reply: ReplyToCheck) -> Verdict | None:
    """Return a failed verdict if `reply` has no answer, unless `checks` expect such a reply."""
    completion = reply.completion
    failure = find_missing_answer(completion, check_name="reply")
    # An unknown check may expect this reply. Its crashed verdict leaves the score unknown.
    if failure is None or not all(map(_is_known, checks)):
        return None
    if _ends_with_tool_calls(reply) and _is_tool_call_an_answer(checks, reply):
        return None
    if reply.answer_text.strip():
        return None if _expects_refusal(checks, reply) else failure
    for check in checks:
        kind = get_kind(check)
        try:
            if kind.expects_empty_reply(check):
                return None
        except Exception as error:
            return build_crash_verdict(kind.name, error)
    return failure


def _ends_with_tool_calls(reply: ReplyToCheck) -> bool:
    """Return whether the model's last action was a tool call that its harness could act on."""
    steps = reply.transcript.steps
    index = reply.transcript.answer_index
    completion = steps[index].completion
    if is_refused(completion):
        return False
    if completion.truncated or completion.is_still_thinking:
        # The loop runs no call of a truncated step.
        return bool(completion.tool_calls) and not reply.case.tool_handlers
    return bool(completion.tool_calls) or (index > 0 and steps[index - 1].kind is StepKind.TOOL)


def _is_tool_call_an_answer(checks: Sequence[Json], reply: ReplyToCheck) -> bool:
    """Return whether a rubric or a check can expect tool calls, or no check reads the text."""
    if reply.case.rubric:
        return True
    kinds = [get_kind(check) for check in checks]
    if any(kind.can_expect_tool_calls for kind in kinds):
        return True
    return not any(kind.reads_text for kind in kinds)


def _expects_refusal(checks: Sequence[Json], reply: ReplyToCheck) -> bool:
    """Return whether some check passes on the refusal's text and fails on an empty reply."""
    # Other text that a content filter stopped is a partial answer, not a refusal.
    if not (reply.completion.refused or is_refusal(reply.answer_text)):
        return False
    candidates = [check for check in checks if get_kind(check).can_expect_refusal]
    empty_reply = replace(reply, answer_text="", completion=replace(reply.completion, output=""))
    pairs = zip(run_checks(candidates, reply), run_checks(candidates, empty_reply), strict=True)
    return any(verdict.passed and empty_verdict.passed is False for verdict, empty_verdict in pairs)
