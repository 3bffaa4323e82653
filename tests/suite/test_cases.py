"""A case that cannot be run or scored is rejected before any call."""

from pathlib import Path

import pytest

from tests.suite.helpers import (
    ONE_CASE,
    assert_run_is_rejected,
    capture_input_error,
    load_suite_text,
)


@pytest.mark.parametrize(
    ("addition", "line", "message"),
    [
        ("  - {id: b}", 4, "needs either 'prompt' or 'messages'"),
        ("    rubric: [a, a]", 4, "duplicate item"),
        ("    schema: {type: objekt}", 4, "not valid JSON Schema"),
        ("    schema: gone.json", 4, "No such file"),
        ("    schema: {$ref: '#/nowhere'}", 4, "target does not exist"),
        ("    checks:\n      - contains: a\n      - regex: (", 6, "not a valid regular expression"),
        ("    checks: [{contains: a, regex: b}]", 4, "exactly one"),
        ("    checks: [{tool_call: weather}]", 4, "no tool 'weather'"),
        ("    checks: [{python: '../checks.py:f'}]", 4, "suite's directory"),
    ],
)
def test_an_invalid_case_is_rejected_with_its_line(user, addition, line, message):
    assert_run_is_rejected(user, ONE_CASE + addition, line=line, message=message)


def test_a_ref_resolves_only_inside_the_suite_directory(user):
    Path("in/parts").mkdir(parents=True)
    Path("secret.json").write_text("{}")
    Path("in/link.json").symlink_to("../secret.json")
    Path("in/parts/a.json").write_text('{"properties": {"n": {"$ref": "b.yaml#/$defs/n"}}}')
    Path("in/parts/b.yaml").write_text("$defs: {n: {type: integer}}")
    outside = [
        "../secret.json",
        "link.json",
        Path("secret.json").resolve().as_uri(),
        f"{user.server.url}/s.json",
    ]
    for ref in outside:
        text = f"- {{id: a, prompt: p, schema: {{$ref: '{ref}'}}}}"
        assert "not a file in the suite's directory" in capture_input_error(
            load_suite_text, text, name="in/s.yaml"
        )

    Path("in/s.yaml").write_text(
        "- {id: a, prompt: p, schema: parts/a.json}\n"
        "- {id: b, prompt: p, schema: {$ref: parts/a.json}}"
    )
    user.server.set_responses('{"n": "x"}')
    user("run", "in/s.yaml", "-m", "m", "--base-url", user.server.url)
    assert [reply["cause"] for reply in user.export_replies()] == ["wrong_type", "wrong_type"]
