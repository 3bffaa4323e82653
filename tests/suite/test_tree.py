"""YAML and JSON scalars keep their source text, and syntax errors are reported with their line."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.suite.helpers import ONE_CASE, assert_run_is_rejected, load_suite_text
from tui_eval.domain.errors import InputError
from tui_eval.suite.syntax.tree import MAX_BYTES


def test_scalars_are_not_implicitly_converted():
    text = """
- {id: 010, prompt: 1.10, expected: no}
- id: null
  prompt: true
  expected: {date: 2026-08-23, zip: 010, at: 12:30, on: yes, n: 1e3, ok: true}
"""
    first, second = load_suite_text(text).cases
    assert (first.id, first.prompt, first.expected) == ("010", "1.10", "no")
    assert (second.id, second.prompt) == ("null", "true")
    assert second.expected == {
        "date": "2026-08-23",
        "zip": "010",
        "at": "12:30",
        "on": "yes",
        "n": 1000,
        "ok": True,
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("prompt", ["é", "It costs £5 for ½ a day", "€ß hello “x”"])
def test_a_suite_in_any_encoding_and_line_ending_reads_the_same(encoding, prompt):
    text = f"- id: a\r\n  prompt: |\r\n    {prompt}\r\n    end\r\n"
    [case] = load_suite_text(text.encode(encoding)).cases
    assert case.prompt == f"{prompt}\nend\n"


@given(st.text().filter(str.strip), st.booleans())
def test_any_prompt_survives_json(prompt, escaped):
    text = json.dumps([{"id": "a", "prompt": prompt}], ensure_ascii=escaped)
    [case] = load_suite_text(text, name="s.json").cases
    assert case.prompt == prompt


def build_alias_bomb():
    """Each line is nine times the size of the one before."""
    lines = ["a0: &a0 []"]
    for level in range(20):
        aliases = f"*a{level}, " * 9
        lines.append(f"a{level + 1}: &a{level + 1} [{aliases}]")
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "is empty"),
        (ONE_CASE + "    prompt: q", 4, "already set on line 3"),
        (ONE_CASE + "\trubric: r", 4, "Indent with spaces"),
        (f"```yaml\n{ONE_CASE}```", 1, "Remove the ```"),
        (f"name:\xa0x\n{ONE_CASE}", 2, "no-break space"),
        (ONE_CASE + "    rubric: a: b", 4, "put quotes"),
        (ONE_CASE + "    expected: {{ label }}", 4, "put quotes"),
        (ONE_CASE + "    rubric: \x1b", 4, "control character"),
        (ONE_CASE + "    rubric: !!python/name:os.system x", 4, "tags are not supported"),
        (ONE_CASE + "---\nmore", 5, "second document"),
        ("a: &a [*a]", 1, "complete anchor &a"),
        pytest.param("[" * 101 + "]" * 101, 1, "nested deeper", id="deep"),
        pytest.param(build_alias_bomb(), 8, "aliases", id="bomb"),
    ],
)
def test_invalid_syntax_is_rejected_with_its_line(user, text, line, message):
    assert_run_is_rejected(user, text, line=line, message=message)


def test_a_file_past_the_size_limit_is_rejected(user):
    with Path("big.yaml").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "limit of 50 MB" in user.expect_error("validate", "big.yaml")


def test_the_first_merged_mapping_takes_precedence():
    text = """
- &a {id: a, prompt: first}
- &b {id: b, prompt: second, group: g}
- {<<: [*a, *b], id: c}
"""
    merged = load_suite_text(text).cases[-1]
    assert (merged.id, merged.prompt, merged.group) == ("c", "first", "g")


@pytest.mark.parametrize("field", ["system", "prompt", "reference", "group"])
def test_json_null_is_not_read_as_the_string_null(field):
    text = json.dumps([{"id": "a", "prompt": "q", field: None}])
    with pytest.raises(InputError, match=f"'{field}' must be a string"):
        load_suite_text(text, name="s.json")
