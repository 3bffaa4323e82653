"""Check a reply, and redact API keys from the details that Python checks return."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tui_eval.checks.outcome import check_reply
from tui_eval.domain.case import Case
from tui_eval.domain.reply import Outcome
from tui_eval.domain.suite import Suite
from tui_eval.domain.transcript import Transcript
from tui_eval.process.environment import load_variables
from tui_eval.providers.keys import get_known_keys


def check_and_redact_reply(case: Case, transcript: Transcript, suite: Suite) -> Outcome:
    """Check `transcript`. A stored suite has no directory, so its Python checks do not run."""
    directory = Path(suite.path).parent if suite.path else None
    outcome = check_reply(case, transcript, directory)
    if not any(verdict.check == "python" and verdict.detail for verdict in outcome.verdicts):
        return outcome
    keys = get_known_keys(suite.redacted_variables, load_variables())
    # A detail may have been truncated in the middle of a key.
    verdicts = [
        replace(verdict, detail=keys.redact_fragments(verdict.detail))
        for verdict in outcome.verdicts
    ]
    return replace(outcome, verdicts=verdicts)


def list_python_checks(cases: Iterable[Case]) -> list[str]:
    """Return the function name of each Python check in `cases`, with duplicates."""
    return [check["python"] for case in cases for check in case.checks if "python" in check]
