"""The values that a Python check can ask for, and a case's `metadata`."""

from pathlib import Path

import pytest

from tests.checks.helpers import write_python_check
from tests.checks.test_steps import FIND, build_transcript
from tests.suite.helpers import X_TEMPLATE, load_cases, load_row_case
from tui_eval.checks.outcome import check_reply
from tui_eval.domain.case import Case
from tui_eval.domain.message import Message
from tui_eval.domain.transcript import Step, StepKind


@pytest.mark.parametrize(
    ("parameters", "condition"),
    [
        ("transcript", "[m['role'] for m in transcript] == ['assistant', 'tool', 'assistant']"),
        ("context", "context == ['passage']"),
        ("reference, case", "(reference, case['id']) == ('ideal', 'c')"),
        ("row, *, metadata=None", "(metadata, row['id']) == ({'language': 'pt'}, 'c')"),
        ("case", "case['tool_calls'] == [{'name': 'find', 'arguments': '{}'}]"),
        ("context", "context['prompt'] == 'q'"),
        ("metadata", "metadata.get('id') == 'c'"),
        ("case, reference='own', limit=3", "(reference, limit) == ('own', 3)"),
        ("*others", "others[0]['id'] == 'c'"),
    ],
)
def test_arguments_are_bound_by_name(parameters, condition):
    source = f"def look(reply, {parameters}):\n    return reply == 'Done.' and {condition}\n"
    case = Case(
        id="c",
        messages=[Message.from_text("user", "q")],
        reference="ideal",
        metadata={"language": "pt"},
        checks=write_python_check(source)["checks"],
    )
    transcript = build_transcript(Step.from_text(StepKind.CONTEXT, "passage"), [FIND], "Done.")
    assert check_reply(case, transcript, Path.cwd()).status == "pass"


def test_metadata_is_merged_with_the_defaults_by_name():
    defaults = {"metadata": {"language": X_TEMPLATE, "tier": 1}}
    [case] = load_cases([{"prompt": "q", "metadata": {"language": "pt"}}], defaults=defaults)
    assert case.metadata == {"tier": 1, "language": "pt"}


@pytest.mark.parametrize(("name", "expected_value"), [("d.csv", "7"), ("d.jsonl", 7)])
def test_a_row_supplies_metadata(name, expected_value):
    case = load_row_case(7, name, metadata={"size": X_TEMPLATE, "label": "n{{ x }}"})
    assert case.metadata == {"size": expected_value, "label": "n7"}


def test_changed_metadata_reruns_python_checks_with_no_call_and_keeps_grades(user):
    checks = write_python_check("def look(reply, metadata): return metadata['is_valid']")["checks"]
    case = {"prompt": "q", "checks": checks, "rubric": "Good"}
    user.run([case | {"metadata": {"is_valid": True}}], models="a")
    user.grade_all(lambda *_: 2)
    assert user.export_model("a")["score"] == 1
    user.run([case | {"metadata": {"is_valid": False}}], "--reuse", "1", models="a")
    model = user.export_model("a")
    assert (model["score"], model["mean_grade"]) == (0, 2)
    assert len(user.server.requests) == 1
    assert user.run_sql("select count(*) from case_versions") == [(2,)]
    ids = user.run_sql("select distinct case_id, input_id, context_id, checks_id from cases")
    assert len(ids) == 1
