import jsonschema
import orjson
import pytest

from receipts.model import Receipt
from receipts.schema import REQUIRED, json_schema
from tests.receipts import samples as s
from tests.receipts.samples import changed, examine

VALIDATOR = jsonschema.Draft202012Validator(json_schema(Receipt))


@pytest.mark.parametrize("sample", s.OURS)
def test_the_json_schema_admits_a_sound_receipt(sample):
    VALIDATOR.validate(sample())


@pytest.mark.parametrize(
    "path",
    [
        *REQUIRED["Receipt"],
        *("children.0.evidence", "allowances.0.used"),
        *(f"diagnostics.{key}" for key in REQUIRED["Diagnostics"]),
    ],
)
def test_a_default_never_stands_in_for_a_missing_key(path):
    content = changed(s.attested(), {path: ...})
    examined = examine(content)
    assert examined.receipt is None
    assert f"{path.replace('.0', '[0]')} is missing" in examined.problems
    assert not VALIDATOR.is_valid(content)


@pytest.mark.parametrize(
    ("edits", "where"),
    [
        ({"status": "passed"}, "$.status"),
        ({"schema": "another/1"}, "$.schema"),
        ({"diagnostics.gateOpened": 1}, "$.diagnostics.gateOpened"),
        ({"diagnostics.gateOpened": "true"}, "$.diagnostics.gateOpened"),
        ({"diagnostics.defaultPathsUntouched": True}, "$.diagnostics"),
        ({"diagnostics": []}, "$.diagnostics"),
        ({"children": 5}, "$.children"),
        ({"children.0.name": "db\n"}, "$.children[0].name"),
        ({"startedAt": "\u0662026-03-01T10:00:00.000Z"}, "$.startedAt"),
        ({"durationMs": -1}, "$.durationMs"),
        ({"log": "a line"}, "$"),
    ],
)
def test_the_check_and_the_json_schema_refuse_the_same(edits, where):
    content = changed(s.success(), edits)
    (problem,) = examine(content).problems
    assert problem.startswith(f"the schema is not met at `{where}`")
    assert not VALIDATOR.is_valid(content)


def test_each_faulty_key_is_a_reason_of_its_own():
    assert len(examine(s.success() | {"level": 1, "tools": None, "mode": "x"}).problems) == 3


@pytest.mark.parametrize("text", ["/home/someone/notes", "\x1b[2J", "x" * 5000])
def test_a_schema_fault_does_not_repeat_what_it_found(text):
    for content in (s.success() | {"status": text}, s.success() | {text: 1}):
        problems = examine(content).problems
        assert problems
        assert text not in "".join(problems)


def test_the_plan_schema_admits_a_plan_and_refuses_an_unknown_key(world):
    schema = orjson.loads(world.cli("receipts", "schema", "plan").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    plan = {"version": 1, "name": "x", "children": {"db": {"command": ["true"]}}}
    jsonschema.validate(plan, schema)
    with pytest.raises(jsonschema.ValidationError, match="comand"):
        jsonschema.validate(changed(plan, {"children.db.comand": []}), schema)


def test_the_receipt_schema_is_the_default(world):
    schema = orjson.loads(world.cli("receipts", "schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.validate(s.live(), schema)
    assert schema["title"] == "Receipt"
