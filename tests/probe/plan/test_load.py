"""What is refused on the way to a plan, from a file, a command or a flag."""

import base64
import random

import pytest

from probe.plan import overrides
from probe.plan.agent_keys import uses_agents
from probe.plan.load import MAX_BYTES, from_command, is_plan, load, parse
from receipts.errors import InputError
from tests.support.plans import child, step

HEAD = 'version = 1\nname = "t"\n'
TRUE = ["true"]
STEP = step(command=TRUE)
LIKE_A_BEARER = base64.urlsafe_b64encode(random.Random(0).randbytes(30)).decode()


def test_a_plan_that_changed_since_its_review_is_refused(world):
    path = world.write("plan.toml", HEAD + STEP)
    reviewed = load(path).sha256
    assert load(path, sha256=reviewed.upper()).sha256 == reviewed
    world.write("plan.toml", HEAD + STEP + "# later\n")
    with pytest.raises(InputError, match="review it again"):
        load(path, sha256=reviewed)


@pytest.mark.parametrize("padding", [0, MAX_BYTES])
def test_a_clients_configuration_leads_to_init(world, padding):
    with pytest.raises(InputError, match="genesis-probe init"):
        load(world.write("client.json", '{"mcpServers": {}}' + " " * padding))


def test_a_clients_toml_is_no_plan_though_it_has_a_version():
    assert is_plan(HEAD + STEP)
    assert not is_plan('version = 1\n[mcp_servers.notes]\ncommand = "notes"\n')


def test_what_needs_a_child_that_is_switched_off_is_refused(world):
    text = HEAD + 'vars = { db = "on" }\n' + child("db", TRUE, when={"db": "on"})
    path = world.write("plan.toml", text + child("app", TRUE, needs=["db"]))
    assert list(load(path).plan.children) == ["db", "app"]
    with pytest.raises(InputError, match="`needs` names 'db'"):
        load(path, overrides=overrides.parse([], ["db=off"], False))


@pytest.mark.parametrize(
    ("text", "uses"),
    [(STEP, False), (child("a", TRUE, model="m"), True), (step(command=TRUE, prompt="hi"), True)],
)
def test_a_lone_agent_key_brings_in_the_rules_for_agents(text, uses):
    assert uses_agents(parse(HEAD + text)) is uses


@pytest.mark.parametrize(
    ("text", "var", "complaint"),
    [
        (step(name=LIKE_A_BEARER, command=TRUE), [], "step's name is published"),
        (f'[vars]\n{LIKE_A_BEARER} = ""\n{STEP}', [f"{LIKE_A_BEARER}=1"], "its name is published"),
        (f'[vars]\nport = ""\n{STEP}', ["prot=1"], "the nearest is `port`"),
    ],
)
def test_a_name_must_be_known_and_fit_to_publish(world, text, var, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        load(world.write("plan.toml", HEAD + text), overrides=overrides.parse([], var, False))
    assert LIKE_A_BEARER not in str(refusal.value)


@pytest.mark.parametrize(
    ("allow", "var", "complaint"),
    [
        ([], ["port"], "takes a name and a value"),
        (["reason=x"], [], "KIND is one of"),
        (["write="], [], "empty value"),
    ],
)
def test_a_malformed_flag_is_refused(allow, var, complaint):
    with pytest.raises(InputError, match=complaint):
        overrides.parse(allow, var, False)


@pytest.mark.parametrize(
    ("env", "secrets", "complaint"),
    [({}, ["made up/value"], "not its value"), ({"PROBE_ROOT": "x"}, [], "`env` cannot set")],
)
def test_a_wrapped_command_obeys_the_rules_of_a_plan(env, secrets, complaint):
    with pytest.raises(InputError, match=complaint):
        from_command(TRUE, env, secrets, [], [])


def test_a_working_folder_that_has_gone_is_named(world, monkeypatch):
    monkeypatch.chdir(world.project)
    world.project.rmdir()
    with pytest.raises(InputError, match="no longer exists"):
        from_command(TRUE, {}, [], [], [])
    with pytest.raises(InputError, match="no longer exists"):
        overrides.parse(["write=out"], [], False)
