"""A file:// reference is replaced by the file's text or data, if its path is allowed."""

import json
from pathlib import Path

import pytest

from tests.suite.helpers import (
    ONE_CASE,
    assert_run_is_rejected,
    capture_input_error,
    load_cases,
    load_row_case,
    load_suite_text,
)
from tui_eval.domain.case import RubricItem
from tui_eval.domain.suite import RunOptions
from tui_eval.suite.edits.source_locations import list_case_locations
from tui_eval.suite.loader import load_suite

POLICY = "Soyez très poli.\n\nOù est le colis ? Ça n’a pas d’importance."
FILE = "file://policy.md"


def write_file(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def load_suite_with_text(text):
    case = {
        "id": "a",
        "system": text,
        "messages": [{"role": "user", "content": text}],
        "tools": [{"name": "t", "description": text}],
        "rubric": [text],
        "reference": text,
        "expected": text,
        "checks": [{"contains": text}, {"equals": [text]}, {"regex": text}],
    }
    fields = {
        "models": [{"model": "m", "system": text}],
        "defaults": {"system": text},
        "variants": {"v": {"system": text}},
        "cases": [case, {"prompt": text}, text],
    }
    return load_suite_text(json.dumps(fields))


@pytest.mark.parametrize(
    "saved",
    [
        POLICY,
        POLICY + "\n\n",
        POLICY.encode("utf-8-sig"),
        (POLICY + "\n").replace("\n", "\r\n").encode("utf-16"),
        POLICY.replace("\n", "\r\n").encode(),
    ],
)
def test_an_included_file_equals_inline_text_in_any_encoding_and_line_ending(saved):
    write_file("policy.md", saved)
    assert load_suite_with_text(FILE) == load_suite_with_text(POLICY)


def test_lists_come_from_yaml_json_and_json_lines():
    write_file("chat.jsonl", f'{{"role": "user", "content": "{FILE}"}}\r\n\r\n')
    write_file("policy.md", "Hi")
    write_file("tools.json", '[{"name": "t"}]')
    write_file("rubric.yaml", "- Kind\n- {text: no, critical: true}")
    write_file("words.yml", "[010, b]")
    write_file("answer.json", '{"n": 1}')
    [case] = load_suite_text("""
- messages: file://chat.jsonl
  tools: file://tools.json
  rubric: file://rubric.yaml
  expected: file://answer.json
  checks: [{contains_any: "file://words.yml"}]
""").cases
    assert case.prompt == "Hi"
    assert case.tools == [{"name": "t"}]
    assert case.rubric == (RubricItem("Kind"), RubricItem("no", critical=True))
    assert case.expected == {"n": 1}
    assert case.checks == [{"contains_any": ["010", "b"]}]


def test_a_problem_in_a_list_has_that_files_line():
    write_file(
        "chat.jsonl", '{"role": "user", "content": "a"}\n\n{"role": "usr", "content": "b"}\n'
    )
    assert "chat.jsonl:3: 'role' cannot be" in capture_input_error(
        load_suite_text, "- messages: file://chat.jsonl"
    )
    write_file("checks.yaml", "- contains: a\n- regex: (\n")
    error = capture_input_error(load_suite_text, ONE_CASE + "    checks: file://checks.yaml")
    assert "checks.yaml:2: " in error


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("system: file://gone.md", "there is no file gone.md"),
        ("system: file://.env", "hidden"),
        ("system: file://.git/config", "hidden"),
        ("system: file://to-env.md", "hidden"),
        ("system: file://../out.md", "outside"),
        ("system: file://to-out.md", "outside"),
        ("system: file://loop.md", "there is no file"),
        ("system: file://empty.md", "is empty"),
        ("system: file://", "only a path"),
        ("system: file://p/{{ a }}.md", "no 'dataset'"),
        ("dataset: file://../out.csv", "outside"),
        ("tools: file://lines.txt", "must be a data file"),
        ("checks: [{not_contains: 'file://lines.txt'}]", "several lines"),
    ],
)
def test_a_file_that_is_missing_or_forbidden_is_rejected_with_its_line(
    user, monkeypatch, field, message
):
    for name in ("out.md", "in/.env", "in/.git/config", "in/lines.txt"):
        write_file(name, "a\nb")
    write_file("in/empty.md", "\n")
    monkeypatch.chdir("in")
    Path("to-env.md").symlink_to(".env")
    Path("to-out.md").symlink_to("../out.md")
    Path("loop.md").symlink_to("loop.md")
    assert_run_is_rejected(user, f"{ONE_CASE}    {field}", line=4, message=message)


