"""Shared schemas, strategies and helpers for the check tests."""

import json
from pathlib import Path

from hypothesis import strategies as st

from tui_eval.checks.outcome import check_reply
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import parse_messages
from tui_eval.domain.transcript import Transcript
from tui_eval.suite.fields.schemas import SchemaLoader

SCHEMA = {
    "type": "object",
    "required": ["line_items"],
    "additionalProperties": False,
    "properties": {
        "line_items": {"type": "array", "items": {"type": "integer"}},
        "price": {"type": "number", "multipleOf": 0.01, "minimum": 0},
        "kind": {"enum": ["a", "b"]},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        **{name: {"format": name} for name in ("date", "date-time", "email", "uri", "hostname")},
    },
}


VALID_JSON = '{"line_items": [1]}'
NEGATIVE_CHECKS = [{"not_contains": "secret"}, {"max_length": 500}]


_scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
)
json_values = st.recursive(
    _scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)
json_objects = st.dictionaries(st.text(), json_values, min_size=1, max_size=3)


def compute_outcome(reply, *, finish_reason="stop", directory=None, **case_fields):
    """Check `reply`, a string or a Completion, against a case built from `case_fields`."""
    if isinstance(reply, str):
        reply = Completion(output=reply, finish_reason=finish_reason, latency_s=1.0)
    case = Case(id="c", messages=parse_messages([{"role": "user", "content": "q"}]), **case_fields)
    return check_reply(case, Transcript.from_completion(reply), directory)


def compute_schema_outcome(schema, value):
    """Load `schema` as a suite does, and check `value` against it."""
    loaded, files = SchemaLoader(Path.cwd()).load(schema)
    return compute_outcome(json.dumps(value), schema=loaded, schema_files=files)


def summarize_outcome(outcome):
    return outcome.status, outcome.cause, outcome.check_score


def write_python_check(source, **options):
    """Write `source`, which defines `look`, and return the `compute_outcome` arguments
    that run it.
    """
    Path("checks.py").write_text(source)
    check = {"python": "checks.py:look", **options}
    return {"checks": [check], "directory": Path.cwd()}
