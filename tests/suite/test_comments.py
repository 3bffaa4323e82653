"""An unquoted string that YAML would truncate or parse as a key is rejected."""

import pytest

from tests.suite.helpers import ONE_CASE, capture_input_error, load_suite_text


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("- What is issue #42 about?", 1),
        ("cases:\r\n- Où ça 😀\r\n- Écris 😀 sur  #python", 3),
        ("- A long\n  issue #42", 2),
        (ONE_CASE + "    checks:\n    - contains: order #881", 5),
        (ONE_CASE + "    expected: #1", 4),
        (ONE_CASE + "    expected:\n      id: order #881", 5),
        ("- prompt: '{{ name }}'\n  dataset:\n  - name: Flat #2", 3),
    ],
)
def test_a_string_truncated_by_a_comment_is_rejected(text, line):
    error = capture_input_error(load_suite_text, text)
    assert error.startswith(f"suite.yaml:{line}: YAML reads '#")
    assert "Put quotes around" in error


def test_ordinary_comments_and_quoted_text_are_read():
    suite = load_suite_text("""
repeats: 2 #3
cases: #1
  - Why C#? # 1 comment
  - "Issue #42" #1
  - id: a #2
    prompt: Why? #todo
    params:
      max_tokens: 100 #200
  - prompt: |
      Issue #43
""")
    prompts = [case.prompt.strip() for case in suite.cases]
    assert prompts == ["Why C#?", "Issue #42", "Why?", "Issue #43"]


@pytest.mark.parametrize("text", ["- Translate this: hello", "cases:\n- Translate: hello"])
def test_the_error_for_a_bare_prompt_with_a_colon_suggests_quotes(text):
    assert "put quotes around it" in capture_input_error(load_suite_text, text)
