"""Error reporting for a value that matches no branch of `anyOf` or `oneOf`."""

import pytest

from tests.checks.helpers import compute_schema_outcome


def build_shape_schema(tag, **properties):
    return {
        "type": "object",
        "properties": {"kind": tag, **properties},
        "required": ["kind", *properties],
    }


SHAPES = {
    "Circle": build_shape_schema(
        {"const": "circle"}, radius={"type": "number"}, fill={"enum": ["red", "blue"]}
    ),
    "Dot": build_shape_schema({"enum": ["dot"]}),
}


BRANCHES = [{"$ref": "#/$defs/Circle"}, {"$ref": "#/$defs/Dot"}]
DISCRIMINATOR = {"propertyName": "kind", "mapping": {"circle": "#/$defs/Circle"}}


@pytest.mark.parametrize(
    "union",
    [
        {"oneOf": BRANCHES},
        {"anyOf": BRANCHES[::-1]},
        {"oneOf": BRANCHES, "discriminator": DISCRIMINATOR},
        {"anyOf": [{"oneOf": BRANCHES}, {"type": "null"}]},
    ],
)
@pytest.mark.parametrize(
    ("value", "cause", "detail"),
    [
        ({"kind": "circle"}, "missing_key", "$.shape.radius is missing"),
        ({"kind": "circle", "radius": "1", "fill": "red"}, "wrong_type", "$.shape.radius"),
        ({"fill": "pink", "kind": "circle", "radius": 1}, "enum", "$.shape.fill"),
        ({"kind": "square"}, "enum", '"dot"'),
        ({}, "missing_key", "$.shape.kind is missing"),
        ("circle", "wrong_type", "expected object"),
    ],
)
def test_a_union_is_explained_by_the_branch_that_the_tag_selects(union, value, cause, detail):
    result = compute_schema_outcome(
        {"$defs": SHAPES, "properties": {"shape": union}}, {"shape": value}
    )
    assert result.cause == cause
    assert detail in result.verdicts[0].detail


def test_a_discriminators_mapping_selects_a_branch_that_does_not_list_its_tag():
    shapes = {
        "Circle": build_shape_schema({}, radius={"minimum": 1}),
        "Dot": build_shape_schema({}, x={}),
    }
    schema = {"$defs": shapes, "oneOf": BRANCHES, "discriminator": DISCRIMINATOR}
    assert (
        "$.radius"
        in compute_schema_outcome(schema, {"kind": "circle", "radius": 0}).verdicts[0].detail
    )
