"""Nightly runs of a small suite, for the tests of the gate and of history."""

from tests.conftest import build_cases
from tests.server import build_error

SUITE = build_cases(10, group="all", checks=[{"contains": "right"}])
# The same prompts, with a rubric and no check.
RUBRIC_SUITE = build_cases(10, rubric="Good")


def run_suite_with_pass_count(
    user, pass_count, suite=SUITE, *flags, failing_case_numbers=(), models="a", **fields
):
    """Run `suite`. The first `pass_count` cases pass, and calls in `failing_case_numbers` fail."""

    def respond(request):
        number = int(request.prompt.split()[-1])
        if number in failing_case_numbers:
            return build_error(500)
        return "right" if number <= pass_count else "wrong"

    user.server.script = respond
    user.run(suite, *flags, models=models, code=3 if failing_case_numbers else 0, **fields)


def create_baseline(user, pass_count, suite=SUITE, **fields):
    run_suite_with_pass_count(user, pass_count, suite, **fields)
    user("gate", "--accept")
