"""Where the kernel cannot give the evidence: a stated lower level, or `blocked`; never a pass."""

import errno
import sys

import pytest

from probe.kernel import settings
from probe.kernel.architecture import NATIVE, name
from tests.support.plans import acting, allow, child, python, step
from tests.support.world import COMMAND, eventually

ATTESTING = child("db", acting("attest:logs=logs", "release", "ready", "stay"), sinks=["logs"])

#: Runs the rest of its arguments under a filter that answers one system call with an errno.
WITHOUT = """
import ctypes, os, struct, sys
number, error = map(int, sys.argv[1:3])
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50000 | error), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[3], sys.argv[3:])
"""


def without(call, error):
    numbers = NATIVE.numbers | {"process_vm_readv": 310 if name() == "x86_64" else 270}
    return [sys.executable, "-c", WITHOUT, numbers.get(call), error]


HOSTS = {
    "gets no Landlock": without("landlock_create_ruleset", errno.ENOSYS),
    "seccomp user notification": without("seccomp", errno.EPERM),
    "cannot be read": without("process_vm_readv", errno.EPERM),
    "aarch64 only": ["setarch", "linux32"],
}


def run_under(world, host, plan, *flags):
    path = world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    return world.finish(
        world.spawn([*host, COMMAND, "run", path, "--receipt", world.receipt_file, *flags])
    )


@pytest.mark.confined
@pytest.mark.parametrize("reason", HOSTS)
def test_a_machine_without_a_feature(world, reason):
    lower = run_under(world, HOSTS[reason], ATTESTING)
    assert (lower.status, lower.receipt["level"]) == (0, "attested"), lower
    assert reason in lower.stderr
    assert "Not checked: any other write" in lower.stderr
    demanded = run_under(world, HOSTS[reason], ATTESTING, "--level", "confined")
    assert (demanded.status, demanded.error) == (3, ("EVIDENCE_UNAVAILABLE", "bootstrap"))
    assert reason in demanded.stderr
    unseen = run_under(world, HOSTS[reason], step(command=["touch", f"{world.outside}/ran"]))
    assert (unseen.status, unseen.receipt["status"]) == (3, "blocked")
    assert not (world.outside / "ran").exists()


@pytest.mark.confined
def test_the_canary_notices_a_landlock_that_does_nothing(world):
    pretends = without("landlock_restrict_self", 0)
    outcome = run_under(world, pretends, step(command=["touch", f"{world.outside}/ran"]))
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "isolation-setup"))
    assert "canary" in outcome.stderr
    assert not (world.outside / "ran").exists()
    assert list((world.store / ".runs").iterdir()) == []


@pytest.mark.confined
def test_a_probe_inside_a_probe_is_blocked(anyone):
    """The inner one hides its memory, so that only root's outer probe can follow it to its end."""
    outcome = anyone.run("run", "--", COMMAND, "run", "--", "true")
    if settings.read().traces and anyone.user is None:
        assert "another seccomp listener" in outcome.stderr
        assert outcome.receipt["findings"][0]["exitCode"] == 3
    else:
        assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "journey")), outcome


@pytest.mark.confined
def test_an_unreadable_child_blocks_the_run(unprivileged):
    code = "import ctypes\nctypes.CDLL(None).prctl(4, 0)\ntry: open('x', 'w')\nexcept OSError: pass"
    outcome = unprivileged.run_plan(step(command=python(code)))
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "journey")), outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is None


@pytest.mark.confined
def test_a_file_that_python_reads_while_it_forks_is_not_charged_to_the_job(unprivileged):
    as_from_python_3_12 = (
        "import os, sys, probe.cli\n"
        "os.register_at_fork(after_in_parent=lambda: open('/proc/self/stat').close())\n"
        "sys.exit(probe.cli.main())"
    )
    words = ["run", "--protect", unprivileged.outside, "--", "true"]
    runner = unprivileged.spawn([sys.executable, "-c", as_from_python_3_12, *words])
    outcome = unprivileged.finish(runner)
    assert (outcome.status, "at level confined" in outcome.stderr) == (0, True), outcome


@pytest.mark.confined
def test_a_dead_observer_blocks_the_run_and_the_runner_cleans_up(anyone):
    plan = step(command=acting("daemon", "touch:up", "stay"))
    runner = anyone.start("run", anyone.write("p.toml", f'version = 1\nname = "t"\n{plan}'))
    eventually(lambda: list(anyone.tmp.glob("gp-*/up")))
    warden = anyone.warden_of(runner)
    family = warden.children(recursive=True)
    warden.kill()
    outcome = anyone.finish(runner)
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "journey")), outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is None
    assert anyone.survivors(family) == anyone.roots() == []


def test_at_attested_an_unobserved_program_needs_an_allowance(world):
    plan = ATTESTING + step(name="s", command=["touch", f"{world.outside}/ran"])
    outcome = world.run_plan(plan, "--level", "attested")
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "bootstrap"))
    assert 'unobserved = "s"' in outcome.stderr
    assert not (world.outside / "ran").exists()
    allowed = world.run_plan(plan + allow(unobserved="s"), "--level", "attested")
    assert (allowed.status, allowed.receipt["allowances"][0]["used"]) == (0, True)


def test_with_no_evidence_at_all_isolation_stays_unknown(world):
    plan = step(name="s", command=["true"]) + allow(unobserved="s")
    outcome = world.run_plan(plan, "--level", "attested")
    assert (outcome.status, outcome.diagnostics["diagnosticPathsIsolated"]) == (0, None)


def test_a_missing_program_is_a_missing_prerequisite(world):
    outcome = world.run_plan(child("db", ["no-such-program"], sinks=["logs"]))
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "bootstrap"))
    assert "`no-such-program` is missing" in outcome.stderr


@pytest.mark.confined
@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("probe.kernel.seccomp.mark_position", "ETOOMANYREFS"),
        ("probe.kernel.landlock.Ruleset.grant", "EMFILE"),
    ],
)
def test_a_warden_that_is_short_of_descriptors_names_the_limit(world, call, error):
    code = f"""import errno, sys, probe.cli
from unittest.mock import patch
patch({call!r}, side_effect=OSError(errno.{error}, "")).start()
sys.exit(probe.cli.main())"""
    outcome = world.finish(world.spawn([sys.executable, "-c", code, "run", "--", "true"]))
    assert (outcome.status, "raise `ulimit -n`" in outcome.stderr) == (3, True), outcome
    assert world.roots() == []
