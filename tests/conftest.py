import gc
import json
import os
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from tests.database import connect
from tests.server import Server
from tui_eval.cli import main
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.session import GradingSession
from tui_eval.providers.presets import PRESETS
from tui_eval.storage.database import open_store
from tui_eval.storage.runs import get_run

ROOT = Path(__file__).parent.parent

# Hypothesis's health checks depend on the machine's speed.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def is_provider_variable(name):
    name = name.upper()
    prefixes = ("LLM_", "TUI_EVAL_", *(f"{provider.upper()}_" for provider in PRESETS))
    return (
        name.startswith(prefixes)
        or name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_PROXY"))
        or any(name == preset.key_env for preset in PRESETS.values())
    )


@pytest.fixture(autouse=True)
def _isolate_directory_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if is_provider_variable(name):
            monkeypatch.delenv(name)
    for name in ("NO_COLOR", "COLORFGBG", "COLUMNS", "LINES", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LOGNAME", "me")
    yield
    gc.enable()


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def no_edit_delays(monkeypatch):
    """Accept keys right after a screen change, and never assume that the editor detached."""
    monkeypatch.setattr("tui_eval.tui.input.keys.DEBOUNCE_SECONDS", 0)
    monkeypatch.setattr("tui_eval.tui.editing.EDITOR_DETACH_SECONDS", 0)


class User:
    """Runs commands in an empty directory, against a scripted server."""

    def __init__(self, server):
        self.server = server
        self._stores = []

    def __call__(self, *arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def expect_error(self, *arguments):
        return self(*arguments, code=2).stderr

    def write_suite(self, cases, models="ab", **fields):
        model_fields = [{"name": m} if isinstance(m, str) else m for m in models]
        document = {
            "models": [{"base_url": self.server.url, **m} for m in model_fields],
            "cases": cases,
            **fields,
        }
        Path("suite.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        return "suite.yaml"

    def run(self, cases, *flags, code=0, **fields):
        return self("run", self.write_suite(cases, **fields), *flags, code=code)

    def import_rows(self, rows, *flags, name="replies.jsonl", code=0):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return self("import", name, *flags, code=code)

    def export_table(self, *arguments):
        return json.loads(self("export", "--format", "json", *arguments).stdout)

    def export_model(self, name, *arguments):
        return next(
            model for model in self.export_table(*arguments)["models"] if model["name"] == name
        )

    def export_replies(self, *arguments):
        return json.loads(self("export", "--replies", "--format", "json", *arguments).stdout)

    def run_sql(self, query, db="tui-eval.db"):
        with closing(connect(db, query)) as connection, connection:
            return connection.execute(query).fetchall()

    def open_store(self, db="tui-eval.db"):
        self._stores.append(open_store(Path(db)))
        return self._stores[-1]

    def open_session(self, grader="me", run=None, db="tui-eval.db", **options):
        store = self.open_store(db)
        return GradingSession(RunQueue(store, get_run(store, run), grader, **options))

    def grade_all(self, rule, **options):
        """Grade every reply with `rule(model, case_id)`, and return the number of keys pressed."""
        session, keys = self.open_session(**options), 0
        while not session.end_reason:
            session.grade(rule(session.slot.model, session.screen.case.id))
            keys += 1
        return keys


@pytest.fixture
def user(server):
    user = User(server)
    yield user
    for store in user._stores:
        store.close()


def build_cases(count, **fields):
    return [
        {"id": f"c{number}", "prompt": f"question {number}", **fields}
        for number in range(1, count + 1)
    ]


def build_row(case, model, output=None, **fields):
    """Return a row for `tui-eval import`."""
    return {
        "case": case,
        "model": model,
        "prompt": f"ask {case}",
        "output": output or f"{model} on {case}",
        **fields,
    }


def pytest_addoption(parser):
    parser.addoption(
        "--update-snapshots", action="store_true", help="rewrite the snapshots of the views"
    )
