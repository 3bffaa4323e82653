"""The invariants of docs/scoring.md, as properties of generated histories."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from tests.invariants import reference
from tests.invariants.adapter import (
    Database,
    evaluate_nights,
    export_table,
    for_all_histories,
    run_gate,
)
from tests.invariants.histories import (
    FAIL,
    JUDGE,
    LOST,
    PASS,
    Case,
    create_text,
    degrade_reply,
    generate_borderline_nights,
    generate_graded_run,
    generate_nights,
    generate_rules,
    generate_run,
)
from tests.reports.renderers.pages import ParsedHtml
from tests.screens import Window
from tests.server import build_error

RECOMMENDATIONS = ("pick", "cheapest", "fastest")


def for_both_kinds_of_nights(**options):
    generators = [partial(generate_nights, **options), generate_borderline_nights]
    return pytest.mark.parametrize("generate", generators, ids=["random", "borderline"])


def get_claims(decision, model):
    """Return all that `decision` says in favour of `model`."""
    if model not in (decision["pick"], *decision["tied"]):
        return set()
    claims = {"top"}
    if decision["status"] != "undecided":
        claims.add("claim")
    if decision["status"] == "winner":
        claims.add("winner")
    return claims


def grade_alike(rng, run):
    """Return one grade for every reply that ann has graded, in most of the cases."""
    value = rng.choice([0, 2, 2])
    cases = [case for case in run.cases if rng.random() < 0.9]
    return {
        reply.text: (value,) * len(reply.case.rubric)
        for reply in run.replies
        if reply.case in cases and reply.text in run.grades["ann"]
    }


@for_all_histories(40)
def test_scores_equal_the_reference(rng):
    run = generate_run(rng)
    table = export_table(run)
    for model, metrics in table["models"].items():
        assert metrics["score"] == pytest.approx(reference.get_model_score(run, model))
    for group in table["groups"]:
        for metrics in group["models"]:
            expected = reference.get_model_score(run, metrics["name"], group["group"])
            assert metrics["score"] == pytest.approx(expected)


@for_all_histories(6)
def test_reuse_and_an_edit_keep_the_scores_of_the_reference(user, rng):
    run = generate_run(rng, repeats=1)
    path = Database().path
    replies = {(reply.model, f"question {reply.case.id}"): reply for reply in run.replies}

    def respond(request):
        reply = replies.get((request.model, request.prompt))
        if reply is None:
            return "fail"
        return build_error(400) if reply.status == LOST else f"{reply.status} {reply.text}"

    def run_suite(*flags, edited_case=None):
        cases = [
            {
                "id": case.id,
                "prompt": "edited" if case is edited_case else f"question {case.id}",
                "checks": [{"contains": "pass"}],
                "rubric": [{"text": text, "critical": flag} for text, flag in case.rubric],
            }
            for case in run.cases
        ]
        is_incomplete = any(reply.case is not edited_case for reply in run.select(status=LOST))
        user.run(cases, "--db", path, *flags, models=run.models, code=3 if is_incomplete else 0)

    def assert_scores_equal(expected_run):
        for metrics in user.export_table("--db", path)["models"]:
            expected = reference.get_model_score(expected_run, metrics["name"])
            assert metrics["score"] == pytest.approx(expected)

    # The run has its own random order, which matters only while replies are ungraded.
    run = replace(run, grades={name: run.grades[name] for name in run.grades.keys() - {JUDGE}})
    passed = [reply for reply in run.select(status=PASS) if reply.case.rubric]
    run = run.add_grades("cy", {reply.text: (1,) * len(reply.case.rubric) for reply in passed})
    rows = [
        {"case": reply.case.id, "model": reply.model, "grader": name, "item": item, "grade": grade}
        for name, by_text in run.grades.items()
        for reply in run.replies
        if reply.text in by_text
        for (item, _), grade in zip(reply.case.rubric, by_text[reply.text], strict=True)
    ]
    user.server.script = respond
    run_suite()
    if rows:
        user.import_rows(rows, "--run", 1, "--db", path)
    assert_scores_equal(run)
    run_suite("--reuse", 1)
    assert_scores_equal(run)
    edited_case = rng.choice(run.cases)
    run_suite("--reuse", 2, edited_case=edited_case)
    assert_scores_equal(
        run.map_replies(lambda one: replace(one, status=FAIL) if one.case is edited_case else one)
    )


# Monotonic


@for_all_histories(40)
def test_a_worse_or_lost_reply_never_helps_its_model_in_the_table(rng):
    run = generate_run(rng)
    if rng.random() < 0.3:
        run = replace(run, rules=generate_rules(rng, run))
    model = rng.choice(run.models)
    degraded = run
    share = rng.choice([0.1, 0.5, 1])
    for reply in run.select(model=model):
        if rng.random() < share:
            degraded = degrade_reply(rng, degraded, reply)
    before, after = Database(run), Database(degraded)
    old, new = before.export_table()["decision"], after.export_table()["decision"]
    assert get_claims(new, model) <= get_claims(old, model)
    for name in RECOMMENDATIONS:
        assert new[name] != model or old[name] == model
    if old["pick"] == new["pick"]:
        assert after.export_ranking().index(model) >= before.export_ranking().index(model)


@for_both_kinds_of_nights()
@for_all_histories(8)
def test_a_worse_or_lost_reply_never_helps_in_the_gate_or_a_comparison(generate, rng):
    baseline, current = generate(rng)
    exit_code, claim = evaluate_nights(baseline, current)
    worst = min(current.replies, key=lambda one: reference.get_reply_score(current, one) or 0)
    degraded = current
    for reply in rng.sample(current.replies, len(current.replies) // 4 + 1):
        degraded = degrade_reply(rng, degraded, reply)
    for night in (degraded, degrade_reply(rng, current, worst, statuses=[LOST])):
        new_exit_code, new_claim = evaluate_nights(baseline, night)
        assert new_exit_code != 0 or exit_code == 0
        assert new_claim != "better" or claim == "better"


# Like with like


@for_all_histories(30)
def test_a_grader_who_grades_alike_or_one_side_creates_no_claim(rng):
    run = generate_run(rng, is_fully_graded=True)
    grades = grade_alike(rng, run)
    if rng.random() < 0.5:
        model = rng.choice(run.models)
        other_texts = {reply.text for reply in run.replies if reply.model != model}
        grades = {text: given for text, given in grades.items() if text not in other_texts}
    old = export_table(run)["decision"]
    new = export_table(run.add_grades("cy", grades))["decision"]
    for model in run.models:
        assert get_claims(new, model) - {"top"} <= get_claims(old, model)


@for_all_histories(4)
def test_a_grader_who_grades_one_models_losses_alike_creates_no_claim(rng):
    grades = [rng.choice([0, 2]) for _ in range(150)]
    run = generate_graded_run({"m0": grades, "m1": [2 - grade for grade in grades]})
    losses = {case for case, grade in zip(run.cases, grades, strict=True) if grade == 0}
    alike = {reply.text: (1,) for reply in run.replies if reply.case in losses}
    old = export_table(run)["decision"]
    new = export_table(run.add_grades("cy", alike))["decision"]
    assert get_claims(new, "m0") - {"top"} <= get_claims(old, "m0")


@for_all_histories(3)
def test_models_with_different_graders_have_no_claim(rng):
    run = generate_graded_run({model: [0] * 20 for model in ("m0", "m1", "m2")})
    grades = {
        f"grader of {model}": {reply.text: (min(index, 2),) for reply in run.select(model=model)}
        for index, model in enumerate(rng.sample(run.models, len(run.models)))
    }
    decision = export_table(replace(run, grades=grades))["decision"]
    assert (decision["pick"], decision["status"]) == (None, "undecided")


@for_both_kinds_of_nights(is_fully_graded=True)
@for_all_histories(8)
def test_a_grader_who_grades_alike_or_one_side_lifts_no_gate(generate, rng):
    baseline, current = generate(rng)
    exit_code, claim = evaluate_nights(baseline, current)
    for sides in ([baseline, current], [rng.choice([baseline, current])]):
        value = rng.choice([0, 2, 2])
        grades = {
            reply.text: (value,) * len(reply.case.rubric)
            for run in sides
            for reply in run.replies
            if reply.case.rubric
        }
        grader = rng.choice(["cy", "cy", JUDGE])
        new_exit_code, new_claim = evaluate_nights(
            baseline.add_grades(grader, grades), current.add_grades(grader, grades)
        )
        assert new_exit_code != 0 or exit_code == 0
        assert new_claim in (None, claim)


# Known is used


@for_all_histories(20)
def test_grades_of_failed_replies_change_nothing(rng):
    run = generate_run(rng, is_fully_graded=True)
    failed_texts = {reply.text for reply in run.select(status=FAIL)}
    grades = {text: given for text, given in run.grades["ann"].items() if text not in failed_texts}
    graded, skipped = export_table(run), export_table(replace(run, grades={"ann": grades}))
    for name in (*RECOMMENDATIONS, "status", "settled", "complete", "summary"):
        assert skipped["decision"][name] == graded["decision"][name]
    for model in run.models:
        for name in ("score", "interval", "against_pick"):
            assert skipped["models"][model][name] == graded["models"][model][name]


# Symmetric


@for_all_histories(30)
def test_renaming_and_reordering_change_nothing(rng):
    run = generate_run(rng)
    names = dict(zip(run.models, rng.sample("xyz", len(run.models)), strict=True))
    cases = {case: replace(case, id=f"{rng.random()}") for case in run.cases}
    replies = [replace(one, model=names[one.model], case=cases[one.case]) for one in run.replies]
    graders = {"ann": "zoe", "bob": "al", JUDGE: JUDGE}
    permuted = replace(
        run,
        cases=tuple(cases.values()),
        replies=tuple(rng.sample(replies, len(replies))),
        grades={graders[name]: run.grades[name] for name in reversed(run.grades)},
    )
    old, new = export_table(run), export_table(permuted)
    for name in RECOMMENDATIONS:
        assert new["decision"][name] == names.get(old["decision"][name])
    assert set(new["decision"]["tied"]) == {names[model] for model in old["decision"]["tied"]}
    for name in ("status", "settled", "complete"):
        assert new["decision"][name] == old["decision"][name]
    for model, metrics in old["models"].items():
        assert new["models"][names[model]]["score"] == pytest.approx(metrics["score"])
        assert new["models"][names[model]]["interval"] == pytest.approx(metrics["interval"])


@for_all_histories(10)
def test_noise_in_latency_and_cost_decides_nothing(rng):
    run = generate_run(rng, is_fully_graded=True).map_replies(
        lambda reply: replace(
            reply,
            text=reply.case.id,
            status=PASS,
            cost=rng.uniform(1, 1.01),
            latency=rng.uniform(0.002, 0.004),
        )
    )
    decision = export_table(run)["decision"]
    assert [decision[name] for name in RECOMMENDATIONS] == [None] * 3


# One figure


def find_score_rows(text, models):
    """Return each model's score and interval in the first table of a report or a screen."""
    figure = r"(\d\.\d{2,})[^\w]*?(\d\.\d{2,}) to (\d\.\d{2,})"
    matches = {model: re.search(rf"{model}(?: \(\w+\))?[\s|│]*{figure}", text) for model in models}
    return {model: match.groups() for model, match in matches.items() if match}


