"""A model that is the user's own command."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.client import SECRET
from tests.conftest import build_cases
from tests.terminal import CTRL_C, TIMEOUT, Terminal
from tui_eval.domain.errors import InputError
from tui_eval.providers.applications import command, program
from tui_eval.reports.reply_details import format_requests
from tui_eval.services.retry import prepare_retry
from tui_eval.storage import runs, stored_cases

HELLO_CHECK = {"checks": [{"contains": "hello"}]}
COUNTING_SCRIPT = "echo >> calls; echo hello"


def write_suite(script, suite_cases=None, *, model=None, directory=Path(), **fields):
    (directory / "app.sh").write_text(script)
    app = {"name": "app", "command": ["sh", "app.sh"], **(model or {})}
    path = directory / "suite.yaml"
    path.write_text(
        json.dumps(
            {"models": [app], "cases": suite_cases or build_cases(1, **HELLO_CHECK), **fields}
        )
    )
    return path


def count_calls():
    return Path("calls").read_text().count("\n")


def list_outputs(user):
    return [row["output"] for row in user.export_replies()]


def get_failure(user):
    [row] = user.export_replies()
    return row["cause"], row["error"]


@pytest.fixture
def fifo_reader():
    """Yield a reader of a FIFO. It exits once every process that opened the FIFO has exited."""
    os.mkfifo("fifo")
    with subprocess.Popen(["cat", "fifo"], stdout=subprocess.PIPE) as reader:
        yield reader
        reader.kill()


def test_the_command_runs_in_the_suites_directory_with_the_request_on_stdin(user, monkeypatch):
    monkeypatch.setenv("LLM_BASE_URL", user.server.url)
    directory = Path("evals")
    directory.mkdir()
    case = {"id": "c", "prompt": "Olá", "tools": [{"name": "f"}], "params": {"model": "x"}}
    path = write_suite(
        "cat", [case], directory=directory, variants={"terse": {"system": "Be brief."}}
    )
    stderr = user("run", path).stderr
    assert "app+terse -> command: sh app.sh" in stderr
    [row] = user.export_replies()
    assert json.loads(row["output"]) == {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Olá"},
        ],
        "tools": [{"name": "f"}],
        "params": {"model": "x"},
    }
    assert row["latency_s"] > 0
    assert not user.server.requests
    store = user.open_store()
    [stored_case] = stored_cases.iter_cases(store, 1)
    [model] = runs.get_run(store).models
    assert format_requests(stored_case, model, None).startswith("command: sh app.sh\n\n{")


@pytest.mark.parametrize(
    ("printed", "reply"),
    [(r"a\n\n", "a\n"), (r"a\r\n", "a"), (" a ", " a "), (r"a\377b\303", "a�b�"), ("", "")],
)
def test_the_reply_is_utf_8_without_its_last_newline(user, printed, reply):
    ignored = [{"id": "c", "prompt": "long " * 100_000}]
    user("run", write_suite(f"printf '{printed}'", ignored))
    assert list_outputs(user) == [reply]


def test_a_repair_runs_the_command_again(user):
    script = "grep -q 'not usable' && echo '{}' || echo sorry"
    user("run", write_suite(script, build_cases(1, schema={"type": "object"}, repair=True)))
    assert user.run_sql("select output, passed from repairs") == [("{}", 1)]


def test_a_failure_includes_the_redacted_tail_of_stderr(user, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    script = 'echo half; seq 200000 >&2; echo "no access: $SHOP_TOKEN" >&2; exit 7'
    user("run", write_suite(script), code=3)
    cause, error = get_failure(user)
    assert cause == "command_failed"
    assert error.startswith("the command exited with 7: no access: [key]\n")
    assert "200000" in error
    assert len(error) < 2000
    assert SECRET.encode() not in Path("tui-eval.db").read_bytes()


def test_a_key_is_redacted_from_the_reply_but_a_plain_word_is_not(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("DB_PASSWORD", "password")
    user("run", write_suite('echo "$OPENAI_API_KEY password"'))
    assert list_outputs(user) == ["[key] password"]


def test_a_signal_is_named(user):
    user("run", write_suite("kill -9 $$"), code=3)
    assert "killed by signal 9" in get_failure(user)[1]


def test_endless_output_fails_at_the_size_limit(user, monkeypatch):
    monkeypatch.setattr(program, "MAX_REPLY_CHARACTERS", 1000)
    user("run", write_suite("yes"), code=3)
    assert get_failure(user)[0] == "too_large"


def test_variants_share_the_models_concurrency_limit(user):
    script = "mkdir busy || exit 1; sleep 0.02; rmdir busy; echo hello"
    variants = {"a": {}, "b": {"system": "Be brief."}}
    user(
        "run",
        write_suite(
            script, build_cases(2, **HELLO_CHECK), model={"concurrency": 1}, variants=variants
        ),
    )
    assert list_outputs(user) == ["hello"] * 4


def test_a_background_process_neither_blocks_the_call_nor_outlives_it(user, fifo_reader):
    user("run", write_suite("exec 3> fifo; sleep 600 & echo hello"))
    assert list_outputs(user) == ["hello"]
    assert fifo_reader.wait(TIMEOUT) == 0


def test_a_timeout_kills_a_process_group_that_ignores_sigterm(user, fifo_reader):
    script = "trap '' TERM; exec 3> fifo; sleep 600 & wait"
    user("run", write_suite(script, model={"timeout": 0.5}), code=3)
    assert get_failure(user)[0] == "timeout"
    assert fifo_reader.wait(TIMEOUT) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_stopping_a_run_kills_the_process_group(fifo_reader, number):
    path = write_suite("exec 3> fifo; sleep 600 & echo started >&3; wait")
    with Terminal("run", path, "--headless") as terminal:
        assert fifo_reader.stdout.readline() == b"started\n"
        terminal.process.send_signal(number)
        assert terminal.wait_for_exit() == 128 + number
    assert fifo_reader.wait(TIMEOUT) == 0


def test_output_streams_into_the_app_and_quitting_kills_the_process_group(fifo_reader):
    script = "exec 3> fifo; echo grabbed > /dev/tty; echo first words; sleep 600 & wait"
    with Terminal("run", write_suite(script)) as terminal:
        terminal.wait_for("command: sh app.sh", "first words")
        terminal.send(CTRL_C)
        assert terminal.wait_for_exit() == 130
        assert b"grabbed" not in terminal.raw
    assert fifo_reader.wait(TIMEOUT) == 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"command": "uv run 'my app.py'"}, '["uv", "run", "my app.py"]'),
        ({"command": "app | tail"}, '["sh", "-c", "app | tail"]'),
        ({"command": []}, "at least 1 item"),
        ({"command": [" "]}, "start with the program"),
        ({"command": ["sh", "--api-key", SECRET]}, "never written in a suite"),
        ({"command": ["no-such-program"]}, "no program 'no-such-program' on the PATH"),
        ({"command": ["sh app.sh"]}, "Put a comma"),
        ({"command": ["app.sh"]}, "write ./app.sh"),
        ({"command": ["./app.sh"]}, "not executable"),
        ({"base_url": "http://localhost:1"}, "cannot have 'base_url'"),
        ({"model": "m"}, "cannot have 'model'"),
        ({"headers": {"X-Team": "a"}}, "cannot have 'headers'"),
        ({"api_key_env": "MY_KEY"}, "cannot have 'api_key_env'"),
    ],
)
def test_an_invalid_command_is_rejected_before_the_run_is_stored(user, model, message):
    error = user.expect_error("run", write_suite("echo hello", model=model))
    assert message in error
    assert SECRET not in error
    assert not Path("tui-eval.db").exists()


def test_a_script_that_the_system_cannot_start_stops_the_model(user):
    path = write_suite("#!/no/such/shell\n", build_cases(3), model={"command": ["./app.sh"]})
    Path("app.sh").chmod(0o755)
    assert "app stopped: cannot start ./app.sh" in user("run", path, code=3).stderr


def test_only_the_run_command_executes_a_models_command(user):
    path = write_suite("echo >> calls; exit 1", build_cases(1))
    assert "app -> command: sh app.sh" in user("validate", path).stdout
    user("run", path, code=3)
    store = user.open_store()
    with pytest.raises(InputError, match="only from the suite's own file"):
        prepare_retry(store, runs.get_run(store), os.environ)
    assert "cannot be the judge" in user.expect_error("judge", "-m", "app")

    user("export", "--replies", "-o", "replies.jsonl")
    user("import", "replies.jsonl", "--db", "other.db")
    imported = user.open_store("other.db")
    with pytest.raises(InputError, match="no call to retry"):
        prepare_retry(imported, runs.get_run(imported), os.environ)
    assert "no server is set" in user.expect_error("judge", "-m", "app", "--db", "other.db")
    assert count_calls() == 1


def test_reuse_reruns_the_command_only_if_its_script_has_changed(user):
    user("run", write_suite(COUNTING_SCRIPT))
    assert "replies of app are reused" in user("run", "suite.yaml", "--reuse", 1).stderr
    assert count_calls() == 1
    user("run", write_suite(COUNTING_SCRIPT + " again"), "--reuse", 1)
    assert list_outputs(user) == ["hello again"]


def test_resume_accepts_a_changed_script_only_before_its_first_reply(user):
    two_cases = build_cases(2, **HELLO_CHECK)
    user("run", write_suite("exit 1", two_cases), code=3)
    user("run", write_suite("grep -q 'question 1' && echo hello", two_cases), "--resume", code=3)
    user("run", "suite.yaml", "--resume", code=3)
    stderr = user.expect_error("run", write_suite(COUNTING_SCRIPT, two_cases), "--resume")
    assert "the command of app names (app.sh) has changed" in stderr


def test_the_gate_detects_a_change_in_the_application(user):
    user("run", write_suite("echo hello"))
    user("gate", "--accept")
    assert "regression" in user("run", write_suite("echo goodbye"), "--gate", code=1).stdout


def test_the_keys_of_an_unselected_model_are_also_redacted(user, monkeypatch):
    monkeypatch.setenv("GW", "made-up-gateway")
    monkeypatch.setenv("OURS", "made-up-key")
    other = {
        "name": "other",
        "base_url": user.server.url,
        "api_key_env": "OURS",
        "headers": {"X-Key": "${GW}"},
    }
    app = {"name": "app", "command": ["sh", "app.sh"]}
    path = write_suite('echo "$GW $OURS" >&2; exit 1', models=[app, other])
    user("run", path, "-m", "app", code=3)
    assert get_failure(user)[1].endswith("[key] [key]")
    user("run", write_suite('echo "$GW $OURS"', models=[app, other]), "--resume")
    assert list_outputs(user) == ["[key] [key]"]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["cat", "answer"], "answer"),
        (["env", "X=1", "cat", "A.PY"], "A.PY"),
        (["env", "DATA=a.txt", "sh", "-c", 'cat "$DATA" #' + "x " * 300], "a.txt"),
    ],
)
@pytest.mark.parametrize("max_hashed_bytes", [1, 1000])
def test_reuse_detects_an_edit_to_any_file_argument(
    user, monkeypatch, arguments, name, max_hashed_bytes
):
    monkeypatch.setattr(command, "_MAX_HASHED_BYTES", max_hashed_bytes)
    path = write_suite("", model={"command": arguments})
    Path(name).write_text("old")
    user("run", path)
    assert "0 calls to make" in user("run", path, "--reuse", 1).stderr
    Path(name).write_text("newer")
    user("run", path, "--reuse", 1)
    assert list_outputs(user) == ["newer"]


@pytest.mark.parametrize("arguments", [["app.log"], ["--output", "calls"], ["--log-file=calls"]])
def test_output_files_are_not_watched_for_changes(user, arguments):
    script = f"echo >> app.log; {COUNTING_SCRIPT}"
    user("run", write_suite(script, model={"command": ["sh", "app.sh", *arguments]}))
    user("run", "suite.yaml", "--resume")
    user("run", "suite.yaml", "--reuse", 1)
    assert count_calls() == 1
