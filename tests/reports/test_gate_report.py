"""What the gate's report says."""

import subprocess

import pytest

from tests.analysis.nights import RUBRIC_SUITE, SUITE, create_baseline, run_suite_with_pass_count
from tests.terminal import COMMAND


def test_a_change_within_the_spread_of_repeats_is_called_so(user):
    user.server.set_responses(*["right", "wrong"] * 4, "wrong", "wrong", "right", "wrong")
    for _ in range(2):
        user.run(SUITE[:1], "--concurrency", "1", models="a", repeats=6)
    assert "within what repeats already vary by" in user("gate", "--baseline", "1").stdout


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_report_says_when_it_cannot_tell_noise_from_change(user, repeats):
    create_baseline(user, 10, repeats=repeats)
    run_suite_with_pass_count(user, 10, repeats=repeats)
    assert ("cannot tell noise from change" in user("gate").stdout) == (repeats == 1)


def test_the_gate_names_the_run_that_needs_grading(user):
    create_baseline(user, 10, RUBRIC_SUITE)
    run_suite_with_pass_count(user, 0, RUBRIC_SUITE)
    user.grade_all(lambda *_: 0)
    assert "with `tui-eval grade 1`, then" in user("gate", code=3).stdout


def test_a_reader_that_stops_early_does_not_change_the_exit_code(user):
    create_baseline(user, 10)
    run_suite_with_pass_count(user, 0)
    with subprocess.Popen([*COMMAND, "gate"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 1
