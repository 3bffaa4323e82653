"""The Python API has no side effects on the calling process."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import tui_eval
from tests.conftest import build_cases, build_row
from tests.server import build_stream


def run_script(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr == ""
    assert (result.returncode, result.stdout) == (0, "")


def test_importing_the_package_imports_nothing_else():
    run_script(
        "import sys; before = set(sys.modules); import tui_eval\n"
        "assert set(sys.modules) - before == {'tui_eval'}\n"
        "assert set(tui_eval.__all__) <= set(dir(tui_eval))\n"
        "from tui_eval import *\n"
        "assert not {'tui_eval.cli', 'textual'} & set(sys.modules)"
    )
    assert Path(tui_eval.__file__).with_name("py.typed").exists()


READ_SETTINGS = """
import asyncio, csv, decimal, gc, locale, logging, os, random, resource, signal, socket, sqlite3
import ssl, sys, threading, warnings
import jsonschema, yaml
import numpy  # sqlite-utils imports it if it is installed, and it adds warning filters.
import rich.style  # Importing it draws a random number.

def read_settings():
    umask = os.umask(0)
    os.umask(umask)
    return {
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "environment": (dict(os.environ), os.getcwd(), umask, list(sys.path)),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval()),
        "integers": sys.get_int_max_str_digits(),
        "hooks": (sys.excepthook, threading.excepthook, sys.stdin, sys.stdout, sys.stderr),
        "threads": threading.active_count(),
        "open files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "csv": (csv.field_size_limit(), csv.list_dialects(), sys.modules["_csv"]),
        "sqlite3": (dict(sqlite3.adapters), dict(sqlite3.converters)),
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "locale": (locale.setlocale(locale.LC_ALL), repr(decimal.getcontext())),
        "random": random.getstate(),
        "network": (socket.getdefaulttimeout(), ssl.SSLContext),
        "yaml": (dict(yaml.SafeLoader.yaml_constructors), dict(yaml.SafeDumper.yaml_representers)),
        "jsonschema": [
            jsonschema.validators.validator_for(draft.META_SCHEMA)
            for draft in (jsonschema.Draft7Validator, jsonschema.Draft202012Validator)
        ],
        "formats": dict(jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers),
    }
"""


def test_no_process_wide_setting_is_changed(user):
    Path(".env").write_text("MY_TOKEN=a-secret-token\n")
    Path("rows.csv").write_text(f"question\n{'x' * 200_000}\n")
    Path("checks.py").write_text("def is_ok(answer, case):\n    print('hi')\n    return True\n")
    case = {
        "dataset": "rows.csv",
        "prompt": "{{ question }}",
        "schema": {"type": "string", "pattern": "^a", "format": "date"},
        "checks": [{"python": "checks.py:is_ok"}],
    }
    program = {"name": "app", "command": [sys.executable, "-c", "print(1)"]}
    suite = {
        "models": [{"name": "a", "base_url": user.server.url, "api_key_env": "MY_TOKEN"}, program],
        "cases": [case, {"prompt": "Hi", "rubric": ["Kind"]}],
    }
    user.import_rows([build_row("c1", "a")], "--db", "other.db")
    run_script(f"""{READ_SETTINGS}
resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
before = read_settings()
import tui_eval
run = tui_eval.run_suite({suite!r})
run.to_dict(), list(tui_eval.load_run().iter_replies())
tui_eval.evaluate_gate(run, baseline="replies.jsonl")
changed = [name for name, value in read_settings().items() if value != before[name]]
assert not changed, changed
""")
    assert user.server.requests[0].headers["authorization"] == "Bearer a-secret-token"


def test_an_interrupt_stops_the_calls_and_keeps_the_saved_replies(user):
    third_call, release = threading.Event(), threading.Event()

    def hold_third_call(_request):
        if len(user.server.requests) < 3:
            return "fine"
        third_call.set()
        return build_stream(release)

    user.server.script = hold_third_call
    suite = user.write_suite(build_cases(5), models=[{"name": "a", "concurrency": 1}])
    script = f"""
import signal, threading, tui_eval
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    tui_eval.run_suite({suite!r})
except KeyboardInterrupt:
    print(threading.active_count(), len(list(tui_eval.load_run().iter_replies())), flush=True)
input()
tui_eval.run_suite({suite!r}, resume=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as process:
        assert third_call.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "1 2\n"
        assert len(user.server.requests) == 3
        release.set()
        user.server.set_responses("fine")
        process.communicate("\n")
    assert process.returncode == 0
    assert len(user.server.requests) == 6
