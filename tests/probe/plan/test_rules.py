"""Every key that holds a name, a path, a URL or a placeholder is checked where it stands."""

import os

import pytest

from probe.plan.binding import bind, missing_program
from probe.plan.load import load
from probe.plan.model import Allow, Child
from probe.plan.rules import is_assigned, names_outside_path
from receipts.errors import InputError
from tests.support.plans import allow, child, step, table

TRUE = ["true"]
STEP = step(name="s", command=TRUE)
SERVER = child("db", TRUE, mcp="stdio")
URL = "http://127.0.0.1:80/"
UNKNOWN = "cannot use {var.nope}"
BAD = {
    "protect": ('protect = ["{var.nope}"]\n' + STEP, UNKNOWN),
    "forbid": ('forbid = ["{var.nope}"]\n' + STEP, UNKNOWN),
    "project": (STEP + table("[workspace]", project="{var.nope}"), UNKNOWN),
    "share": (STEP + table("[workspace]", share=["{var.nope}"]), UNKNOWN),
    "allowed change": (STEP + allow(change="{var.nope}"), UNKNOWN),
    "cwd": (step(command=TRUE, cwd="{var.nope}"), UNKNOWN),
    "env": (step(command=TRUE, env={"A": "{var.nope}"}), UNKNOWN),
    "body": (step(http=URL, body="{var.nope}"), UNKNOWN),
    "url": (step(http=URL + "{var.nope}"), UNKNOWN),
    "allowed path": (STEP + allow(attempt="/{var.nope}"), UNKNOWN),
    "allowed address": (STEP + allow(connect="127.0.0.1:{port.nope}"), "cannot use {port.nope}"),
    "fixture source": (STEP + table("[[fixtures]]", to="a", **{"from": "{var.nope}"}), UNKNOWN),
    "fixture text": (STEP + table("[[fixtures]]", to="a", text="{var.nope}"), UNKNOWN),
    "child's bearer": (child("db", TRUE, bearer="k"), "`bearer` names 'k'"),
    "step's bearer": (step(http=URL, bearer="k"), "`bearer` names 'k'"),
    "when": (child("db", TRUE, when={"v": "1"}), "`when` names 'v'"),
    "ready.http": (child("db", TRUE, ready={"http": "http://192.0.2.1:80/"}), "loopback URL"),
    "ready.file": (child("db", TRUE, ready={"file": "/x"}), "relative to the root"),
    "another's port": (
        child("a", TRUE) + child("b", TRUE, mcp="http://127.0.0.1:{port.a}/"),
        "its own URL must use {port.b}",
    ),
    "arguments": (SERVER + step(mcp="db", tools=[], arguments={"a": 1}), "need a `call`"),
    "expect": (SERVER + step(mcp="db", tools=[], expect="x"), "need a `call`"),
    "expect_error": (SERVER + step(mcp="db", tools=[], expect_error=True), "need a `call`"),
    "empty variable": (step(command=TRUE, env={"": "1"}), "`env` cannot set"),
    "variable with =": (step(command=TRUE, env={"A=B": "1"}), "`env` cannot set"),
    "variable with NUL": (step(command=TRUE, env={"A\0": "1"}), "NUL|cannot set"),
    "blank reason": (STEP + table("[[allow]]", linger="s", reason=" "), "printable text"),
    "secret_in path": (STEP + allow(secret_in="work/../x"), "relative to the root"),
    "secret_in name": (STEP + allow(secret_in="t"), "`secret_in` names 't'"),
    "keep": ('keep = ["../x"]\n' + STEP, "relative to the root"),
    "home path": (step(command=TRUE, expect_files=["~/x"]), "relative to the root"),
}


@pytest.mark.parametrize("case", BAD)
def test_each_key_is_checked(world, case):
    text, complaint = BAD[case]
    with pytest.raises(InputError, match=complaint):
        load(world.write("plan.toml", f'version = 1\nname = "t"\n{text}'))


@pytest.mark.parametrize(
    ("value", "complaint"),
    [(None, "is not set"), (b"\xff" * 20, "not UTF-8"), (b"short", "to be tracked")],
)
def test_binding_refuses_a_secret_that_it_could_not_track(world, monkeypatch, value, complaint):
    if value:
        monkeypatch.setenv("SUPPLIED", os.fsdecode(value))
    text = 'version = 1\nname = "t"\n' + table("[secrets.k]", from_env="SUPPLIED") + STEP
    with pytest.raises(InputError, match=complaint):
        bind(load(world.write("plan.toml", text)), str(world.store), [])


def test_binding_refuses_an_empty_path(world):
    text = 'version = 1\nname = "t"\nvars = { a = "" }\nprotect = ["{var.a}"]\n' + STEP
    with pytest.raises(InputError, match="names no folder"):
        bind(load(world.write("plan.toml", text)), str(world.store), [])


@pytest.mark.parametrize(
    ("kind", "value", "outside"),
    [
        ("attempt", "*/cache", True),
        ("connect", "/run/db.sock", True),
        ("connect", "*:443", False),
        ("connect", "127.0.0.0/8:80", False),
        ("secret_in", "~/token", True),
        ("secret_in", "work/token", False),
        ("linger", ".hidden", False),
    ],
)
def test_which_allowances_name_an_outside_path(kind, value, outside):
    assert names_outside_path(Allow(reason="a test", **{kind: value})) is outside


def test_a_port_is_assigned_only_to_a_child_that_is_told_it():
    told = Child(command=["x", "{port.a}"])
    assert is_assigned("a", told) and not is_assigned("b", told)


@pytest.mark.parametrize(
    ("keys", "missing"),
    [
        ({"command": ["true"]}, None),
        ({"command": ["absent-program"]}, "absent-program"),
        ({"command": ["absent-program"], "env": {"PATH": "."}}, "absent-program"),
        ({"command": ["./tool"], "cwd": "{plan_dir}"}, None),
        ({"command": ["./absent"], "cwd": "{plan_dir}"}, "./absent"),
        ({"command": ["./absent"]}, None),
        ({"command": ["./absent"], "cwd": "{root}/work"}, None),
        ({"command": ["{root}/absent"]}, None),
        ({"http": URL}, None),
    ],
)
def test_only_a_program_that_should_exist_already_can_be_missing(world, keys, missing):
    world.write("tool", "").chmod(0o755)
    loaded = load(world.write("plan.toml", 'version = 1\nname = "t"\n' + step(**keys)))
    assert missing_program(loaded, loaded.plan.steps[0]) == missing