def test_a_path_is_relative_to_the_suite_and_may_be_under_the_working_directory():
    write_file("prompts/p.md", "Up")
    write_file(".evals/p.md", "Beside")
    text = "- file://../prompts/p.md\n- file://p.md"
    suite = load_suite_text(text, name=".evals/s.yaml", system="file://p.md")
    assert [case.prompt for case in suite.cases] == ["Up", "Beside"]
    assert suite.settings.defaults == {"system": "Beside"}


def test_the_prefix_is_accepted_on_a_path():
    write_file("d.csv", "q\nWhy?")
    write_file("schema.json", "{}")
    write_file("c.py", "def f(reply, case): return True")

    def load_with_prefix(prefix):
        paths = {"dataset": f"{prefix}d.csv", "schema": f"{prefix}schema.json"}
        return load_cases(
            [paths | {"prompt": "{{ q }}", "checks": [{"python": f"{prefix}c.py:f"}]}]
        )

    assert load_with_prefix("file://") == load_with_prefix("")


def test_a_backslash_escapes_the_prefix():
    assert load_suite_text(r"- \file://a").cases[0].prompt == "file://a"


def test_a_files_text_is_a_template_and_a_cell_is_never_a_path():
    write_file("p.md", "{{ x }}")
    write_file("policy.md", "Secret")
    assert load_row_case(FILE, prompt="file://p.md").prompt == FILE


def test_a_file_with_a_templated_path_is_sent_verbatim():
    write_file("docs/a.md", "{{ other }} {# text #}\n")
    write_file("docs/b.md", "{{ q }}")
    write_file("docs/a.json", '[{"role": "user", "content": "file://b.md"}]')
    assert load_row_case("a", prompt="file://docs/{{ x }}.md").prompt == "{{ other }} {# text #}"
    assert "sent verbatim" in capture_input_error(
        load_row_case, "b", prompt="file://docs/{{ x }}.md"
    )
    assert load_row_case("", reference="file://docs/{{ x | default('') }}.md").reference == ""
    [case] = load_cases([{"dataset": [{"x": "a"}], "messages": "file://docs/{{ x }}.json"}])
    assert case.prompt == "file://b.md"


@pytest.mark.parametrize(
    ("cell", "path", "message"),
    [
        ("../policy", "file://docs/{{ x }}.md", "cannot be part of"),
        ("..", "file://docs/{{ x }}/policy.md", "cannot be part of"),
        ("", "file://docs/{{ x }}/policy.md", "is empty"),
        ("gone", "file://docs/{{ x }}.md", "d.csv:2: there is no file"),
        ("policy.md", "file://{{ x }}", "cannot be an entire path"),
    ],
)
def test_a_cell_cannot_leave_the_directory_of_a_templated_path(cell, path, message):
    write_file("policy.md", "Secret")
    write_file("docs/policy.md", "Other")
    assert message in capture_input_error(load_row_case, cell, prompt=path)


def test_a_run_stores_included_text_and_resume_detects_a_change(user):
    write_file("docs/a.md", "Ask")
    write_file("policy.md", "Be kind")
    case = {"id": "a", "dataset": [{"x": "a"}], "prompt": "file://docs/{{ x }}.md", "system": FILE}
    variants = {"v": {"prompt": "file://docs/{{ x }}.md"}}
    write_file("s.json", json.dumps({"cases": [case], "variants": variants}))
    user("run", "s.json", "-m", "m", "--base-url", user.server.url)
    write_file("policy.md", "Be kind\r\n")
    user("run", "s.json", "--resume")
    write_file("policy.md", "Be brief")
    assert "would differ" in user.expect_error("run", "s.json", "--resume")
    assert [reply["prompt"] for reply in user.export_replies()] == ["system: Be kind\n\nuser: Ask"]


