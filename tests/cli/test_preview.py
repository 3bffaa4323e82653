"""validate shows the first case as a run sends it."""

from pathlib import Path

SUITE = """
defaults: {system: "Be kind.\\nBe \\e true."}
variants:
  plain: {}
  cold: {prompt: "{{ prompt }} Now.", params: {temperature: 0}}
cases:
  - id: "{{ n }}"
    dataset: [{n: 1, q: Why}, {n: Total, q: "7"}]
    prompt: "{{ q }}?"
    reference: Because.
    checks: [{contains: cause}]
"""


def test_preview_shows_first_case_per_variant_and_names_last_case(user):
    Path("s.yaml").write_text(SUITE)
    output = user("validate", "s.yaml", "-m", "a", "-m", "b", "--base-url", user.server.url).stdout
    system = "  system:\n    Be kind.\n    Be ␛ true.\n"
    assert output.endswith(
        f"The first case, 1, is sent to a+plain, b+plain as:\n{system}  user: Why?\n\n"
        f"The first case, 1, is sent to a+cold, b+cold as:\n{system}  user: Why? Now.\n"
        '  params: {"temperature": 0}\n\n'
        'Its reply is judged by:\n  check: {"contains": "cause"}\n  reference: Because.\n\n'
        "The last case is Total: 7?\n"
    )
    assert "is sent to MODEL+cold as:" in user("validate", "s.yaml").stdout


def test_last_case_preview_uses_question_instead_of_tool_result(user):
    turns = "[{role: user, content: Where?}, {role: tool, content: '', tool_call_id: a}]"
    Path("s.yaml").write_text(f"- Why?\n- {{id: b, messages: {turns}}}")
    assert user("validate", "s.yaml").stdout.endswith("The last case is b: Where?\n")
