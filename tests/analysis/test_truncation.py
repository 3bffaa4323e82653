"""The token cap never makes a gate pass, and never supports a claim about two runs."""

import pytest

from tests.conftest import build_row

PASSED = {"status": "pass"}
FAILED = {"status": "fail"}
TRUNCATED = {"status": "fail", "finish_reason": "length"}


def import_run(user, outcomes, *, text, model="a"):
    rows = [
        build_row(f"c{index}", model, f"{text} {index}", **outcome)
        for index, outcome in enumerate(outcomes)
    ]
    user.import_rows(rows)


@pytest.mark.parametrize(
    ("old", "new", "status", "code"),
    [
        ([PASSED] * 5 + [TRUNCATED] * 5, [PASSED] * 5 + [FAILED] * 5, "truncated baseline", 3),
        ([PASSED] * 5 + [FAILED] * 5, [PASSED] * 5 + [FAILED] * 5, "stable", 0),
        ([PASSED] * 5 + [TRUNCATED] * 5, [PASSED] * 10, "stable", 0),
        ([PASSED] * 9 + [TRUNCATED], [PASSED] * 9 + [FAILED], "stable", 0),
        ([PASSED] * 9 + [TRUNCATED], [FAILED] * 10, "regression", 1),
        ([PASSED] * 10, [PASSED] * 5 + [TRUNCATED] * 5, "regression", 1),
    ],
)
def test_a_pass_holds_if_the_truncated_replies_of_the_baseline_score_1(
    user, old, new, status, code
):
    import_run(user, old, text="old")
    import_run(user, new, text="new")
    assert user("gate", 2, "--baseline", 1, code=code).stdout.startswith(f"# Gate: {status}\n")


def test_a_truncated_reply_that_is_in_both_runs_cancels_out(user):
    import_run(user, [PASSED] * 5 + [TRUNCATED] * 5, text="same")
    user("gate", "--accept")
    import_run(user, [PASSED] * 5 + [TRUNCATED] * 5, text="same")
    assert user("gate").stdout.startswith("# Gate: stable\n")


@pytest.mark.parametrize("run_ids", [(1, 2), (2, 1)])
def test_truncated_replies_count_against_a_claim(user, run_ids):
    import_run(user, [TRUNCATED] * 10, text="old")
    import_run(user, [PASSED] * 10, text="new")
    report = user("history", "--compare", *run_ids).stdout
    assert "more cases than chance explains" not in report
    assert "10 cases with truncated replies" in report


def test_a_truncated_reply_counts_if_no_higher_score_changes_the_direction(user):
    import_run(user, [{"grade": 1, "finish_reason": "length"}] * 10, text="old")
    import_run(user, [{"grade": 0}] * 10, text="new")
    assert "Run 2 is worse on more cases" in user("history", "--compare", 1, 2).stdout