def test_a_case_has_its_source_locations():
    write_file("p.md", "{{ q }}")
    write_file("d.csv", "id,q\n\nx,Why?")
    write_file("s.yaml", "defaults: {prompt: 'file://p.md'}\ncases:\n  - {id: a, dataset: d.csv}")
    loaded = load_suite(Path("s.yaml"), RunOptions())
    locations = list_case_locations(
        loaded.origins["a/x"], root=loaded.root, suite_path=Path("s.yaml")
    )
    assert [(location.subject, str(location.path), location.line) for location in locations] == [
        ("the case", "s.yaml", 3),
        ("its row", "d.csv", 3),
        ("prompt", "p.md", 1),
    ]


def test_an_export_never_overwrites_a_file_that_the_suite_reads(user):
    write_file("policy.md", "Be kind")
    user.run([{"id": "a", "prompt": FILE}], models="m")
    assert "not overwritten" in user.expect_error("export", "-o", "policy.md")
    user("export", "-o", "policy.md", "--force")
    assert "reads it" in user.expect_error("export", "-o", "policy.md")


def test_an_included_list_is_spliced_into_the_enclosing_list():
    write_file("words.yaml", "- refund\n- credit\n")
    checks = "    checks: [{not_contains: [sorry, 'file://words.yaml']}]\n"
    [case] = load_suite_text(ONE_CASE + checks + "    rubric: ['file://words.yaml']").cases
    assert [check["not_contains"] for check in case.checks] == ["sorry", "refund", "credit"]
    assert case.rubric == (RubricItem("refund"), RubricItem("credit"))


@pytest.mark.parametrize(
    ("name", "text", "written", "message"),
    [
        ("w.yaml", "words: [a, b]", "['file://w.yaml']", "must be a string"),
        ("w.txt", "a, b", "'file://w.txt'", "one string or a list"),
        ("w.yaml", "- a\n- order #881", "'file://w.yaml'", "w.yaml:2: YAML reads '#881'"),
    ],
)
def test_an_ambiguous_not_contains_file_is_rejected(name, text, written, message):
    write_file(name, text)
    assert message in capture_input_error(
        load_suite_text, f"{ONE_CASE}    checks: [not_contains: {written}]"
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"dataset": ".d.csv"},
        {"dataset": ".private/d.csv"},
        {"dataset": "link.csv"},
        {"dataset": "../outside/.d.csv"},
        {"dataset": "../outside/.private/d.csv"},
        {"schema": ".private/s.json"},
        {"schema": {"$ref": ".private/s.json"}},
        {"checks": [{"python": ".private/c.py:check"}]},
    ],
    ids=str,
)
def test_a_hidden_file_is_rejected_wherever_a_suite_names_it(user, fields, monkeypatch):
    for directory in [Path("project"), Path("outside")]:
        (directory / ".private").mkdir(parents=True)
        (directory / ".d.csv").write_text("q\nWhy?\n")
        (directory / ".private/d.csv").write_text("q\nWhy?\n")
        (directory / ".private/s.json").write_text("{}")
        (directory / ".private/c.py").write_text("def check(reply): return True")
    monkeypatch.chdir("project")
    Path("link.csv").symlink_to(".d.csv")
    assert "is hidden" in user.expect_error(
        "run", user.write_suite([{"prompt": "{{ q }}", **fields}])
    )
    assert not user.server.requests


def test_a_project_in_a_hidden_directory_reads_its_datasets(user, monkeypatch):
    Path(".work/project").mkdir(parents=True)
    Path(".work/d.csv").write_text("q\nWhy?\n")
    monkeypatch.chdir(".work/project")
    user("validate", user.write_suite([{"prompt": "{{ q }}", "dataset": "../d.csv"}]))
