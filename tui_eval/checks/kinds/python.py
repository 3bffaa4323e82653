"""The `python` check: call a user-defined function in a subprocess."""

from tui_eval.checks import subprocess_worker
from tui_eval.checks.kind import LoadContext, ReplyToCheck
from tui_eval.checks.kinds.python_child import call_check
from tui_eval.checks.kinds.python_source import compute_python_source_id
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json

PYTHON_TIMEOUT_SECONDS = 10


def validate(check: Json, context: LoadContext) -> list[Json]:
    # The source hash lets the gate distinguish an edited check from a changed model.
    source_id = compute_python_source_id(context.suite_directory, check["python"])
    return [check | {"source": source_id}]


def run(check: Json, reply: ReplyToCheck) -> Verdict:
    if reply.suite_directory is None:
        return Verdict.crashed("python", "Python checks run only from the suite's own file")
    file, _, function_name = check["python"].rpartition(":")
    score, reason = subprocess_worker.call(
        call_check,
        str(reply.suite_directory / file),
        function_name,
        reply.answer_text,
        _build_case_argument(reply),
        _build_named_arguments(reply),
        timeout_seconds=PYTHON_TIMEOUT_SECONDS,
    )
    if score is None:
        return Verdict.failed("python", reason)
    if score >= check.get("pass_at", 1):
        return Verdict(check="python", passed=True, score=score, detail=reason)
    detail = reason or f"{function_name} returned {score:g}"
    return Verdict(check="python", passed=False, score=score, cause="python", detail=detail)


def _build_case_argument(reply: ReplyToCheck) -> Json:
    """Build the dictionary that is passed as the second argument of the user's function."""
    case = reply.case
    return {
        "id": case.id,
        "group": case.group,
        "prompt": case.prompt,
        "expected": case.expected,
        "tool_calls": [use.call.to_json() for use in reply.transcript.tool_uses],
    }


def _build_named_arguments(reply: ReplyToCheck) -> Json:
    """Build the values that the user's function gets if it has a parameter of that name."""
    return {
        "transcript": reply.transcript.serialize_messages(),
        "context": reply.transcript.context,
        "reference": reply.case.reference,
        "metadata": reply.case.metadata,
    }
