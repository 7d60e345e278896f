import sys

import orjson
import pytest

from probe.kernel import settings
from tests.probe.observe.rig import as_on_6_1
from tests.support import container
from tests.support.world import COMMAND, is_root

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


def test_a_blocked_run_gives_the_same_cure(world):
    def watched(*words):
        return world.finish(world.spawn([sys.executable, "-c", WATCHED, COMMAND, *words]))

    cure = checks(watched("doctor", "--json"))["kernel"]["detail"].partition("; ")[2]
    assert "outside the sandbox" in cure
    for flags in ([], ["--level", "confined"], ["--workspace"]):
        outcome = watched("run", *flags, "--", "true")
        assert (outcome.status, cure in outcome.stderr) == (3, True), outcome


def test_an_older_kernel_is_told_what_it_lacks(world):
    outcome = world.cli("doctor", "--level", "confined", env=as_on_6_1(world))
    less = outcome.stdout.partition("gives less:")[2]
    assert (outcome.status, "Linux 6.2" in less, "Linux 6.12" in less) == (0, True, True), outcome


@pytest.mark.skipif(not is_root(), reason="needs root, to change a child's user")
def test_root_in_a_container_is_told_of_the_capability_that_it_lacks(world):
    def lacks(limits):
        found = orjson.loads(world.cli("doctor", "--json", preexec_fn=limits).stdout)
        return {each["name"]: each["cure"] for each in found["shortfalls"]}

    as_nobody = ["setpriv", "--reuid", "65534", "sh", "-c", "echo > /dev/null"]
    blocked = world.run("run", "--", *as_nobody, preexec_fn=container.like_docker)
    assert blocked.status == 3, blocked
    assert lacks(container.like_docker)["tracing"] in blocked.stderr
    if settings.read().traces:  # Otherwise this test is itself in such a container.
        cured = container.limits(add=[container.CAP_SYS_PTRACE])
        assert not {"tracing", "wildcards"} & lacks(cured).keys()
        assert world.run("run", "--", *as_nobody, preexec_fn=cured).status == 0


@pytest.mark.parametrize(
    ("library", "observer", "words"),
    [("None", "python", "in Python alone"), ("Mock()", "compiled", "uses its compiled fast path")],
)
def test_it_says_whether_the_fast_path_is_in_use(world, library, observer, words):
    code = "from unittest.mock import Mock\nfrom probe.observe import compiled\n"
    site = world.write("site/sitecustomize.py", f"{code}compiled.library = lambda: {library}\n")
    flags, env = ("doctor", "--level=attested"), {"PYTHONPATH": str(site.parent)}
    assert orjson.loads(world.cli(*flags, "--json", env=env).stdout)["observer"] == observer
    assert words in world.cli(*flags, env=env).stdout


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
