"""The composite GitHub Action: actionlint accepts its use, and its script does what it says."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.needs import TOP, program, tool
from tests.support.plans import step, table

ACTION = TOP / ".github/actions/genesis-probe"
PLANTED = TOP / "tests/support/servers/planted.py"
WORKFLOW = """on: push
jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: ./.github/actions/genesis-probe
        with:
          {}: probe.lock
"""


def act(world, **inputs):
    """The exit status, and the summary."""
    (world.out / "genesis-probe").symlink_to(Path(sys.executable).parents[1])
    env = dict.fromkeys(("PLAN", "CONFIG", "LOCK", "FLAGS"), "") | inputs
    env |= {name: str(world.out / name) for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
    env |= {"RUNNER_TEMP": str(world.out), "CI": "true"}
    outcome = world.finish(world.spawn([program("bash"), ACTION / "probe.sh"], env=env))
    assert (world.out / "GITHUB_OUTPUT").read_text() == f"status={outcome.status}\n"
    first, *_, last = outcome.stdout.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"
    return outcome.status, (world.out / "GITHUB_STEP_SUMMARY").read_text()


@pytest.mark.confined
@pytest.mark.namespace
def test_it_publishes_an_audit_that_found_something(world):
    entry = {"command": sys.executable, "args": [str(PLANTED), "peek", "snoop"]}
    world.write("my servers.json", json.dumps({"mcpServers": {"notes": entry}}))
    status, summary = act(world, CONFIG="my servers.json", FLAGS="--calls\nread-only\n")
    assert status == 1 and "**read-only-tool-wrote** by peek" in summary and "decoy" not in summary


@pytest.mark.confined
@pytest.mark.parametrize(
    ("command", "status", "said"), [("true", 0, "success"), ("false", 1, "STEP_FAILED")]
)
def test_it_publishes_a_plans_receipt(world, command, status, said):
    world.write("probe.toml", table("", version=1, name="ci") + step(command=[command]))
    found, summary = act(world, PLAN="probe.toml")
    assert found == status and said in summary


def test_it_fails_and_says_so_when_nothing_ran(world):
    assert act(world, LOCK="$(touch ran)") == (
        2,
        "genesis-probe gave no result (exit status 2); see the log.\n",
    )
    assert list(world.project.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(("key", "status"), [("lock", 0), ("lok", 1)])
def test_actionlint_knows_its_inputs(world, key, status):
    shutil.copytree(ACTION, world.project / ".github/actions/genesis-probe")
    world.write(".git/HEAD", "")
    world.write(".github/workflows/audit.yml", WORKFLOW.format(key))
    outcome = world.finish(world.spawn([tool("actionlint") / "bin/actionlint"]))
    assert outcome.status == status, outcome
