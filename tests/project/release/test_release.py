"""What worked with release 0.1.0 still works. `frozen.py` says where the data came from."""

import filecmp
import json
import os
import subprocess
import sys
import uuid

import jsonschema
import pytest

from tests.project.release import surface
from tests.project.release.frozen import RELEASE, behaviour, furnish
from tests.support.needs import TOP, program, tool
from tests.support.plans import child

COMMANDS = json.loads((RELEASE / "commands.json").read_text())
SCHEMA = json.loads((RELEASE / "receipt.schema.json").read_text())
#: The pinned programs that a plan starts.
NEEDS = {
    "init-config.toml": "mcp-servers",
    "init-server.toml": "mcp-servers",
    "examples/claude.toml": "claude",
    "examples/codex.toml": "codex",
    "examples/everything.toml": "mcp-servers",
    "examples/fastmcp.toml": "python-servers",
    "examples/filesystem.toml": "mcp-servers",
    "examples/git.toml": "python-servers",
    "examples/memory.toml": "mcp-servers",
    "examples/redis.toml": "daemons",
}


@pytest.fixture
def user(world):
    return furnish(world)


def cases():
    """The recorded commands, and each example that the guides' own test no longer runs."""
    lines = dict(COMMANDS)
    for plan in NEEDS:
        today = TOP / "guides" / plan
        unchanged = today.exists() and filecmp.cmp(RELEASE / plan, today, shallow=False)
        if plan.startswith("examples/") and not unchanged:
            lines[f"run {plan}"] = {"status": 0, "error": None, "keys": []}
    for line, released in lines.items():
        needs = [NEEDS[word] for word in line.split() if word in NEEDS and line.startswith("run")]
        marks = [pytest.mark.slow] * bool(needs)
        marks += [pytest.mark.confined] * line.startswith(("run", "rehearse", "doctor"))
        yield pytest.param(line, released, needs, marks=marks, id=line)


def test_no_flag_plan_key_code_or_function_is_lost():
    released = (RELEASE / "surface.txt").read_text().splitlines()
    assert sorted(set(released) - set(surface.facts())) == []


@pytest.mark.parametrize(("line", "released", "needs"), list(cases()))
def test_a_command_keeps_its_verdict_and_its_keys(user, line, released, needs):
    for name in needs:
        folders = [tool(name) / "bin", tool(name) / "node_modules/.bin", user.env["PATH"]]
        user.env["PATH"] = os.pathsep.join(map(str, [*folders, os.path.dirname(program("node"))]))
    today, outcome = behaviour(user, line)
    assert (today["status"], today["error"]) == (released["status"], released["error"]), outcome
    assert sorted(set(released["keys"]) - set(today["keys"])) == []
    if outcome.receipt and outcome.status == 0:
        jsonschema.validate(outcome.receipt, SCHEMA)


def test_every_released_plan_is_still_valid(user):
    plans = sorted(user.project.rglob("*.toml"))
    outcome = user.cli("check", *plans)
    assert outcome.status == 0, outcome
    assert all(plan.name in outcome.stdout for plan in plans)


PROGRAMS = {
    "attest.py": """
import os, signal
from attest import attest
probe = attest({"database": os.environ["DATABASE"]})
if probe.active and probe.secrets["bearer"] and probe.ports == {}:
    open(os.environ["DATABASE"], "w").close()
probe.ready()
signal.pause()
""",
    "attest.mjs": """
import { writeFileSync } from "node:fs";
import { attest } from "./attest.mjs";
const probe = await attest({ database: process.env.DATABASE });
if (probe.active && probe.secrets.bearer) writeFileSync(process.env.DATABASE, "");
probe.ready();
setInterval(() => {}, 1000);
""",
}


