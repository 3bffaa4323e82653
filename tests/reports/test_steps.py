"""The median steps and tool calls, and the simulated user's cost."""

from tests.runner.test_conversations import build_case as build_conversation
from tests.runner.test_conversations import script_turns
from tests.runner.test_tool_loop import PRICED_MODEL, build_calls, build_case

FIND_CALL = ("find_order", "{}")


def test_medians_are_reported_only_for_a_run_with_several_steps(user):
    def respond(request):
        is_first_step = len(request.turns) == 1
        return build_calls(*[FIND_CALL] * 3) if request.model == "a" and is_first_step else "Done."

    user.server.script = respond
    user.run(build_case())
    models = user.export_table()["models"]
    medians = [(model["median_steps"], model["median_tool_calls"]) for model in models]
    assert medians == [(2, 3), (1, 0)]
    assert "tool calls, median" in user("export", "--format", "md").stdout

    user.run(build_case(), models="b")
    assert user.export_model("b")["median_steps"] is None
    assert "tool calls, median" not in user("export", "--format", "md").stdout


def test_the_simulated_users_cost_is_apart_from_the_models_and_in_the_budget(user):
    script_turns(user, "Please.", "[END]")
    case = build_conversation(user) | {"turns": ["A scripted turn."]}
    result = user.run([case], "--budget", "100", models=PRICED_MODEL)
    assert "The simulated user cost $4.00." in result.stderr
    assert "Spent $7.00 of" in result.stderr
    model = user.export_model("a")
    assert (model["cost_usd"], model["simulated_user_cost_usd"]) == (3, 4)
    assert "cost of the simulated user" in user("export", "--format", "md").stdout


def test_a_simulated_user_with_no_price_has_no_cost(user):
    script_turns(user, "[END]")
    case = build_conversation(user)
    del case["simulated_user"]["model"]["price"]
    user.run([case], models=PRICED_MODEL)
    assert user.export_model("a")["simulated_user_cost_usd"] is None