def format_score_rows(table, shown_rows):
    """Format the exported figures with as many decimals as `shown_rows` has."""
    digits = max((len(figures[0]) - 2 for figures in shown_rows.values()), default=2)
    return {
        model: tuple(f"{value:.{digits}f}" for value in (metrics["score"], *metrics["interval"]))
        for model, metrics in table["models"].items()
        if metrics["score"] is not None
    }


def remove_layout(text):
    return re.sub(r"[│█▌\s.:]", "", text).lower()


@for_all_histories(15)
def test_the_app_and_every_export_give_one_figure(rng):
    run = generate_run(rng)
    run = replace(run, grades={name: run.grades[name] for name in run.grades.keys() - {JUDGE}})
    database = Database(run)
    table = database.export_table()
    with Window(database.path, view="Decision", grader="ann", size=(200, 30)) as window:
        screen = window.press("r")
    markdown = database.export("md").partition("\n## ")[0].replace("\\", "")
    for text in (screen, markdown, ParsedHtml(database.export("html")).text):
        shown_rows = find_score_rows(text, run.models)
        assert shown_rows == format_score_rows(table, shown_rows)
        assert remove_layout(table["decision"]["summary"]) in remove_layout(text)


@for_all_histories(25)
def test_a_blind_grader_sees_the_figures_of_the_export(rng):
    cases = tuple(Case(f"c{index}", "all", (("Right", False),)) for index in range(30))
    run = generate_run(rng, cases=cases, repeats=1, is_fully_graded=True)
    run = run.map_replies(lambda one: replace(one, status=PASS if one.status == PASS else FAIL))
    finished_cases = cases[: rng.randint(1, len(cases))]
    if rng.random() < 0.5:
        run = run.map_replies(lambda reply: replace(reply, status=PASS))
        finished_cases = rng.sample(cases, len(finished_cases))
    finished_texts = {reply.text for reply in run.replies if reply.case in finished_cases}
    grades = {text: run.grades["ann"].get(text, (0,)) for text in finished_texts}
    database = Database(replace(run, grades={"ann": grades}))
    table = database.export_table()
    with Window(database.path, grader="ann", size=(200, 30)) as window:
        window.router.handle_tick()
        says_settled = "settled" in window.draw()
        screen = window.press("D")
    assert table["decision"]["settled"] or not (says_settled or "(95% confidence)" in screen)
    # A model with no passing reply left to grade has a score on cases that are still hidden.
    unfinished = [reply for reply in run.select(status=PASS) if reply.text not in finished_texts]
    models = {reply.model for reply in unfinished} if unfinished else run.models
    shown_rows = find_score_rows(screen, models)
    assert shown_rows == {model: format_score_rows(table, shown_rows)[model] for model in models}


