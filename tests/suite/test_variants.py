"""Variants: the request of each column, and validation."""

from pathlib import Path

import pytest

from tests.conftest import build_cases
from tests.screens import Window

TERSE = {"system": "{{ system }} Be brief."}
ONE_CASE = [{"id": "c", "prompt": "Hi"}]


def list_sent_contents(user):
    """Return the message contents of each request."""
    bodies = [request.body for request in user.server.requests]
    return sorted([message["content"] for message in body["messages"]] for body in bodies)


def test_every_model_runs_once_with_each_variant(user):
    variants = {"plain": None, "terse": TERSE, "ask": {"prompt": "Q: {{ prompt }}"}}
    stderr = user.run(ONE_CASE, variants=variants, defaults={"system": "Shop."}).stderr
    assert "2 models x 3 variants" in stderr
    columns = [model["name"] for model in user.export_table()["models"]]
    assert columns == ["a+plain", "a+terse", "a+ask", "b+plain", "b+terse", "b+ask"]
    assert {request.model for request in user.server.requests} == {"a", "b"}
    assert list_sent_contents(user)[::2] == [
        ["Shop.", "Hi"],
        ["Shop.", "Q: Hi"],
        ["Shop. Be brief.", "Hi"],
    ]


@pytest.mark.parametrize(
    ("template", "model", "case", "messages"),
    [
        ("{{ system }} Be brief.", {}, {}, ["Default. Be brief.", "Hi"]),
        ("{{ system }} Be brief.", {"system": "Model."}, {}, ["Model. Be brief.", "Hi"]),
        ("{{ system }} Be brief.", {}, {"system": "Case."}, ["Case. Be brief.", "Hi"]),
        ("Be brief.", {"system": "Model."}, {}, ["Be brief.", "Hi"]),
        ("Be brief.", {}, {"system": "Case."}, ["Be brief.\n\nCase.", "Hi"]),
        ("", {}, {}, ["Hi"]),
    ],
)
def test_a_variants_system_prompt_preserves_the_cases_system_prompt(
    user, template, model, case, messages
):
    user.run(
        [ONE_CASE[0] | case],
        models=[{"name": "a", **model}],
        variants={"v": {"system": template}},
        defaults={"system": "Default."},
    )
    assert list_sent_contents(user) == [messages]


def test_a_variant_renders_the_last_user_turn_and_data_is_not_rendered(user):
    Path("d.csv").write_text("prompt,tone\n{{ 1 + 1 }},kind\n")
    messages = [
        {"role": "user", "content": "Earlier"},
        {"role": "assistant", "content": "Yes"},
        {"role": "user", "content": "  Q: {{ prompt }}\n"},
    ]
    variants = {"v": {"prompt": "{{ prompt }}Be {{ tone }}."}}
    user.run([{"id": "d", "dataset": "d.csv", "messages": messages}], models="a", variants=variants)
    assert list_sent_contents(user) == [["Earlier", "Yes", "  Q: {{ 1 + 1 }}\nBe kind."]]


def test_variant_params_override_model_params_except_null(user):
    model = {"name": "a", "params": {"temperature": None, "top_p": 1}}
    user.run(ONE_CASE, models=[model], variants={"v": {"params": {"temperature": 0, "top_p": 0.5}}})
    [request] = user.server.requests
    assert request.body["top_p"] == 0.5
    assert "temperature" not in request.body


@pytest.mark.parametrize(
    ("variant", "flags", "message"),
    [
        ({"prompt": "Always this"}, [], "every case would get the same prompt"),
        ({"prompt": "{{ city }}"}, [], "case 'c' has no dataset"),
        ({"system": "{{ system"}, [], "a template is invalid"),
        ({"params": {"seed": "{{ n }}"}}, [], "cannot be rendered"),
        ({"promt": "x"}, [], "prompt"),
        ({}, ["--variant", "w"], "no variant 'w'"),
        ({}, ["-m", "a+v"], "-m a --variant v"),
    ],
)
def test_a_variant_that_cannot_be_used_is_rejected_before_any_call(user, variant, flags, message):
    assert message in user.run(ONE_CASE, *flags, variants={"v": variant}, code=2).stderr
    assert not user.server.requests


def test_a_models_variants_share_its_concurrency_and_alternate(user):
    variants = {"x": {"system": "x"}, "y": {"system": "y"}}
    user.run(build_cases(3), models=[{"name": "a", "concurrency": 1}], variants=variants)
    systems = [request.body["messages"][0]["content"] for request in user.server.requests]
    assert systems == list("xyxyxy")


def test_a_grader_sees_no_variant_and_keeps_the_grades_when_one_changes(user):
    user.server.set_responses("same words")
    user.run(ONE_CASE, models="a", variants={"plain": {}, "terse": TERSE})
    with Window() as window:
        assert "A = B" in window.text
        assert "brief" not in window.text + window.press("p")
        assert "terse" not in window.press("escape", "2")
    user.run(ONE_CASE, models="a", variants={"plain": {}, "terse": {"system": "Other."}})
    assert [model["score"] for model in user.export_table()["models"]] == [1, 1]


def test_the_decision_gives_the_mean_of_each_variant_and_of_each_model(user):
    user.server.script = lambda request: request.model + request.body["messages"][0]["content"]
    variants = {"x": {"system": "x"}, "y": {"system": "y"}}
    user.run(build_cases(2, checks=[{"not_contains": "by"}]), variants=variants)
    table = user.export_table()
    assert table["by_variant"] == {"x": 1, "y": 0.5}
    assert table["by_model"] == {"a": 1, "b": 0.5}
    assert "Mean by variant" in user("export").stdout
    assert "system of the variant y" in user("export", "--format", "html").stdout

    user("export", "--replies", "-o", "replies.csv")
    user("import", "replies.csv", "--db", "other.db")
    assert user.export_table("--db", "other.db")["by_variant"] == table["by_variant"]


def test_a_narrowed_run_gates_resumes_and_reuses_by_column(user):
    suite = build_cases(1, checks=[{"contains": "hello"}])
    variants = {"plain": {}, "terse": TERSE}
    user.run(suite, models="a", variants=variants)
    user("gate", "--accept")
    user("run", "suite.yaml", "--variant", "terse")
    user("gate", "2", "--accept")
    assert len(user.run_sql("select * from baselines")) == 2

    user.write_suite(suite, models="a", variants=variants | {"terse": {"system": "New."}})
    assert "requests of c1 would differ" in user.expect_error("run", "suite.yaml", "--resume")
    assert "1 call to make, 1 reply reused" in user("run", "suite.yaml", "--reuse", "1").stderr


def test_a_judge_may_be_one_of_the_runs_models(user):
    user.run(ONE_CASE, models="a", variants={"terse": TERSE})
    user.server.set_responses('{"grade": 2}')
    user("judge", "-m", "a")
    assert "brief" not in str(user.server.requests[-1].body)


def test_rows_that_differ_only_in_a_variants_text_are_rejected(user):
    rows = [{"q": "In stock?", "stock": "plenty"}, {"q": "In stock?", "stock": "sold out"}]
    case = {"id": "c", "dataset": rows, "prompt": "{{ q }}"}
    variants = {"informed": {"system": "Stock: {{ stock }}"}}
    stderr = user.run([case], variants=variants, code=2).stderr
    assert "'c/1' and 'c/2' are sent different texts" in stderr

    user.run([case | {"reference": "{{ stock }}"}], variants=variants)
    assert "identical" not in user("validate", "suite.yaml").stderr
