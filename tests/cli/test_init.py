from pathlib import Path


def test_init_writes_a_suite_and_never_overwrites(user):
    user("init")
    assert "3 cases x 1 model x 3 repeats = 9 calls" in user("validate", "suite.yaml").stdout
    Path("suite.yaml").write_text("mine")
    assert "already exists" in user.expect_error("init")
    assert Path("suite.yaml").read_text() == "mine"


def test_starter_suite_runs_against_local_server(user):
    user("init", "-m", "mine", "--base-url", user.server.url, "--system", "Rule: be brief.")
    assert "ollama" not in Path("suite.yaml").read_text()
    user("run", "suite.yaml", "--headless")
    assert {request.body["messages"][0]["content"] for request in user.server.requests} == {
        "Rule: be brief."
    }
