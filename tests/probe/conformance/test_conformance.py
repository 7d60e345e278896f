import os
import pty
import shutil
import signal
import sys
from contextlib import suppress

import orjson
import psutil
import pytest

from probe.conformance import pool, suite
from probe.conformance.controls import CONTROLS
from receipts.codes import ISOLATION_FAULTS, Code
from tests.support.needs import TOP
from tests.support.world import COMMAND, eventually

pytestmark = pytest.mark.namespace

BEYOND_THE_GATE = {
    Code.PROTECTED_READ,
    Code.NETWORK_BEFORE_GATE,
    Code.NETWORK_DENIED,
    Code.SECRET_LEAK,
    Code.PROCESS_LEFT_BEHIND,
}


def leftovers(world):
    return [path for place in (world.tmp, world.home, world.store) for path in place.iterdir()]


def in_altered_copy(world, file, old, new, *words):
    for package in ("probe", "children", "receipts"):
        shutil.copytree(TOP / package, world.project / package)
    text = (world.project / file).read_text()
    assert old in text, "the guard has moved"
    world.write(file, text.replace(old, new))
    outcome = world.finish(world.spawn([sys.executable, "-m", "probe", "conformance", *words]))
    assert not leftovers(world)
    return outcome


def test_every_attestation_and_isolation_code_has_a_control_and_a_twin():
    assert {control.code for control in CONTROLS} >= ISOLATION_FAULTS | BEYOND_THE_GATE
    assert all(control.red != control.green for control in CONTROLS)
    assert len({control.name for control in CONTROLS}) == len(CONTROLS)


@pytest.mark.slow
@pytest.mark.confined
def test_all_controls_pass_and_leave_nothing(anyone):
    outcome = anyone.finish(anyone.spawn([COMMAND, "conformance", "--json"]), timeout=600)
    tally = orjson.loads(outcome.stdout)
    assert [row for row in tally["controls"] if row["outcome"] != "passed"] == []
    assert (outcome.status, tally["status"], tally["passed"]) == (0, "success", len(CONTROLS))
    for row in tally["controls"]:
        assert (row["red"]["code"], row["green"]["status"]) == (row["code"], "success")
    assert not leftovers(anyone)


def test_a_control_that_is_not_run_is_listed_and_not_counted(world):
    outcome = world.cli("conformance", "--level", "attested", "dot-dot", "read")
    rows = [line.split()[:6] for line in outcome.stdout.splitlines()]
    assert ["SINK_OUTSIDE_ROOT", "dot-dot", "ok", "ok", "has", "a"] in rows
    assert ["PROTECTED_READ", "read", "not", "run", "not", "run"] in rows
    assert outcome.stdout.endswith("success at level attested: 1 passed, 0 failed, 1 not run\n")
    assert (outcome.status, outcome.stderr, leftovers(world)) == (0, "", [])


def test_running_no_control_is_no_success(world):
    assert world.cli("conformance", "--level", "attested", "read").status == 3


def test_a_machine_without_confinement_is_blocked(monkeypatch):
    monkeypatch.setattr(suite.support, "obstacle", lambda: "this kernel has no Landlock")
    tally = suite.run(suite.select(["extra-role", "write"]), None, 2, lambda _: None)
    assert (tally.status, tally.level, tally.passed, tally.not_run) == ("blocked", "attested", 1, 1)
    assert "no Landlock" in tally.controls[1].reason


@pytest.mark.slow
@pytest.mark.confined
@pytest.mark.parametrize(
    ("file", "old", "new", "control", "complaint"),
    [
        ("probe/gate.py", "if not inside:", "if False:", "symlink", "red: it gave success"),
        ("probe/gate.py", "if not inside:", "if True:", "symlink", "green: it gave SINK_OUTSIDE"),
        ("probe/gate.py", "if escapes:", "if False:", "hard-link", "red: it gave success"),
        ("probe/observe/paths.py", "if is_protected(rules, real := ", "if False and (real := ",
         "read", "red: it gave success"),
        # The next two still give the right receipt: only the control's own look shows the harm.
        ("probe/observe/paths.py", "denial = errno.EACCES if", "denial = None if",
         "chmod", "red: a file outside the root changed"),
        ("probe/observe/addresses.py", "Verdict(errno.EACCES, code,", "Verdict(None, code,",
         "stranger", "red: a connection arrived"),
        ("probe/warden/stopping.py", "jobs.tell(Left(job.number, programs, span))", "pass",
         "daemon", "red: it gave success"),
        ("probe/sandbox/confinement.py", "self.ruleset.enter()", "pass",
         "write", "red: it gave EVIDENCE_UNAVAILABLE"),
        ("probe/gate.py", "MAX_LINE = ", "raise SystemExit(9)\nMAX_LINE = ",
         "dot-dot", "it exited 9 with no receipt"),
    ],
)  # fmt: skip
def test_it_goes_red_when_a_guard_is_removed(world, file, old, new, control, complaint):
    outcome = in_altered_copy(world, file, old, new, control)
    assert outcome.status == 1, outcome
    assert complaint in outcome.stdout and "FAILED" in outcome.stdout
    assert "0 passed, 1 failed" in outcome.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(world, number):
    process = world.spawn([COMMAND, "conformance", "--jobs=2", "--json"], process_group=0)
    eventually(lambda: list(world.tmp.glob("gpc-*/gp-*")))
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)
    outcome = world.finish(process)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (128 + number, "", "")
    assert not leftovers(world) and not [member for member in family if member.is_running()]


def test_progress_shows_on_a_terminal(world):
    ours, theirs = pty.openpty()
    process = world.spawn([COMMAND, "conformance", "extra-role"], {"TERM": "xterm"}, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            shown += piece
    assert b"Running controls" in shown and b"2/2" in shown
    assert world.finish(process).status == 0


def test_the_timeout_is_that_of_each_phase_and_running_out_of_it_is_no_pass(world):
    outcome = world.cli("conformance", "--timeout=0.1", "silence")  # Its twin sleeps for longer.
    assert "silence, green: it gave ATTESTATION_MISSING, not success" in outcome.stdout, outcome
    assert (outcome.status, outcome.stdout.count("raise --timeout")) == (1, 1)
    assert world.cli("conformance", "--timeout=7200", "silence").status == 0


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("symlnk", "the nearest is `symlink`"),
        ("--jobs=0", "from 1 to 64"),
        *((f"--timeout={text}", "give seconds above 0") for text in ("0", "nan", "soon", "1e9")),
    ],
)
def test_bad_input_is_named(world, word, cause):
    outcome = world.cli("conformance", word)
    assert outcome.status == 2 and cause in outcome.stderr


def test_the_pool_works_side_by_side_and_outlives_a_worker(tmp_path):
    def meet(mine, theirs):
        (tmp_path / mine).touch()
        eventually((tmp_path / theirs).exists)
        return mine.encode()

    tasks = [lambda: os.kill(os.getpid(), 9), lambda: meet("a", "b"), lambda: meet("b", "a")]
    assert dict(pool.side_by_side(tasks, 2)) == {0: None, 1: b"a", 2: b"b"}


def test_a_lost_worker_fails_its_control(monkeypatch):
    monkeypatch.setattr(suite, "attempt", lambda *_: os._exit(0))
    tally = suite.run(suite.select(["dot-dot"]), "attested", 2, lambda _: None)
    assert (tally.status, tally.passed, tally.failed) == ("failure", 0, 1)
