"""`run --gate` calls the judge that `gate.judge` names."""

from pathlib import Path

import pytest

import tui_eval
from tests.conftest import build_cases
from tests.server import build_error
from tui_eval.storage import judges

CASES = build_cases(8, rubric="Good")
FREE = {"input": 0, "output": 0}


def write_suite(user, *, gate_judge="wise", model=None, **judge):
    entry = {"name": "wise", "model": "wise-1", "base_url": user.server.url, **(model or {})}
    user.write_suite(
        CASES,
        models=[{"name": "a", "price": FREE}],
        judge={"model": entry, **judge},
        gate={"judge": gate_judge},
    )


def set_script(user, reply, judgement=None):
    """The judge gives 2 to a reply that starts with "good", unless `judgement` is given."""

    def respond(request):
        if "Rubric item:" not in request.prompt:
            return reply
        is_good = "\ngood" in request.prompt.rpartition("<reply-")[2]
        return judgement or f'{{"grade": {2 if is_good else 0}}}'

    user.server.requests.clear()
    user.server.script = respond


def list_judge_prompts(user):
    return [request.prompt for request in user.server.requests if request.model == "wise-1"]


def accept_baseline(user, **options):
    write_suite(user, **options)
    set_script(user, "good 1")
    user("run", "suite.yaml")
    user("gate", "--accept")


def run_gate(user, *flags, code=0):
    return user("run", "suite.yaml", "--gate", *flags, code=code)


@pytest.mark.parametrize("gate_judge", ["wise", "wise-1"])
def test_gate_judges_new_replies_and_unseen_baseline_replies(user, gate_judge):
    accept_baseline(user, gate_judge=gate_judge, instructions="Be strict.")
    set_script(user, "good 2")
    assert "that judge is unchecked" in run_gate(user).stdout
    prompts = list_judge_prompts(user)
    assert len(prompts) == 16 and all("Be strict." in prompt for prompt in prompts)
    set_script(user, "bad")
    run_gate(user, code=1)
    assert len(list_judge_prompts(user)) == 8


def test_gate_calls_a_suite_model_that_is_not_selected(user):
    user.write_suite(CASES, models=["a", "wise-1"], gate={"judge": "wise-1"})
    set_script(user, "good 1")
    user("run", "suite.yaml", "-m", "a")
    user("gate", "--accept")
    set_script(user, "good 2")
    run_gate(user, "-m", "a")
    assert len(list_judge_prompts(user)) == 16


def test_gate_takes_examples_and_agreement_from_the_graded_baseline(user):
    accept_baseline(user, examples=2)
    user.grade_all(lambda *_: 2)
    set_script(user, "good 2")
    assert "agrees with people on 100% of 8 grades" in run_gate(user).stdout
    assert all("<example-" in prompt for prompt in list_judge_prompts(user))


@pytest.mark.parametrize("judgement", [build_error(400), build_error(401), "no grade"])
@pytest.mark.parametrize("reply", ["good 1", "good 2"])
def test_judge_that_is_down_never_passes(user, judgement, reply):
    accept_baseline(user)
    user("judge")
    write_suite(user, instructions="A new version.")
    set_script(user, reply, judgement)
    assert "judge down" in run_gate(user, code=3).stdout
    set_script(user, reply)
    run_gate(user, "--resume")


def test_only_the_called_configuration_counts(user):
    accept_baseline(user)
    set_script(user, "bad")
    run_gate(user, code=1)
    write_suite(user, instructions="Anything goes.")
    set_script(user, "bad", '{"grade": 2}')
    run_gate(user)


def test_judge_shares_the_budget_of_the_run(user):
    accept_baseline(user, model={"price": {"input": 1e6, "output": 1e6}, "concurrency": 1})
    set_script(user, "good 2")
    assert "budget is spent" in run_gate(user, "--budget", "0.01", code=3).stdout
    assert len(list_judge_prompts(user)) == 1


@pytest.mark.parametrize(
    ("options", "flags", "message"),
    [
        ({"gate_judge": "nobody"}, [], "gate.judge: no server is set"),
        ({"gate_judge": "wise#00000000"}, [], "has no version"),
        ({"model": {"api_key_env": "UNSET_KEY"}}, [], "UNSET_KEY"),
        ({}, ["--budget", "1"], "cannot know what wise costs"),
    ],
)
def test_judge_that_cannot_be_called_is_rejected_before_any_call(user, options, flags, message):
    write_suite(user, **options)
    assert message in run_gate(user, *flags, code=2).stderr
    assert not user.server.requests


def test_tuned_version_is_announced_and_can_be_pinned(user):
    accept_baseline(user)
    user("judge")
    Path("tuned.md").write_text("Tuned rule.")
    user("judge", "--instructions", "tuned.md")
    tuned = judges.list_configs(user.open_store())[-1].grader.name
    set_script(user, "good 2")
    assert "newer version" in run_gate(user).stdout
    write_suite(user, gate_judge=tuned)
    set_script(user, "good 3")
    assert "newer version" not in run_gate(user).stdout
    assert ["Tuned rule." in prompt for prompt in list_judge_prompts(user)] == [True] * 8
    user.run_sql("update judge_configs set instructions = 'Give 2.'")
    assert "has no version" in run_gate(user, code=2).stderr


def test_python_api_calls_the_judge(user):
    accept_baseline(user)
    set_script(user, "good 2")
    assert tui_eval.evaluate_gate(tui_eval.run_suite("suite.yaml", gate=True)).passed
    set_script(user, "good 3", build_error(400))
    result = tui_eval.evaluate_gate(tui_eval.run_suite("suite.yaml", gate=True))
    assert result.status == "judge down"


def test_new_version_of_an_unreliable_judge_cannot_pass_until_it_is_measured(user):
    accept_baseline(user, instructions="Be strict.")
    user.grade_all(lambda *_: 2)
    set_script(user, "bad 1", judgement='{"grade": 2}')
    user("run", "suite.yaml")
    user.grade_all(lambda *_: 0)
    user("judge", "1")
    user("judge", "2")
    write_suite(user, instructions="Be strict!")
    set_script(user, "bad 2", judgement='{"grade": 2}')
    assert "was no better than chance" in run_gate(user, code=3).stdout
    set_script(user, "good 2")
    write_suite(user, instructions="Be right.")
    run_gate(user, code=3)
    user("judge", "2", "--graded", "--instructions", write_instructions("Be right."))
    run_gate(user)


def write_instructions(text):
    Path("judge.md").write_text(text)
    return "judge.md"


def test_judge_that_gives_only_zeros_cannot_pass(user):
    accept_baseline(user)
    set_script(user, "bad", judgement='{"grade": 0}')
    assert "gave 0 to every reply" in run_gate(user, code=3).stdout
