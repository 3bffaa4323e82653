"""The repair request, which sends a JSON error back to the model but never the expected value."""

from dataclasses import replace

from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import Message
from tui_eval.domain.reply import Cause, Outcome, Reply, Status
from tui_eval.domain.transcript import Step, StepKind
from tui_eval.providers.apis.continuation import BLANK_PLACEHOLDER, continue_request
from tui_eval.providers.request import Request

# Any other status leaves the result of the repair unknown.
_REPAIR_PASSED = {Status.PASS: True, Status.FAIL: False}


def build_repair(completion: Completion, *, outcome: Outcome) -> Step:
    return Step(completion, StepKind.REPAIR, passed=_REPAIR_PASSED.get(outcome.status))


def needs_repair(case: Case, reply: Reply) -> bool:
    if not case.repair or _get_json_error(reply) is None:
        return False
    return _get_repair_completion(reply) is None


def is_repair_undecided(reply: Reply) -> bool:
    """Return whether the repair request was answered, but a check of that answer crashed."""
    repair = reply.transcript.repair
    return repair is not None and repair.passed is None and repair.completion.error is None


def find_reusable_repair(earlier: Reply | None, reply: Reply) -> Completion | None:
    """Return the completion of `earlier`'s repair step, if its request would be identical."""
    if earlier is None or _get_json_error(earlier) != _get_json_error(reply):
        return None
    return _get_repair_completion(earlier)


def build_repair_request(request: Request, reply: Reply) -> Request:
    """Return `request` continued with the reply and its JSON error."""
    # A case that expects JSON has that check's verdict first.
    error = reply.outcome.verdicts[0].detail
    text = reply.completion.answer
    answer = Message.from_text("assistant", text if text.strip() else BLANK_PLACEHOLDER)
    error_turn = Message.from_text(
        "user", f"That reply is not usable: {error}. Send only the corrected JSON."
    )
    request = continue_request(request, reply.transcript.steps[: reply.transcript.answer_index])
    return replace(request, messages=[*request.messages, answer, error_turn])


def _get_json_error(reply: Reply) -> str | None:
    """Return the reply's JSON error, if it can be detected without the expected value."""
    if not reply.outcome.verdicts:
        return None
    verdict = reply.outcome.verdicts[0]
    if verdict.check != "json" or verdict.passed is not False:
        return None
    # Reporting a wrong value would reveal the expected one, and an unfinished loop has no answer.
    if verdict.cause in (Cause.WRONG_VALUE, Cause.MAX_STEPS, Cause.UNSENT_TURN):
        return None
    return verdict.detail


def _get_repair_completion(reply: Reply) -> Completion | None:
    """Return None if no repair request was sent, or if its call failed."""
    repair = reply.transcript.repair
    return None if repair is None or repair.completion.error else repair.completion
