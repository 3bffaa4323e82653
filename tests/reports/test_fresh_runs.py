"""The gate passes only on a run that is new: not an old one, and not a copy of the baseline."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.analysis.nights import RUBRIC_SUITE, SUITE, create_baseline, run_suite_with_pass_count
from tests.conftest import build_cases, build_row

OTHER = [{**case, "prompt": f"other {case['prompt']}"} for case in SUITE]


def let_pass(user, hours):
    user.run_sql(f"update runs set started_at = datetime(started_at, '-{hours} hours')")
    user.run_sql(f"update failed_starts set failed_at = datetime(failed_at, '-{hours} hours')")


def two_suites(user):
    run_suite_with_pass_count(user, 10, name="s")
    run_suite_with_pass_count(user, 10, OTHER, name="t")
    user("gate", "1", "--accept")
    user("gate", "--suite", "t", "--accept")


def test_a_later_suite_does_not_hide_an_earlier_one(user):
    two_suites(user)
    run_suite_with_pass_count(user, 0, name="s")
    run_suite_with_pass_count(user, 10, OTHER, name="t")
    report = user("gate", code=1).stdout
    assert re.findall(r"^# Gate: (.*)", report, re.MULTILINE) == ["regression", "stable"]
    user("gate", "--suite", "t")
    user("gate", "--suite", "s", code=1)
    user("gate", "--baseline", "1", code=1)
    user("gate", "--baseline", "2")
    assert "run 3 of s, run 4 of t" in user.expect_error("gate", "--accept")
    assert "no suite 'u'" in user.expect_error("gate", "--suite", "u")
    assert "run 3 is of s" in user.expect_error("gate", "3", "--suite", "t")


def test_a_suite_run_in_parts_is_gated_whole(user):
    for model in "ab":
        run_suite_with_pass_count(user, 10, SUITE, "-m", model, models="ab")
        user("gate", "--accept")
    run_suite_with_pass_count(user, 0, SUITE, "-m", "a", models="ab")
    run_suite_with_pass_count(user, 10, SUITE, "-m", "b", models="ab")
    assert "## a: regression" in user("gate", code=1).stdout


@pytest.mark.parametrize(
    "flags",
    [(), ("--baseline", "1"), ("--against", "a"), ("--suite", "suite")],
)
def test_only_a_named_run_may_be_older_than_a_day(user, flags):
    create_baseline(user, 10, models="ab")
    run_suite_with_pass_count(user, 10, models="ab")
    let_pass(user, hours=23)
    user("gate", *flags)
    let_pass(user, hours=2)
    assert "no run from the past day" in user("gate", *flags, code=3).stdout
    let_pass(user, hours=1000)
    user("gate", *flags, code=3)
    user("gate", "2", *flags)


def test_a_suite_that_stops_running_fails_the_gate_for_a_week(user):
    two_suites(user)
    let_pass(user, hours=25)
    run_suite_with_pass_count(user, 10, OTHER, name="t")
    assert "s has no run from the past day" in user("gate", code=3).stdout
    let_pass(user, hours=7 * 24)
    run_suite_with_pass_count(user, 10, OTHER, name="t")
    user("gate")


@pytest.mark.parametrize("broken", [False, True])
@pytest.mark.parametrize("flags", [(), ("--baseline", "1"), ("--against", "a"), ("--suite", "s")])
def test_yesterdays_run_does_not_stand_in_for_one_that_was_refused(user, broken, flags):
    create_baseline(user, 10, name="s", models="ab")
    run_suite_with_pass_count(user, 10, name="s", models="ab")
    if broken:
        Path("suite.yaml").write_text("cases: [")
    user.expect_error("run", "suite.yaml", "--case", "unknown")
    assert "Gate: no fresh run" in user("gate", *flags, code=3).stdout
    assert "Name the run" in user.expect_error("gate", "--accept")
    user("gate", "2", *flags)
    run_suite_with_pass_count(user, 10, name="s", models="ab")
    user("gate", *flags)


def test_a_new_suite_that_was_refused_fails_the_gate_for_a_day(user):
    create_baseline(user, 10)
    Path("new.yaml").write_text("cases: [")
    user.expect_error("run", "new.yaml")
    run_suite_with_pass_count(user, 10)
    user("gate", code=3)
    user("gate", "--suite", "suite")
    let_pass(user, hours=25)
    run_suite_with_pass_count(user, 10)
    user("gate")


def test_a_mistyped_file_name_counts_only_until_the_next_run(user):
    create_baseline(user, 10)
    user.expect_error("run", "suit.yaml")
    user("gate", code=3)
    run_suite_with_pass_count(user, 10)
    user("gate")


def test_a_demo_is_no_suite_to_gate(user):
    create_baseline(user, 10)
    user("demo", "--db", "tui-eval.db")
    user("gate")
    assert "Run 1 is now" in user("gate", "--accept").stderr


@pytest.mark.parametrize("flag", ["--suite", "--baseline", "--against"])
def test_an_empty_option_is_refused(user, flag):
    create_baseline(user, 10)
    assert f"{flag} is empty" in user.expect_error("gate", flag, "")


def as_format_1(name):
    rows = [json.loads(line) for line in Path(name).read_text().splitlines()]
    for settings in filter(None, (each["settings"] for each in rows)):
        del settings["origin"]
    Path(name).write_text("".join(json.dumps(each) + "\n" for each in rows))


@pytest.mark.parametrize("old_format", [False, True])
def test_a_run_never_passes_against_its_own_export_or_import(user, old_format):
    run_suite_with_pass_count(user, 10)
    user("export", "--replies", "-o", "baseline.jsonl")
    if old_format:
        as_format_1("baseline.jsonl")
    user("import", "baseline.jsonl")
    user("import", "baseline.jsonl", "--db", "ci.db")
    for run in ([], ["1"], ["2"]):
        for given in ("baseline.jsonl", "1", "2"):
            report = user("gate", *run, "--baseline", given, code=3).stdout
            assert "Gate: compared with itself" in report
    user("gate", "--baseline", "baseline.jsonl", "--db", "ci.db", code=3)
    user("gate", "1", "--baseline", "baseline.jsonl", "--db", "ci.db", code=3)
    run_suite_with_pass_count(user, 10)
    user("gate", "--baseline", "baseline.jsonl")
    run_suite_with_pass_count(user, 0)
    user("import", "baseline.jsonl")
    user("gate", "--baseline", "baseline.jsonl", code=1)


def test_the_advice_for_an_ungraded_baseline_file_leads_to_the_true_result(user):
    run_suite_with_pass_count(user, 10, RUBRIC_SUITE, "--db", "home.db")
    user("export", "--replies", "-o", "my base.jsonl", "--db", "home.db")
    run_suite_with_pass_count(user, 0, RUBRIC_SUITE)
    report = user("gate", "--baseline", "my base.jsonl", code=3).stdout
    *steps, last = map(shlex.split, re.findall(r"`tui-eval (.*?)`", report))
    for step in steps:
        if step == ["grade", "--db", "baseline.db"]:
            user.grade_all(lambda *_: 2, db="baseline.db")
        elif step == ["grade", "1"]:
            user.grade_all(lambda *_: 0)
        else:
            user(*step)
    user(*last, code=1)


def test_replies_from_elsewhere_can_be_imported_and_gated_each_night(user):
    good = [build_row(case["id"], "app", grade=2) for case in build_cases(4)]
    user.import_rows(good)
    user("gate", "--baseline", "replies.jsonl", code=3)
    user("gate", "--accept")
    user("export", "--replies", "-o", "baseline.jsonl")
    user.import_rows(good)
    user("gate")
    user("gate", "--baseline", "baseline.jsonl")
    bad = [build_row(case["id"], "app", "no idea", grade=0) for case in build_cases(4)]
    user.import_rows(bad, name="tuesday.jsonl")
    user("gate", "--baseline", "1", code=1)