@pytest.mark.parametrize(
    "helper", ["attest.py", pytest.param("attest.mjs", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("database", "error"),
    [("{root}/db", None), ("{plan_dir}/db", ("SINK_OUTSIDE_ROOT", "attestation"))],
)
def test_a_copy_of_the_released_helper_still_attests(user, helper, database, error):
    main = user.write(helper.replace("attest", "main"), PROGRAMS[helper])
    command = ["{python}", "-B", main] if helper == "attest.py" else [program("node"), main]
    keys = {"sinks": ["database"], "secrets": ["bearer"], "expect_files": ["db"]}
    plan = "[secrets.bearer]\n" + child("app", command, env={"DATABASE": database}, **keys)
    outcome = user.run_plan(plan, "--level", "attested")
    assert outcome.error == error, outcome


@pytest.mark.confined
def test_the_released_key_signs_what_the_released_public_key_verifies(user):
    assert user.run("run", "--sign", "test.key", "--", "true").status == 0
    assert user.cli("receipts", "verify", user.receipt_file, "--key", "test.pub").status == 0
    today, released = (
        json.loads(path.read_text())
        for path in (user.out / "receipt.intoto.json", RELEASE / "signed.intoto.json")
    )
    assert today["payloadType"] == released["payloadType"]
    assert today["signatures"][0]["keyid"] == released["signatures"][0]["keyid"]


def test_gc_cleans_up_after_a_run_of_the_release(user):
    text = (RELEASE / "lease.jsonl").read_text().replace("@WORLD@", str(user.path))
    head = json.loads(text.split()[0])
    receipt, root = user.path / head["receipts"][0], user.path / head["root"]
    receipt.write_bytes((RELEASE / "abandoned.json").read_bytes())
    (root / "work").mkdir(parents=True)
    # The release knew a folder by its inode and birth time, or else its inode and device.
    stat = [program("stat"), "-c", "%i %.9W %d", root]
    inode, born, device = subprocess.check_output(stat, text=True, env={}).split()
    identity = f"{inode} born {born}" if float(born) else f"{inode} on {device}"
    # With another boot id, no living process can be taken for one of the lease's.
    text = text.replace("@IDENTITY@", identity).replace("@BOOT@", str(uuid.uuid4()))
    lease = user.store / ".runs" / json.loads(receipt.read_text())["runId"]
    lease.parent.mkdir(mode=0o700)
    lease.touch(mode=0o600)
    lease.write_text(text)

    outcome = user.cli("gc", "--json")
    (run,) = json.loads(outcome.stdout)["runs"]
    assert (outcome.status, run["outcome"], run["receiptClosed"]) == (0, "cleaned", True), outcome
    assert not root.exists() and not lease.exists()
    closed = json.loads(receipt.read_text())
    assert closed["status"] == "failure"
    jsonschema.validate(closed, SCHEMA)


#: The Python examples of the released guide, and the rest of what its text promises.
USERS_TESTS = """
import io
import probe, pytest

def test_the_functions():
    receipt = probe.run("init-command.toml", level="confined", output=(said := io.StringIO()))
    assert isinstance(receipt, probe.Receipt) and receipt.status == "success", receipt.error
    assert receipt.diagnostics.diagnostic_paths_isolated is True
    assert "genesis-probe: success" in said.getvalue()
    receipt = probe.run_command(["touch", "examples/new"], allow_write=["examples"])
    assert (receipt.status, receipt.allowances[0].used) == ("success", True)
    with pytest.raises(probe.InputError, match="absent.toml"):
        probe.run("absent.toml")

def test_the_stack_stays_in_its_root(genesis_probe):
    assert genesis_probe.require("init-command.toml", level="confined").status == "success"
    assert "success" in genesis_probe.summary and genesis_probe.folder.is_dir()

def test_a_stray_write_is_caught(genesis_probe):
    receipt = genesis_probe.run(["touch", "stray"])
    assert receipt.error.code == "OUTSIDE_WRITE"
    assert "stray" in genesis_probe.private_report
    with pytest.raises(pytest.fail.Exception, match="OUTSIDE_WRITE"):
        genesis_probe.require(["touch", "stray"])
"""


@pytest.mark.confined
def test_a_users_tests_with_the_api_and_the_fixture_still_pass(user):
    user.write("test_mine.py", USERS_TESTS)
    outcome = user.finish(user.spawn([sys.executable, "-m", "pytest", "-q", "test_mine.py"]))
    assert outcome.status == 0 and "3 passed" in outcome.stdout, outcome
