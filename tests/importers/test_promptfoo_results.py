"""Importing promptfoo's results."""

import json
from pathlib import Path

import pytest


def build_full_result(index, provider, response):
    assertions = [
        {"type": "is-json"},
        {"type": "assert-set", "assert": [{"type": "llm-rubric", "value": "Names {{who}}"}]},
    ]
    parts = [{"pass": provider == "good", "reason": "why", "assertion": assertions[0]}]
    parts.append({"pass": False, "assertion": {"type": "llm-rubric"}})
    return {
        "testIdx": index,
        "promptIdx": 0,
        "vars": {"who": "Ada"},
        "testCase": {"description": "ada", "assert": assertions},
        "prompt": {"raw": "Who is Ada?", "label": "Who is {{who}}?"},
        "provider": {"id": provider, "label": ""},
        "response": response,
        "gradingResult": None if "error" in response else {"componentResults": parts},
        "latencyMs": 250,
        "cost": 0,
    }


def test_promptfoos_results_import_with_their_rubrics_left_to_a_person(user):
    results = []
    for repeat in range(2):
        results.append(build_full_result(repeat, "good", {"output": {"a": 1}}))
        results.append(build_full_result(repeat, "bad", {"output": "no"}))
        results.append(build_full_result(repeat, "down", {"error": "API call error"}))
    document = {"evalId": "e", "results": {"version": 3, "results": results}}
    Path("out.json").write_text(json.dumps(document, indent=2))
    user("import", "out.json")

    replies = user.export_replies()
    second_repeats = [reply for reply in replies if reply["repeat"] == 2]
    assert [(r["case"], r["model"], r["status"], r["latency_s"]) for r in second_repeats] == [
        ("ada", "good", "pass", 0.25),
        ("ada", "bad", "fail", 0.25),
        ("ada", "down", "error", None),
    ]
    assert replies[0]["items"] == [{"text": "Names Ada", "critical": False, "grade": None}]


def build_component(kind, passed):
    return {"pass": passed, "assertion": {"type": kind}}


def build_result(success, parts, *, column=0, rubric=(), comment=None):
    assertions = [{"type": "llm-rubric", "value": text} for text in rubric]
    return {
        "promptIdx": column,
        "testCase": {"description": "t", "assert": assertions},
        "prompt": {"raw": "Why?", "label": "{{q}}"},
        "provider": {"id": "m"},
        "response": {"output": f"answer {column}"},
        "success": success,
        "gradingResult": {"componentResults": parts, "comment": comment},
    }


def import_results(user, *results):
    Path("out.json").write_text(json.dumps({"results": {"results": results}}))
    user("import", "out.json")


ANY_OF = [build_component("contains", True), build_component("contains", False)]


@pytest.mark.parametrize(
    ("given", "status", "score"),
    [
        (build_result(True, ANY_OF), "pass", 1),
        (build_result(True, [{"pass": True, "componentResults": ANY_OF}, *ANY_OF]), "pass", 1),
        (build_result(False, [build_component("javascript", True)]), "fail", 0),
        (
            build_result(
                False, [build_component("contains", True), build_component("factuality", False)]
            ),
            "fail",
            0,
        ),
        (
            build_result(
                False,
                [build_component("contains", True), build_component("llm-rubric", False)],
                rubric="x",
            ),
            "pass",
            None,
        ),
        (build_result(True, []), "unchecked", None),
        (
            build_result(
                True, [build_component("contains", False), build_component("human", True)]
            ),
            "pass",
            1,
        ),
        (
            build_result(
                False, [build_component("contains", True), build_component("human", False)]
            ),
            "pass",
            0,
        ),
        (build_result(False, [build_component("human", False)]), "unchecked", 0),
        (
            build_result(
                True,
                [build_component("llm-rubric", False), build_component("human", True)],
                rubric="x",
            ),
            "unchecked",
            1,
        ),
        (build_result(False, []) | {"failureReason": 2}, "unchecked", None),
    ],
)
def test_promptfoo_pass_status_is_kept(user, given, status, score):
    import_results(user, given)
    assert (user.export_replies()[0]["status"], user.export_model("m")["score"]) == (status, score)


def test_human_rating_grades_an_added_item_and_a_comment_is_a_note(user):
    import_results(
        user, build_result(False, [build_component("human", False)], rubric="xy", comment="rude")
    )
    [reply] = user.export_replies()
    assert [(item["text"], item["grade"]) for item in reply["items"]] == [
        ("x", None),
        ("y", None),
        ("Overall quality", 0),
    ]
    assert (reply["note"], reply["verdicts"]) == ("rude", None)


def test_a_provider_listed_twice_is_two_models(user):
    import_results(
        user,
        build_result(False, [build_component("equals", False)], column=1),
        build_result(True, ANY_OF),
    )
    scores = {model["name"]: model["score"] for model in user.export_table()["models"]}
    assert scores == {"m (column 1)": 1, "m (column 2)": 0}


def test_a_reply_from_promptfoos_cache_has_no_latency(user):
    import_results(user, build_full_result(0, "good", {"output": "Ada", "cached": True}))
    assert user.export_replies()[0]["latency_s"] is None
