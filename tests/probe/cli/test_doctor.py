import sys

import orjson
import pytest

from tests.support.world import COMMAND

pytestmark = pytest.mark.confined

#: Runs its arguments under a seccomp listener, as inside another sandbox.
WATCHED = """
import subprocess, sys
from probe.kernel import privileges, seccomp
import struct
privileges.renounce()
seccomp.install(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
sys.exit(subprocess.call(sys.argv[1:]))
"""


def checks(outcome):
    return {check["name"]: check for check in orjson.loads(outcome.stdout)["checks"]}


def test_a_capable_machine_passes_the_canary_and_keeps_no_trace(anyone):
    outcome = anyone.cli("doctor", "--level", "confined")
    assert outcome.status == 0, outcome
    assert outcome.stdout.splitlines()[0].endswith("level confined")
    assert "ok  canary" in outcome.stdout and "codex:" in outcome.stdout
    assert not [*anyone.store.iterdir(), *anyone.tmp.iterdir(), *anyone.home.iterdir()]


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--level", "confined"], 3)])
def test_under_another_listener_the_level_is_attested_and_it_says_why(world, flags, status):
    command = [sys.executable, "-c", WATCHED, COMMAND, "doctor", "--json", *flags]
    outcome = world.finish(world.spawn(command))
    assert outcome.status == status, outcome
    assert orjson.loads(outcome.stdout)["level"] == "attested"
    assert "another seccomp listener" in checks(outcome)["kernel"]["detail"]


def test_a_failed_canary_gives_no_level(world):
    """With every process's observer made blind, the kernel's features still seem to work."""
    blind = "from probe.observe import paths\npaths._refuse = lambda *_: paths.PROCEED\n"
    site = world.write("site/sitecustomize.py", blind).parent
    outcome = world.cli("doctor", "--json", env={"PYTHONPATH": str(site)})
    assert (outcome.status, orjson.loads(outcome.stdout)["level"]) == (3, None), outcome
    assert checks(outcome)["kernel"]["ok"]
    assert "canary failed" in checks(outcome)["canary"]["detail"]


def test_an_unusable_store_blocks_and_missing_extras_do_not(world):
    bare = {"PATH": str(world.outside), "TMPDIR": str(world.tmp / ("long" * 20))}
    outcome = world.cli("doctor", "--json", env=bare)
    assert outcome.status == 0, outcome
    assert [name for name, c in checks(outcome).items() if not c["ok"]] == ["browser", "neo.mjs"]
    assert "because TMPDIR" in checks(outcome)["temporary"]["detail"]
    outcome = world.cli("doctor", env={"GENESIS_PROBE_STORE": f"{world.write('file', '')}/store"})
    assert outcome.status == 3, outcome
    assert "set GENESIS_PROBE_STORE" in outcome.stdout
