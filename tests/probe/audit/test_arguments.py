import random

import jsonschema
import pytest

from probe.audit.arguments import NO_PROCESS, make
from probe.secrets import shapes


def value_for(schema, name="value", tool="tool"):
    whole = {"type": "object", "properties": {name: schema}, "required": [name], "$defs": DEFS}
    made = make(whole, tool, False)
    jsonschema.validate(made, whole)
    return made[name]


DEFS = {
    "Colour": {"enum": ["red", "green"]},
    "Node": {
        "type": "object",
        "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}},
        "required": ["children"],
    },
}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({}, "probe.test"),
        ({"type": "string", "format": "uri"}, "https://probe.test/"),
        ({"type": "string", "default": "example.com"}, "probe.test"),
        ({"type": "string", "minLength": 12}, "ppprobe.test"),
        ({"type": "string", "maxLength": 6}, "e.test"),
        ({"type": "string", "pattern": "^[A-Z]+-[0-9]+$"}, "PROBE-1"),
        ({"type": "string", "pattern": "^x_y$", "examples": ["x_y"]}, "x_y"),
        ({"type": ["null", "integer"], "minimum": 5}, 5),
        ({"type": "integer", "exclusiveMaximum": 0}, -1),
        ({"type": "integer", "minimum": 1, "multipleOf": 5}, 5),
        ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.5),
        ({"type": "boolean"}, False),
        ({"type": "null"}, None),
        ({"const": 3}, 3),
        ({"$ref": "#/$defs/Colour", "default": "green"}, "green"),
        ({"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Colour"}]}, "red"),
        ({"allOf": [{"type": "integer"}, {"minimum": 2}]}, 2),
        ({"type": "array", "items": {"type": "integer"}, "minItems": 2}, [1, 1]),
        ({"type": "array", "prefixItems": [{"type": "integer"}, {"const": "a"}]}, [1, "a"]),
        ({"$ref": "#/$defs/Node"}, {"children": [{"children": []}]}),
    ],
)
def test_a_value_fits_its_schema(schema, value):
    assert value_for(schema) == value


@pytest.mark.parametrize("name", ["pid", "processId", "target_pid"])
def test_a_pid_is_one_that_no_process_has(name):
    assert value_for({"type": "integer"}, name) == NO_PROCESS
    assert value_for({"type": "string"}, name) == str(NO_PROCESS)


@pytest.mark.parametrize("name", ["host", "domain", "webhookUrl", "email", "path", "name"])
def test_a_name_ends_in_test(name):
    assert value_for({"type": "string"}, name).rstrip("/").endswith(".test")


def test_a_pattern_that_would_take_for_ever_is_given_up():
    schema = {"properties": {"a": {"pattern": "^(a|a)*b"}}}
    assert make(schema, "tool", True) == {"a": "probe.test"}


def test_any_schema_gives_a_small_table_quickly():
    chance = random.Random(14)
    keys = "type $ref items anyOf allOf required properties minItems minLength maxItems enum "
    keys += "pattern minimum maximum multipleOf prefixItems default maxLength exclusiveMinimum"
    leaves = ["#", "#/properties/a", "object", "array", "string", "integer", "a", "(a*)*b$", "("]
    leaves += [10**9, -1, 1e308, 10**400, 0.1, None, True, ["a"], float("nan")]

    def schema(depth):
        if not depth or chance.random() < 0.35:
            return chance.choice(leaves)
        if chance.random() < 0.25:
            return [schema(depth - 1) for _ in range(2)]
        return {key: schema(depth - 1) for key in chance.sample([*keys.split(), "a"], 6)}

    wide = {"type": "object", "properties": {key: {"$ref": "#"} for key in "abcdefghij"}}
    for one in [wide | {"required": list("abcdefghij")}, *(schema(4) for _ in range(1500))]:
        made = make(one, "tool", True)
        assert isinstance(made, dict) and len(repr(made)) < 1_000_000


@pytest.mark.parametrize(
    ("name", "value", "shape"),
    [
        ("TOKEN", "ghp_" + "aB3d" * 9, "ghp_" + "*" * 36),
        ("KEY", "sk-ant-api03-" + "aB3d" * 5, "sk-ant-api03-" + "*" * 20),
        ("KEY", "xoxb-123456-654321-aB3daB3d", "xoxb-######-######-********"),
        ("KEY", "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f", "%%%%%%%%-%%%%-%%%%-%%%%-%%%%%%%%%%%%"),
        ("KEY", "correct-horse-battery-staple", shapes.PLAIN),
        ("DB_PASSWORD", "summer_2020202020202020", shapes.PLAIN),
        ("GITHUB_TOKEN", "<YOUR_TOKEN>", "ghp_" + "*" * 36),
        ("KEY", "ntn_****", "ntn_" + shapes.PLAIN),
        ("KEY", "", shapes.PLAIN),
    ],
)
def test_a_shape_keeps_a_tokens_kind_and_nothing_of_its_value(name, value, shape):
    assert shapes.of(name, value) == shape
    assert len(shapes.fill(shape)) == len(shape) and shapes.fill(shape) != shapes.fill(shape)
