"""The manual's examples run, and every command, flag and suite key is documented."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import ROOT, build_cases
from tests.terminal import COMMAND
from tui_eval.cli import main
from tui_eval.providers.presets import PRESETS
from tui_eval.reports.replies import COLUMNS
from tui_eval.storage.runs import get_run
from tui_eval.suite.shape import read_suite_schema_text

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def extract_code_blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def grade_all_replies(user, arguments):
    """Simulate a grader who gives 2 to the output "right" and 0 to any other."""
    assert "needs a terminal" in user.expect_error("grade", *arguments)
    flags = dict(zip(arguments[::2], arguments[1::2], strict=True))
    session = user.open_session(
        grader=flags.get("--grader", "me"), db=flags.get("--db", "tui-eval.db")
    )
    assert not session.end_reason, "nothing to grade"
    while not session.end_reason:
        session.grade(2 if session.slot.reply.completion.output == "right" else 0)


def run_line(user, line):
    command, _, target = line.partition(" > ")
    program, *arguments = shlex.split(command)
    if program == "cp":
        shutil.copy(*arguments)
    elif arguments[0] == "grade":
        grade_all_replies(user, arguments[1:])
    else:
        Path(target or "printed").write_text(user(*arguments).stdout, encoding="utf-8")


def run_examples(user, page):
    source = page.read_text(encoding="utf-8").replace("http://localhost:8000/v1", user.server.url)
    for language, text in extract_code_blocks(source):
        if file_match := re.match(r"# file: (\S+)\n", text):
            Path(file_match[1]).write_text(text[file_match.end() :], encoding="utf-8")
        elif language == "sh":
            for line in text.splitlines():
                run_line(user, line)
        elif language == "python":
            exec(text, {})
        else:
            assert language == "cron", "an example that no test runs"


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("```sh", p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_a_pages_examples_run_in_order(user, page):
    shutil.copytree(ROOT / "suites", "suites")
    verdict = '{"reason": "fine", "grade": 2}'
    reply = '{"city": "Tokyo"}'
    user.server.script = lambda request: verdict if "Rubric item:" in request.prompt else reply
    run_examples(user, page)


def test_the_week_tutorial_has_its_documented_results(user):
    def build_reply(request):
        has_facts = "12 euros" in json.dumps(request.body)
        return "right" if has_facts and request.model == "large" else "made up"

    user.server.script = build_reply
    run_examples(user, ROOT / "docs/week.md")
    assert "large: 6 better, 0 worse" in user("history", "--compare", "first", "facts").stdout
    table = user.export_table("2")
    assert table["decision"]["pick"] == "large"
    assert [pair["graders"] for pair in table["agreement"]] == [["ann", "me"]]
    assert "large" in Path("report.html").read_text(encoding="utf-8")

    user.server.set_responses("other words")
    night = user("run", "suite.yaml", "--param", "temperature=0", "--gate", code=3)
    assert "needs grading" in night.stdout
    grade_all_replies(user, [])
    assert "regression" in user("gate", code=1).stdout


def test_the_python_examples_print_the_scores_and_detect_a_regression(user, capsys):
    def run_pytest():
        command = [sys.executable, "-m", "pytest", "test_capitals.py"]
        return subprocess.run(command, capture_output=True, text=True).stdout

    user.server.set_responses("Tokyo")
    run_examples(user, ROOT / "docs/python.md")
    assert capsys.readouterr().out.startswith("small 0.5\nlarge 0.5\nJapan small Tokyo\n")
    assert "1 passed" in run_pytest()
    user.server.set_responses("Kyoto")
    assert "# Gate: regression" in run_pytest()


def test_the_readmes_commands_are_valid(user):
    lines = [
        line
        for _, text in extract_code_blocks(PAGES[0].read_text(encoding="utf-8"))
        for line in text.splitlines()
    ]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("tui-eval ")]
    assert [arguments[1] for arguments in commands] == ["demo", "init", "run"]
    for arguments in commands:
        # The README's models are on hosts that a test must not call.
        user(
            *{"run": ["validate"], "demo": ["demo", "--db", "demo.db"]}.get(
                arguments[1], [arguments[1]]
            ),
            *arguments[2:],
        )
    assert get_run(user.open_store("demo.db")).case_count == 13


def test_documented_queries_return_rows_and_every_table_is_documented(user):
    user("demo", "--db", "tui-eval.db")
    user.open_session().grade(2)
    user.run(build_cases(1), "--system", "Be brief. " * 200)
    queries = [
        line
        for language, text in extract_code_blocks(MANUAL)
        if language == "sql"
        for line in text.splitlines()
    ]
    assert queries and all(user.run_sql(query) for query in queries)
    names = user.run_sql(
        "select name from sqlite_master "
        "where type in ('table', 'view') and name not like '%sqlite%'"
    )
    assert [name for (name,) in names if f"`{name}`" not in MANUAL] == []


def test_the_cron_line_prints_only_if_the_gate_does_not_pass(user):
    [line] = [text for language, text in extract_code_blocks(MANUAL) if language == "cron"]
    script = (
        line.split(maxsplit=5)[5].replace("~/evals", ".").replace("tui-eval", shlex.join(COMMAND))
    )
    user.run([{"id": "a", "prompt": "p", "checks": [{"contains": "hello"}]}])
    user("gate", "--accept")
    assert subprocess.run(script, shell=True, capture_output=True).stdout == b""
    user.server.set_responses("goodbye")
    assert b"Gate: regression" in subprocess.run(script, shell=True, capture_output=True).stdout
    Path("suite.yaml").write_text("cases: [")
    assert b"suite.yaml" in subprocess.run(script, shell=True, capture_output=True).stdout


def test_the_workflow_accepts_a_baseline_and_then_gates_each_night(user):
    workflow = yaml.safe_load((ROOT / "docs/nightly.yml").read_text(encoding="utf-8"))
    [step] = [step for step in workflow["jobs"]["gate"]["steps"] if "ACCEPT" in step.get("env", {})]
    script = step["run"].replace("tui-eval", shlex.join(COMMAND))

    def run_workflow(accept=""):
        variables = {**os.environ, "ACCEPT": accept, "GITHUB_STEP_SUMMARY": "summary.md"}
        return subprocess.run(
            ["bash", "-ec", script], env=variables, capture_output=True
        ).returncode

    user.write_suite([{"id": "a", "prompt": "p", "checks": [{"contains": "hello"}]}])
    assert run_workflow(accept="true") == 0
    user.server.set_responses("goodbye")
    assert run_workflow() == 1
    assert "# Gate: regression" in Path("summary.md").read_text(encoding="utf-8")


def test_every_command_flag_key_column_and_preset_is_documented():
    flags = [
        p.opts
        for command in main.commands.values()
        for p in command.params
        if p.opts[0].startswith("-")
    ]
    assert [
        names for names in flags if not any(re.search(rf"{name}\b", MANUAL) for name in names)
    ] == []
    parts = json.loads(read_suite_schema_text())["$defs"]
    object_schemas = [parts["suite"], parts["case"], parts["check"], parts["model"]["anyOf"][1]]
    names = [
        *main.commands,
        *COLUMNS,
        *PRESETS,
        *(key for part in object_schemas for key in part["properties"] if key != "$schema"),
    ]
    assert [name for name in names if not re.search(rf"`{re.escape(name)}[`:]", MANUAL)] == []


def list_anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_every_link_has_a_target(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_help_imports_none_of_the_heavy_libraries():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "Commands:" in result.stdout
    assert not re.findall(
        r"\| +(textual|httpx|yaml|jsonschema|sqlite_utils|rich|jinja2)$",
        result.stderr,
        re.MULTILINE,
    )


def test_without_a_database_each_command_prints_a_hint(user):
    assert "tui-eval demo" in user().stderr
    for command in ("grade", "review", "export", "history"):
        assert "Run a suite first" in user.expect_error(command)
    assert not list(Path().iterdir())
