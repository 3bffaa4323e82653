"""--param gives a value the type that it would have in a suite."""

import pytest

from tests.suite.helpers import capture_input_error
from tui_eval.suite.fields.params import parse_params


def test_a_value_is_json_or_else_a_string():
    pairs = ["temperature=0.5", "seed=null", "user=010", 'stop=["a"]', 'tag="1"', "note=a=b"]
    assert parse_params(pairs) == {
        "temperature": 0.5,
        "seed": None,
        "user": "010",
        "stop": ["a"],
        "tag": "1",
        "note": "a=b",
    }


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("temperature", "KEY=VALUE"),
        ("=1", "KEY=VALUE"),
        ("stop=[a", "not valid JSON"),
        ("stop=[NaN]", "not valid JSON"),
    ],
)
def test_a_malformed_pair_is_rejected(pair, message):
    assert message in capture_input_error(parse_params, [pair])
