"""Situations that once gave a wrong verdict with exit 0."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tests.server import DONE, build_delta, build_error, build_event, build_reply, build_stream
from tests.simulation import measure_gate_false_alarms


def import_grades(user, grader, grades, *, run=1, model="a"):
    rows = [
        {"case": f"c{number}", "model": model, "grade": grade}
        for number, grade in enumerate(grades, 1)
    ]
    user.import_rows(rows, "--run", run, "--grader", grader)


def run_two_nights(user, *, judge_grade, **rules):
    """Run a suite with a rubric twice, with new replies each time, and judge both runs."""
    for text in ("old", "new"):
        user.server.set_responses(f"{text} reply")
        user.run(build_cases(10, group="all", rubric="Good"), models="a", gate=rules)
    user("gate", 1, "--accept")
    user.server.script = lambda request: json.dumps({"grade": judge_grade(request.prompt)})
    for run in (1, 2):
        user("judge", run, "-m", "j", "--base-url", user.server.url)


PERSON_GRADES = [2, 2, 2, 2, 1, 1, 1, 0, 0, 0]


def test_a_judge_is_compared_with_the_same_judge(user):
    run_two_nights(user, judge_grade=lambda prompt: 1 if "new reply" in prompt else 2, judge="j")
    import_grades(user, "ann", PERSON_GRADES)
    report = user("gate", code=1).stdout
    assert "| 1.00   | 0.50 |" in report
    assert "The judge j" in report and "compared with itself on 10 cases" in report


def test_a_judge_that_is_no_better_than_chance_passes_nothing(user):
    run_two_nights(user, judge_grade=lambda _: 2, judge="j")
    assert "that judge is unchecked" in user("gate").stdout
    import_grades(user, "ann", PERSON_GRADES)
    report = user("gate", code=3).stdout
    assert report.startswith("# Gate: unreliable judge")
    assert "agrees with people on 40% of 10 grades" in report
    import_grades(user, "ann", PERSON_GRADES, run=2)
    user("gate")


def test_a_judge_that_tracks_people_passes_the_gate(user):
    def follow_person(prompt):
        number = int(prompt.split("question ")[1].split()[0])
        return min(2, PERSON_GRADES[number - 1] + 1)

    run_two_nights(user, judge_grade=follow_person, judge="j")
    import_grades(user, "ann", PERSON_GRADES)
    user("gate")


def test_two_configurations_of_a_judge_are_not_compared(user):
    for text, temperature in (("old", 0), ("new", 1)):
        user.server.set_responses(text)
        user.run(build_cases(5, rubric="Good"), models="a", gate={"judge": "a"})
        user.server.set_responses('{"grade": 1}')
        user("judge", "-m", "a", "--param", f"temperature={temperature}")
    assert "needs grading" in user("gate", 2, "--baseline", 1, code=3).stdout


@pytest.mark.parametrize("other_group_count", [1, 20, 200])
def test_a_failing_group_is_not_averaged_away(user, other_group_count):
    suite = build_cases(210, checks=[{"contains": "right"}])
    for index, case in enumerate(suite):
        case["group"] = "refunds" if index < 10 else f"group{index % other_group_count}"
    models = [
        {"name": "large", "price": {"input": 10, "output": 10}},
        {"name": "small", "price": {"input": 1, "output": 1}},
    ]
    user.server.script = lambda request: (
        "wrong" if request.model == "small" and int(request.prompt.split()[1]) <= 10 else "right"
    )
    user.run(suite, models=models)
    assert (
        "The group refunds decreased by 1.00" in user("gate", "--against", "large", code=1).stdout
    )
    assert user.export_table()["decision"]["cheapest"] == "small"

    user.run(suite, "--reuse", 1, models=models, gate={"must_pass": ["refunds"]})
    table = user.export_table()
    assert (table["decision"]["pick"], table["decision"]["cheapest"]) == ("large", "large")
    assert {group["advice"]["model"] for group in table["groups"]} == {"large"}


def test_the_best_model_that_meets_the_rules_is_picked(user):
    failures = {"a": {"question 1"}, "b": {"question 2", "question 3"}}
    user.server.script = lambda request: str(request.prompt not in failures[request.model])
    user.run(build_cases(10, checks=[{"contains": "True"}]), gate={"must_pass": ["c1"]})
    decision = user.export_table()["decision"]
    assert decision["pick"] == "b"
    assert "a has the top score, but violates a rule (c1 must always pass" in decision["summary"]


def test_the_gate_has_few_false_alarms_with_ten_groups():
    assert measure_gate_false_alarms(trials=300) < 0.02


def test_a_strict_grader_of_one_model_creates_no_winner(user):
    user.run(build_cases(30, rubric="Good"))
    import_grades(user, "strict", [0] * 30)
    import_grades(user, "mild", [2] * 30, model="b")
    decision = user.export_table()["decision"]
    assert (decision["pick"], decision["status"]) == (None, "undecided")
    assert "graded by different people" in decision["summary"]
    import_grades(user, "mild", [2] * 30)
    table = user.export_table()
    assert [model["score"] for model in table["models"]] == [1, 1]
    assert (table["decision"]["tied"], table["decision"]["status"]) == (["a", "b"], "undecided")


def test_a_grader_who_equalises_one_models_losses_creates_no_winner(user):
    rows = []
    for rank in range(200):
        for model, grade in zip("ab", (0, 2) if rank % 2 else (2, 0), strict=True):
            rows.append(build_row(f"c{rank}", model, order=rank, grader="ann", grade=grade))
            if rank % 2:
                rows.append(build_row(f"c{rank}", model, order=rank, grader="bob", grade=1))
    user.import_rows(rows)
    decision = user.export_table()["decision"]
    assert decision["status"] == "undecided"
    assert "rulings on the graders' disagreements" in decision["summary"]


def test_a_mild_grader_lifts_no_group_over_its_minimum_until_a_ruling(user):
    user.run(
        build_cases(2, group="all", rubric="Good"), models="a", gate={"min_score": {"all": 0.7}}
    )
    import_grades(user, "strict", [1, 1])
    user("gate", "--accept")
    user("gate", code=1)
    import_grades(user, "mild", [2, 2])
    assert user("gate", code=3).stdout.startswith("# Gate: needs a ruling")
    with Window(view="Decision", grader="lead") as window:
        window.press("V", "2", "2")
    user("gate")


def test_failed_replies_score_0_without_a_grade(user):
    user.server.script = lambda request: (
        "wrong" if request.model == "a" and int(request.prompt.split()[1]) > 10 else "right"
    )
    user.run(build_cases(40, checks=[{"contains": "right"}], rubric="Good"))
    import_grades(user, "me", [2] * 40, model="b")
    table = user.export_table()
    assert [model["score"] for model in table["models"]] == [0.25, 1]
    assert (table["decision"]["complete"], table["decision"]["status"]) == (True, "winner")
    with Window() as window:
        window.press(*"s" * 30, "D")
        window.router.handle_tick()
        window.router.update()
        assert "+0.75 over a" in window.draw()


def test_the_token_cap_decides_nothing(user):
    def respond(request):
        number = int(request.prompt.split()[1])
        if request.model == "a":
            return build_reply("ri", finish="length") if number <= 40 else "right"
        return "right" if number > 10 else "wrong"

    user.server.script = respond
    user.run(build_cases(60, checks=[{"contains": "right"}]))
    table = user.export_table()
    assert (table["decision"]["pick"], table["decision"]["status"]) == (None, "undecided")
    assert "truncated 40 of a's 60 replies" in table["decision"]["summary"]
    assert "higher max_tokens" in table["decision"]["summary"]
    assert [model["truncated"] for model in table["models"]] == [40, 0]


def test_a_model_that_needed_retries_is_not_called_faster(user):
    attempts = Counter()

    def respond(request):
        attempts[request.model, request.prompt] += 1
        is_first_attempt = attempts[request.model, request.prompt] == 1
        return build_error(503) if request.model == "a" and is_first_attempt else "right"

    user.server.script = respond
    user.run(build_cases(4, checks=[{"contains": "right"}]))
    user.run_sql("update replies set latency_s = iif(model = 'a', 0.055, 0.5)")
    table = user.export_table()
    assert (table["decision"]["fastest"], table["decision"]["pick"]) == (None, None)
    assert [model["retries"] for model in table["models"]] == [4, 0]
    assert "| retries |" in user("export").stdout.partition("\n## ")[0]


def test_cache_hits_of_repeats_are_no_saving(user):
    seen_prompts = set()

    def respond(request):
        is_cached = request.model == "a" and request.prompt in seen_prompts
        if request.model == "a":
            seen_prompts.add(request.prompt)
        details = {"cached_tokens": 4000 if is_cached else 0}
        usage = {"prompt_tokens": 4000, "completion_tokens": 5, "prompt_tokens_details": details}
        return build_stream(
            build_delta(content="right"),
            build_delta("stop"),
            build_event(choices=[], usage=usage),
            DONE,
        )

    user.server.script = respond
    models = [
        {"name": "a", "concurrency": 1, "price": {"input": 2, "cached_input": 0.2, "output": 8}},
        {"name": "b", "price": {"input": 1, "output": 8}},
    ]
    user.run(build_cases(5, checks=[{"contains": "right"}]), "--repeats", 3, models=models)
    assert user.export_table()["decision"]["pick"] == "b"
    assert "$8.04" in user("export").stdout
    assert user.export_model("a")["cost_usd"] == pytest.approx(15 * 0.00324)


@pytest.mark.parametrize(
    ("latencies", "spread", "pick"),
    [((0.0031, 0.0029), 0, None), ((2.0, 1.8), 0.9, None), ((2.0, 1.0), 0.2, "b")],
)
def test_only_a_difference_in_latency_beyond_noise_breaks_a_tie(user, latencies, spread, pick):
    rng = random.Random(0)
    user.import_rows(
        build_row(
            f"c{number}", model, status="pass", latency_s=latency + rng.uniform(-spread, spread)
        )
        for model, latency in zip("ab", latencies, strict=True)
        for number in range(10)
    )
    decision = user.export_table()["decision"]
    assert (decision["pick"], decision["fastest"]) == (pick, pick)
    assert ("is faster" in decision["summary"]) == bool(pick)


def test_the_apps_interval_allows_for_skipped_cases(user):
    rows = [
        build_row(
            f"c{rank}", "a", order=rank, grader="me", grade=rank % 3 if rank % 4 == 0 else None
        )
        for rank in range(40)
    ]
    user.import_rows(rows)
    low, high = user.export_model("a")["interval"]
    with Window(view="Decision") as window:
        assert f"{low:.2f} to {high:.2f}" in window.text


def test_the_app_says_settled_only_if_the_export_does(user):
    # Each case is a tie of identical replies, a win or a loss. A blind test cannot know which of
    # the ungraded cases have identical replies, and would settle these.
    grades = {"=": (2, 2), ">": (2, 0), "<": (0, 2), "?": (None, None)}
    user.import_rows(
        build_row(
            f"c{rank}", model, "same" if sign == "=" else None, order=rank, grade=grade, grader="me"
        )
        for rank, sign in enumerate("=<=>==<=>>>===>><>=>===".ljust(30, "?"))
        for model, grade in zip("ab", grades[sign], strict=True)
    )
    tracker = user.open_session().queue.early_stopping_tracker
    tracker.update(wait=True)
    assert (tracker.is_settled, user.export_table()["decision"]["settled"]) == (False, False)


@pytest.mark.parametrize("id_column", ["id", "case"])
def test_rows_with_one_prompt_are_one_case(user, id_column):
    replies = [(model, number) for model in "ab" for number in range(12)]
    # One model has a second reply to the first prompt.
    lines = [
        f"{index},question {number},{model},{model} {index},{2 if model == 'a' else 0}"
        for index, (model, number) in enumerate([*replies, ("b", 0)], 1)
    ]
    Path("rows.csv").write_text("\n".join([f"{id_column},prompt,model,output,grade", *lines]))
    user("import", "rows.csv")
    decision = user.export_table()["decision"]
    assert (decision["pick"], decision["status"]) == ("a", "winner")
    assert "+1.00 over b" in decision["summary"]
    assert user.run_sql("select count(distinct model) from replies where case_id = '2'") == [(2,)]


def test_the_gate_passes_if_every_possible_grade_would(user):
    for text in ("old", "new"):
        user.server.set_responses(text)
        user.run(build_cases(5, rubric="Good"), models="a")
    import_grades(user, "ann", [0] * 5)
    assert "passes whatever the grades" in user("gate", 2, "--baseline", 1).stdout


def test_one_prompt_that_is_always_rejected_blocks_neither_the_baseline_nor_the_gate(user):
    user.server.script = lambda request: (
        build_error(400) if request.prompt == "question 7" else "right"
    )
    suite = build_cases(200, checks=[{"contains": "right"}])
    user.run(suite, models="a", code=3)
    assert "1 lost reply" in user("gate", "--accept").stderr
    assert user.run(suite, "--gate", models="a").stdout.startswith("# Gate: stable")
    user("gate")


def test_failing_a_check_does_not_make_a_grader_of_one_side_count(user):
    user.import_rows(
        [
            build_row("c", "a", status="pass", grade=2, grader="ann"),
            build_row("c", "a", status="pass", grade=0, grader="bob"),
            build_row("c", "b", status="fail", grade=0, grader="ann"),
        ]
    )
    assert user.export_model("a")["score"] == 1


def test_row_numbers_pair_no_unrelated_prompts(user):
    for prefix, count, status in (("old", 8, "fail"), ("new", 9, "pass")):
        prompts = [f"{prefix} {number}" for number in range(count)]
        user.import_rows(
            {"prompt": p, "model": "a", "output": "x", "status": status} for p in prompts
        )
    assert "cases replaced" in user("gate", 2, "--baseline", 1, code=3).stdout


def test_regrouping_hides_no_decrease(user):
    for group, failed_numbers in (("x", range(8, 16)), ("y", range(8))):
        user.import_rows(
            build_row(
                f"c{number}",
                "a",
                f"reply {group}",
                group=group if number < 8 else "y",
                status="fail" if number in failed_numbers else "pass",
            )
            for number in range(60)
        )
    assert "x (of the baseline) decreased" in user("gate", 2, "--baseline", 1, code=1).stdout


@pytest.mark.parametrize("rules", [{"must_pass": ["c1"]}, {}])
def test_truncation_neither_disqualifies_a_model_nor_rules_it_out_as_the_cheapest(user, rules):
    def respond(request):
        if request.model == "a":
            return build_reply("ri", finish="length") if request.prompt == "question 1" else "right"
        return "wrong" if rules and int(request.prompt.split()[1]) > 5 else "right"

    user.server.script = respond
    models = [{"name": m, "price": {"input": p, "output": p}} for m, p in (("a", 1), ("b", 10))]
    user.run(build_cases(10, checks=[{"contains": "right"}]), models=models, gate=rules)
    decision = user.export_table()["decision"]
    assert (decision["pick"], decision["cheapest"]) == (None if rules else "b", None)


def test_a_judge_does_not_outvote_a_persons_zeros_of_new_replies(user):
    run_two_nights(user, judge_grade=lambda _: 2, judge="j")
    import_grades(user, "ann", [2] * 8 + [0] * 2, run=2)
    user("gate")
    import_grades(user, "bob", [0] * 5, run=2)
    assert "needs grading" in user("gate", code=3).stdout
