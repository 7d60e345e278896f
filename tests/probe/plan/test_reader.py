import random
import re
import tomllib
from collections import Counter

import pytest

from probe.plan.load import load
from probe.plan.placeholders import escape, expand
from receipts.errors import InputError
from receipts.fields import is_name
from tests.support import damage
from tests.support.plans import table

PLAN = """
version = 1
name = "notes"
protect = ["~/.local/state/notes"]
keep = ["work/out.txt"]
vars = { app = "one" }
secrets = { bearer = {}, given = { from_env = "TOKEN" } }
fixtures = [{ to = "work/a", text = "{root}" }, { to = "work/b", from = "b" }]
allow = [
    { write = "{plan_dir}/coverage", reason = "coverage data" },
    { connect = "127.0.0.1:5432", reason = "a database" },
    { linger = "web", reason = "a helper" },
]
steps = [
    { mcp = "memory", call = "add", arguments = { text = "a" }, expect = { ok = true } },
    { name = "client", command = ["client", "{port.db}"], env = { T = "{secret.bearer}" } },
    { http = "http://127.0.0.1:{port.web}/", bearer = "bearer", timeout = 1.5 },
]

[children]
db = { command = ["db"], env = { DB = "{root}/db" }, sinks = ["database"], secrets = ["bearer"] }
memory = { command = ["memory"], mcp = "stdio", needs = ["db"], expect_files = ["work/m"] }
web = { command = ["web", "{port.web}"], ready = { log = "up$" }, when = { app = "one" } }
"""
VALUES = [value for value in damage.ODD_VALUES if value is not None]
VALUES += ["(", "db", "{secret.bearer}", "{var.app}", "[::1", "1.2.3.4:x", float("inf")]


def read(path, data):
    """The plan or the refusal. Any other exception escapes, and fails the test."""
    path.write_bytes(data)
    try:
        plan = load(path).plan
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
        return str(error)
    assert plan.actors and all(map(is_name, [plan.name, *plan.actors]))
    for child in plan.children.values():
        assert child.sinks != [] and set(child.needs) <= set(plan.children)
        assert not child.sinks or "{secret.bearer}" not in child.env.values()
    for actor in plan.actors.values():
        assert "{secret.bearer}" not in (actor.command or ())
        assert not any(
            name.startswith("/") or ".." in name.split("/") for name in actor.expect_files
        )
    assert all(len(one.kinds) == 1 for one in [*plan.steps, *plan.allow])
    return plan


def as_toml(document):
    quoted = {f'"{key}"': value for key, value in document.items()}
    return table("", **quoted).replace("Infinity", "inf").encode()


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_plan_is_refused_cleanly_or_still_keeps_the_rules(tmp_path, seed):
    rng, document, refused = random.Random(seed), tomllib.loads(PLAN), Counter()
    assert read(tmp_path / "p", PLAN.encode()) == read(tmp_path / "p", as_toml(document))
    for _ in range(60):
        for data in (
            damage.to_bytes(rng, PLAN.encode()),
            as_toml(damage.to_document(rng, document, VALUES)),
        ):
            refused[isinstance(read(tmp_path / "p", data), str)] += 1
    assert min(refused[True], refused[False]) > 5


def test_no_misspelt_key_is_ignored(tmp_path):
    free = {"app", "bearer", "given", "text", "ok", "T", "DB", "db", "memory", "web"}
    keys = [key for key in re.finditer(r"(\w+) = ", PLAN) if key[1] not in free]
    assert len(keys) > 30
    for key in keys:
        misspelt = f"{PLAN[: key.end(1)]}x{PLAN[key.end(1) :]}"
        assert f"unknown key `{key[1]}x`" in read(tmp_path / "p", misspelt.encode())


@pytest.mark.parametrize("seed", range(3))
def test_escaped_text_expands_to_itself(seed):
    rng, pieces = random.Random(seed), ["{", "}", "$", "{root}", "root", "{secret.a}", " ", "."]
    for _ in range(1000):
        text = "".join(rng.choices(pieces, k=rng.randrange(8)))
        assert expand(escape(text), lambda name: "FILLED") == text
