"""Which servers are read from a file, and what becomes of the values in their environment."""

import json

import pytest

from probe.audit import targets
from receipts.errors import InputError
from tests.support.plans import child


def read(world, name, text, *chosen):
    return targets.from_file(world.write(name, text), str(world.project), chosen)


def target_with(world, name, value):
    servers = {"notes": {"command": "notes", "env": {name: value}}}
    return read(world, ".mcp.json", json.dumps({"mcpServers": servers}))[0]


def test_too_many_servers_are_refused_unless_some_are_chosen(world):
    servers = {f"s{number}": {"command": "notes"} for number in range(targets.MAX_SERVERS + 1)}
    text = json.dumps({"mcpServers": servers})
    with pytest.raises(InputError, match="choose some with --server"):
        read(world, ".mcp.json", text)
    assert [target.name for target in read(world, ".mcp.json", text, "s7")] == ["s7"]


def test_a_misspelt_server_of_a_plan_is_refused_and_not_passed_over(world):
    text = 'version = 1\nname = "test"\n' + child("notes", ["notes"], mcp="stdio")
    with pytest.raises(InputError, match="--server ntoes: the plan has only notes"):
        read(world, "plan.toml", text, "ntoes")


@pytest.mark.parametrize(
    ("name", "value"), [("NOTES_PASSWORD", "correct horse"), ("NOTES_THING", "Zq83kfLw02Xv7hTb")]
)
def test_what_may_be_a_secret_is_kept_from_the_server_and_masked(world, name, value):
    target = target_with(world, name, value)
    assert value not in repr(target.plan)
    assert list(target.plan.secrets) == [name] and target.originals == {name: value}


def test_a_plain_word_reaches_the_server(world):
    target = target_with(world, "NOTES_BACKEND", "in-memory")
    assert target.plan.vars == {"NOTES_BACKEND": "in-memory"}
    assert target.plan.secrets == target.originals == {}


@pytest.mark.parametrize("value", ["note", "YOUR_API_KEY", "sk-xxxxxxxx", "${input:notes-token}"])
def test_a_short_value_or_a_stand_in_is_made_up_but_not_masked(world, value):
    target = target_with(world, "NOTES_TOKEN", value)
    assert target.plan.secrets and target.originals == {}