# The harness is not the model


@for_all_histories(15)
def test_retries_and_cache_hits_of_repeats_win_nothing(rng):
    run = generate_run(rng, repeats=2, is_fully_graded=True)
    run = run.map_replies(lambda one: replace(one, text=one.case.id, status=PASS))
    model = rng.choice(run.models)

    def hit_cache(reply):
        if reply.model == model and reply.repeat > 1:
            return replace(reply, cached_tokens=900, cost=reply.cost / 50, latency=0.01)
        return reply

    cached = run.map_replies(hit_cache)
    old, new = export_table(run), export_table(cached)
    for name in RECOMMENDATIONS:
        assert new["decision"][name] == old["decision"][name]
    spent = sum(reply.cost for reply in cached.select(model=model))
    assert new["models"][model]["cost_usd"] == pytest.approx(spent)

    retried = run.map_replies(
        lambda one: replace(one, retries=2, latency=0.05) if one.model == model else one
    )
    assert export_table(retried)["decision"]["fastest"] != model


@for_all_histories(20)
def test_the_token_cap_gives_no_rival_a_claim(rng):
    run = generate_run(rng, is_fully_graded=True)
    model = max(run.models, key=lambda name: reference.get_model_score(run, name) or 0)
    truncated = run.map_replies(
        lambda reply: (
            replace(reply, text=create_text(), status=FAIL, is_truncated=True)
            if reply.model == model and reply.status != LOST and rng.random() < 0.7
            else reply
        )
    )
    old, new = export_table(run), export_table(truncated)
    pick = new["decision"]["pick"]
    if pick and not run.select(status=LOST):
        assert old["models"][pick]["score"] >= old["models"][model]["score"] - 0.05 - 1e-9
    if pick != model and new["decision"]["status"] == "winner":
        assert old["decision"]["pick"] == pick
    if new["models"][model]["truncated"] >= len(run.select(model=model)) / 10:
        assert "max_tokens" in new["decision"]["summary"]


