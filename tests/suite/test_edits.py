"""STEM.edits.yaml: added cases, kept references and dropped cases."""

from pathlib import Path

import pytest

from tests.suite.helpers import capture_input_error, load_suite_text
from tui_eval.domain.suite import RunOptions
from tui_eval.suite.edits import recording
from tui_eval.suite.loader import load_suite

SUITE = Path("suite.yaml")
EDITS = Path("suite.edits.yaml")
TWO_CASES = "cases:\n  - {id: a, prompt: one}\n  - {id: b, prompt: two}\n"
ROWS = "cases:\n  - {id: t, dataset: d.csv, prompt: '{{ q }}'}\n"


def load_current_suite(**options):
    return load_suite(SUITE, RunOptions(**options))


def list_questions():
    return [case.question for case in load_current_suite().suite.cases]


@pytest.mark.parametrize(
    "text", ["{{ x }} {% if %}", "file://suite.yaml", "no", "010", "a: b #c\n  d\n\n e", "\x1b[0m"]
)
def test_text_in_an_edit_is_literal(text):
    first, _ = load_suite_text(TWO_CASES).cases
    recording.keep_reference(SUITE, first, reference=text)
    recording.add_case(SUITE, {"prompt": text})
    first, _, added = load_current_suite().suite.cases
    assert (first.reference, added.question) == (text, text)
    assert load_current_suite().warnings == []
    assert SUITE.read_text() == TWO_CASES


def test_an_added_case_takes_the_defaults_that_need_no_row():
    Path("d.csv").write_text("q,a\none,1\n")
    load_suite_text(
        "defaults:\n  dataset: d.csv\n  system: Be brief\n  params: {seed: 1}\n"
        "  reference: '{{ a }}'\n  rubric: [Kind, 'Says {{ a }}']\n"
        "cases: [{id: t, prompt: '{{ q }}'}]"
    )
    recorded, _ = recording.add_case(SUITE, {"prompt": "new"})
    added = load_current_suite().suite.cases[-1]
    assert added.id == recorded.edit.case_id
    assert (added.shared_system, added.params) == ("Be brief", {"seed": 1})
    assert [item.text for item in added.rubric] == ["Kind"]
    assert "default 'rubric'" in load_current_suite().warnings[0]
    assert "already has this case" in capture_input_error(
        recording.add_case, SUITE, {"prompt": "new"}
    )


def test_a_drop_follows_its_row_and_never_applies_to_another():
    Path("d.csv").write_text("q\none\ntwo\nthree\n")
    recording.drop_case(SUITE, load_suite_text(ROWS).cases[1], reason="unclear")
    Path("d.csv").write_text("q\nzero\none\ntwo\nthree\n")
    assert list_questions() == ["zero", "one", "three"]
    SUITE.write_text(ROWS.replace("{{ q }}", "Say {{ q }}"))
    assert list_questions() == ["Say zero", "Say one", "Say three"]
    Path("d.csv").write_text("q\none\nthree\n")
    assert "suite.edits.yaml:4: the input of 't/2' has changed" in capture_input_error(
        load_current_suite
    )


def test_a_changed_question_needs_a_new_fingerprint_and_a_removed_case_warns():
    recorded, _ = recording.keep_reference(
        SUITE, load_suite_text(TWO_CASES).cases[0], reference="kept"
    )
    assert (
        load_suite_text(TWO_CASES.replace("one}", "one, system: S}")).cases[0].reference == "kept"
    )
    fingerprint = capture_input_error(load_suite_text, TWO_CASES.replace("one", "uno")).split()[-1]
    EDITS.write_text(EDITS.read_text().replace(recorded.edit.fields["fingerprint"], fingerprint))
    assert load_current_suite().suite.cases[0].reference == "kept"
    load_suite_text("cases: [{id: b, prompt: two}]")
    assert "no case 'a'" in load_current_suite().warnings[0]


def test_a_reference_changed_in_the_suite_is_not_overridden():
    text = TWO_CASES.replace("one}", "one, reference: old}")
    recording.keep_reference(SUITE, load_suite_text(text).cases[0], reference="kept")
    assert load_current_suite().suite.cases[0].reference == "kept"
    assert "has changed since" in capture_input_error(load_suite_text, text.replace("old", "newer"))


def test_undo_restores_the_previous_reference_and_removes_an_empty_file():
    case = load_suite_text(TWO_CASES).cases[0]
    first, _ = recording.keep_reference(SUITE, case, reference="first")
    second, _ = recording.keep_reference(SUITE, case, reference="second")
    recording.undo_edit(SUITE, second)
    assert load_current_suite().suite.cases[0].reference == "first"
    recording.undo_edit(SUITE, first)
    assert not EDITS.exists()


def test_a_case_that_must_pass_and_the_last_case_cannot_be_dropped():
    a, b = load_suite_text(TWO_CASES + "gate: {must_pass: [a]}").cases
    assert capture_input_error(recording.drop_case, SUITE, a, reason="r").startswith(
        "'a' cannot be dropped"
    )
    assert not EDITS.exists()
    load_suite_text(TWO_CASES)
    recording.drop_case(SUITE, a, reason="r")
    assert "the last case" in capture_input_error(recording.drop_case, SUITE, b, reason="r")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dropped:\n  - case: a\n", ":2: an item of 'dropped' needs 'reason'"),
        ("added:\n  - id: c\n    promt: x\n", ":3: unknown key 'promt'"),
        ("added:\n  - id: a\n    prompt: x\n", ":2: the suite already has a case 'a'"),
        ("added:\n  - id: c\n    prompt: ' '\n", ":3: the prompt is blank"),
    ],
)
def test_an_invalid_edits_file_is_reported_with_its_line(text, message):
    EDITS.write_text(text)
    assert f"suite.edits.yaml{message}" in capture_input_error(load_suite_text, TWO_CASES)


def test_validate_says_that_the_edits_are_part_of_the_suite(user):
    recording.drop_case(SUITE, load_suite_text(TWO_CASES).cases[0], reason="unclear")
    assert (
        "suite.edits.yaml is part of the suite: 1 dropped case." in user("validate", SUITE).stdout
    )
