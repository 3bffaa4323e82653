"""Whether one run scores higher than another, and what changed between them."""

from pathlib import Path

from tests.analysis.nights import RUBRIC_SUITE, SUITE, create_baseline, run_suite_with_pass_count
from tests.conftest import build_cases
from tests.screens import Window

CLAIM = "more cases than chance explains"
CHECK = [{"contains": "right"}]


def compare_runs(user, old=1, new=2):
    return user("history", "--compare", old, new).stdout


def test_the_verdict_comes_first_then_the_diff_and_then_the_replies(user):
    run_suite_with_pass_count(user, 2, defaults={"system": "Be kind."})
    run_suite_with_pass_count(user, 9, defaults={"system": "Be right."})
    report = compare_runs(user)
    parts = [
        f"a: 7 better, 0 worse, 3 the same. Run 2 is better on {CLAIM}.",
        "- Be [-kind-].\n+ Be {+right+}.",
        "### c3, a: 0.00 → 1.00, increased\n\n```text\nquestion 3\n```\n\nRun 1:\n\n```text\nwrong",
    ]
    indexes = [report.index(part) for part in parts]
    assert indexes == sorted(indexes)
    assert "### c1," not in report
    assert f"Run 1 is worse on {CLAIM}" in compare_runs(user, 2, 1)


def test_models_repeats_and_identical_cases_add_no_evidence(user):
    copies = [{**case, "id": case["id"] + "-copy"} for case in SUITE]
    for right in (0, 6):
        run_suite_with_pass_count(user, right, SUITE + copies, models="ab", repeats=3)
    report = compare_runs(user)
    assert report.count("6 better, 0 worse, 4 the same. That could be chance.") == 2


def test_extra_repeats_cannot_make_a_model_look_worse(user):
    run_suite_with_pass_count(user, 10)
    user.server.set_responses(*["right"] * 10, "wrong")
    user.run(SUITE, "--concurrency", "1", models="a", repeats=2)
    assert "0 better, 0 worse, 10 the same" in compare_runs(user)


def test_lost_replies_count_against_a_claim(user):
    run_suite_with_pass_count(user, 0)
    run_suite_with_pass_count(user, 7, failing_case_numbers=[9, 10])
    report = compare_runs(user)
    assert "7 better, 0 worse, 1 the same. It is too early" in report
    assert "2 cases with lost replies" in report


def test_ungraded_replies_are_counted_apart(user):
    run_suite_with_pass_count(user, 0, RUBRIC_SUITE)
    run_suite_with_pass_count(user, 8, RUBRIC_SUITE)
    assert "0 better, 0 worse, 2 the same. It is too early" in compare_runs(user)
    assert "8 cases ungraded" in compare_runs(user)


def test_reused_replies_count_only_against_a_run_that_did_not_make_them(user):
    run_suite_with_pass_count(user, 0)
    run_suite_with_pass_count(user, 10)
    run_suite_with_pass_count(user, 0, SUITE[:9], "--reuse", "2")
    assert "9 cases with the same replies, reused" in compare_runs(user, 2, 3)
    assert "9 better" in compare_runs(user, 1, 3)
    assert "1 case that only run 1 has (c10)" in compare_runs(user, 1, 3)


def test_an_easier_check_is_not_a_better_model(user):
    run_suite_with_pass_count(user, 0)
    run_suite_with_pass_count(user, 0, build_cases(10, checks=[{"contains": "r"}]))
    report = compare_runs(user)
    assert "0 better, 0 worse, 0 the same" in report
    assert "increased, case edited" in report
    assert '+ {"contains": "{+r+}"}' in report


def test_a_swapped_model_is_compared_with_the_one_it_replaced(user):
    run_suite_with_pass_count(user, 0, models="a")
    run_suite_with_pass_count(user, 10, models="b")
    assert "a → b: 10 better" in compare_runs(user)


def test_an_edit_of_a_datasets_template_is_shown_once(user):
    Path("rows.csv").write_text("n\n" + "".join(f"{number}\n" for number in range(40)))
    for prompt in ("Say {{ n }}", "Say briefly {{ n }}"):
        run_suite_with_pass_count(
            user, 5, [{"id": "t", "dataset": "rows.csv", "prompt": prompt, "checks": CHECK}]
        )
    report = compare_runs(user)
    assert report.count("```diff") == 1
    assert "question, in 40 cases" in report


def test_the_gate_shows_the_changed_end_of_a_long_system_prompt_once(user):
    rules = "Follow this long rule closely.\n" * 9
    create_baseline(user, 10, models="ab", defaults={"system": rules + "Be kind."})
    user("export", "--replies", "-o", "old.jsonl")
    run_suite_with_pass_count(user, 10, models="ab", defaults={"system": rules + "Be ``` brief."})
    for flags in ([], ["--baseline", "old.jsonl"]):
        report = user("gate", *flags).stdout
        assert report.count("- Be [-kind-].\n+ Be {+``` brief+}.\n````\n") == 1


def test_history_says_what_changed_from_the_run_before(user):
    run_suite_with_pass_count(user, 10, RUBRIC_SUITE)
    run_suite_with_pass_count(user, 10, RUBRIC_SUITE, defaults={"system": "Hi"})
    run_suite_with_pass_count(user, 10, build_cases(9, rubric="Fine"), defaults={"system": "Hi"})
    report = user("history").stdout
    assert "| 3   | rubric, 1 case dropped |" in report
    assert "| 2   | system prompt  " in report