# No group is averaged away


@for_all_histories(6)
def test_a_group_that_always_fails_fails_the_gate(rng):
    sizes = [10, *(rng.choice([1, 10, 30]) for _ in range(rng.randint(5, 12)))]
    groups = Counter({f"group{index}": size for index, size in enumerate(sizes)}).elements()
    cases = tuple(Case(f"c{index}", group, ()) for index, group in enumerate(groups))
    run = generate_run(rng, cases=cases, models=("m0",))

    def create_night(status_of_first_group):
        def answer(reply):
            status = PASS if rng.random() < 0.9 else FAIL
            if reply.case.group == "group0":
                status = status_of_first_group
            return replace(reply, text=create_text(), status=status)

        return run.map_replies(answer)

    assert run_gate(create_night(PASS), create_night(FAIL)) == 1


@for_all_histories(30)
def test_a_model_that_may_break_a_rule_is_never_recommended(rng):
    run = generate_run(rng, is_fully_graded=True)
    run = replace(run, rules=generate_rules(rng, run))
    decision = export_table(run)["decision"]
    for model in {*(decision[name] for name in RECOMMENDATIONS), *decision["tied"]} - {None}:
        assert reference.meets_rules(run, model)


# A sure result is given


@for_both_kinds_of_nights(is_fully_graded=True)
@for_all_histories(12)
def test_the_gate_passes_exactly_when_the_worst_grades_would(generate, rng):
    baseline, current = generate(rng)
    # Low grades of the new run are left out more often: any grade would then do as well.
    low_texts = {text for text, given in current.grades["ann"].items() if not any(given)} - {
        reply.text for reply in baseline.replies
    }
    graded_share = rng.choice([0.8, 1, 1])
    old_texts = {reply.text for reply in baseline.replies}
    shared_texts = old_texts & {reply.text for reply in current.replies}
    all_grades = current.grades["ann"]
    known = {
        text: given
        for text, given in all_grades.items()
        if text in shared_texts or rng.random() < (0.3 if text in low_texts else graded_share)
    }
    worst = {
        text: known.get(text, (2 if text in old_texts else 0,) * len(given))
        for text, given in all_grades.items()
    }

    def passes_with(grades):
        return run_gate(*(replace(run, grades={"ann": grades}) for run in (baseline, current))) == 0

    assert passes_with(known) == passes_with(worst)