def test_asks_are_listed_only_when_asked_for(user):
    run_suite_with_pass_count(user, 10)
    run_suite_with_pass_count(user, 10, SUITE[:1])
    user.run_sql("update runs set source = 'ask', suite = 'ask' where id = 2")
    assert "# ask" not in user("history").stdout
    assert "question 1" in user("history", "--suite", "ask").stdout


def test_a_label_names_a_run_and_stays_text(user):
    run_suite_with_pass_count(user, 0, SUITE, "--label", "<b>old</b>")
    run_suite_with_pass_count(user, 10)
    user("history", "--label", "2", "new\none")
    assert user.export_table()["label"] == "new one"
    assert r"Run 1 “\<b>old\</b>” → run 2 “new one”" in compare_runs(user, "<b>old</b>", "new one")
    assert "&lt;b&gt;old" in user("export", "1", "--format", "html").stdout
    assert "no run has the label 'nw'" in user.expect_error("history", "--compare", "1", "nw")
    user("history", "--label", "1", "new one")
    assert "runs 1, 2 all have" in user.expect_error("history", "--compare", "1", "new one")


def run_two_prompts_with_same_replies(user):
    for system in ("Be kind.", "Be curt."):
        run_suite_with_pass_count(user, 10, RUBRIC_SUITE, defaults={"system": system})


def test_a_stricter_grader_is_not_a_worse_run(user):
    run_two_prompts_with_same_replies(user)
    user.grade_all(lambda *_: 2, grader="mild", run=1)
    user.grade_all(lambda *_: 1, grader="strict", run=2)
    report = compare_runs(user)
    assert CLAIM not in report
    assert "10 cases that nobody has graded in both runs" in report
    gate = user("gate", "2", "--baseline", "1", code=3).stdout
    assert "Not graded by the same people in both runs: c1, c2" in gate


def test_a_lenient_grader_of_the_new_run_alone_hides_no_decrease_from_the_gate(user):
    run_two_prompts_with_same_replies(user)
    user.grade_all(lambda *_: 1, run=1)
    user.grade_all(lambda *_: 0, run=2)
    user.grade_all(lambda *_: 2, grader="mild", run=2)
    assert "regression" in user("gate", "2", "--baseline", "1", code=1).stdout


def test_a_second_opinion_counts_once_it_covers_both_runs(user):
    run_two_prompts_with_same_replies(user)
    for run in (1, 2):
        user.grade_all(lambda *_: 2, run=run)
    user.grade_all(lambda *_: 1, grader="strict", run=2)
    report = compare_runs(user)
    assert "0 better, 0 worse, 10 the same" in report
    assert "In 10 cases, only the people who graded both runs count." in report

    user.grade_all(lambda *_: 0, grader="strict", run=1)
    assert "10 better, 0 worse" in compare_runs(user)
    assert "only the people" not in compare_runs(user)
    assert "same people" not in user("gate", "2", "--baseline", "1").stdout


def test_a_ruling_counts_though_one_of_its_graders_saw_only_one_run(user):
    run_two_prompts_with_same_replies(user)
    for run in (1, 2):
        user.grade_all(lambda *_: 2, run=run)
    user.grade_all(lambda *_: 0, grader="strict", run=2)
    with Window(view="Decision") as window:
        window.press("V", "0")
    assert "0 better, 1 worse, 9 the same" in compare_runs(user)


def test_the_gate_shows_that_its_own_rules_were_loosened(user):
    create_baseline(user, 10, gate={"must_pass": ["c9"]})
    regrouped = [{**case, "group": "rest"} for case in SUITE]
    run_suite_with_pass_count(user, 5, regrouped, gate={"regression": 0.9})
    for report in (user("gate").stdout, compare_runs(user)):
        assert "gate's regression 0.2 → 0.9" in report
        assert "gate's sign test true → false" in report
        assert r'must_pass \["c9"\] → unset' in report
        assert 'group "all" → "rest", in 10 cases' in report


def test_the_gate_does_not_call_an_unknown_score_changed(user):
    run_two_prompts_with_same_replies(user)
    report = user("gate", "2", "--baseline", "1", code=3).stdout
    assert "Changed, or may have, in 10 of 10 cases" in report


def test_a_label_that_is_a_number_gets_a_warning(user):
    run_suite_with_pass_count(user, 10)
    assert "2 still means run 2" in user("history", "--label", "1", "2").stderr


def test_a_suite_that_is_too_small_for_any_claim_says_so(user):
    for system, grade in (("Be kind.", 0), ("Be curt.", 2)):
        run_suite_with_pass_count(user, 10, RUBRIC_SUITE[:5], defaults={"system": system})
        user.grade_all(lambda *_, grade=grade: grade)
    assert "That could be chance: it takes 6 cases or more to tell." in compare_runs(user)


def test_opposite_changes_in_cases_that_share_a_prompt_are_not_called_no_change(user):
    suite = [
        {"id": word, "prompt": "question 1", "checks": [{"contains": word}]}
        for word in ("right", "wrong")
    ]
    run_suite_with_pass_count(user, 0, suite)
    run_suite_with_pass_count(user, 1, suite)
    report = compare_runs(user)
    assert "0 better, 0 worse, 1 the same" in report
    assert "No score moved" not in report
    assert "cancel out" in report
