"""However a live run ends early, it fails with its code, is erased, and keeps its oracle."""

import os
import signal
import socket

import orjson
import psutil
import pytest

from tests.probe.genesis.altered import INJECTION, WRONG_TREE, everything
from tests.support.world import eventually

#: Takes the run's time away once it has committed, however long its start took.
OUT_OF_TIME = """
from probe.live.proof import Proof
commit = Proof._commit
def commit_late(self, *given):
    commit(self, *given)
    setattr(self.run.waiting, {"limit": "_end", "timeout": "_timeout"}["%s"], 0)
Proof._commit = commit_late
"""
#: The App Worker goes between the reading of the oracle and the commitment.
WORKER_LOST = """
from probe.live.proof import Proof
commit = Proof._commit
def commit_alone(self, *given):
    self._workers = 0
    commit(self, *given)
Proof._commit = commit_alone
"""


def assert_sealed(operator, outcome):
    assert outcome.receipt["status"] == "failure"
    assert not (outcome.receipt["oracle"] or {}).get("revealed")
    shown = everything(outcome) + operator.printed
    assert "Embedded." not in shown and "Salt" not in shown and "REVEAL" not in shown


def child(operator, name):
    descendants = psutil.Process(operator.process.pid).children(recursive=True)
    return next(process for process in descendants if f"children.{name}" in process.cmdline())


def test_abort(operator):
    operator.start("--events")
    aborted = operator.step("abort")
    assert (aborted["state"], aborted["failure"]) == ("aborted", "OPERATOR_ABORTED")
    outcome = operator.finish()
    assert (outcome.status, outcome.error) == (1, ("OPERATOR_ABORTED", "oracle")), outcome
    assert_sealed(operator, outcome)


def test_abort_while_the_stack_starts(world, operator):
    operator.launch(server="import time; time.sleep(600)")
    eventually(lambda: list(world.store.glob(".control-*/live.*")))
    assert "not committed" in operator.step("status", "--wait", "1", exits=2)["error"]
    assert "not committed" in operator.refused("freeze", __file__)
    operator.step("abort")
    assert operator.finish().error == ("OPERATOR_ABORTED", "attestation")


@pytest.mark.slow
def test_a_passed_review_is_no_success_without_its_cleanup(operator):
    operator.start()
    operator.answer()
    assert operator.reveal()["review"]["passed"]
    operator.process.terminate()
    outcome = operator.finish()
    assert (outcome.status, outcome.error) == (143, ("PROBE_INTERRUPTED", "review")), outcome


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_interruption_after_the_freeze(world, operator, number):
    committed = operator.start("--events")
    operator.answer()
    frozen = operator.step("freeze", operator.deliverable)
    operator.process.send_signal(number)
    eventually(lambda: world.receipt()["endedAt"])
    outcome = operator.finish()
    assert outcome.error == ("PROBE_INTERRUPTED", "oracle"), outcome
    assert outcome.receipt["oracle"]["commitment"] == committed["commitment"]
    assert outcome.receipt["live"]["deliverableSha256"] == frozen["deliverableSha256"]
    assert operator.step("reveal", frozen["code"], exits=2)["state"] == "none"
    assert_sealed(operator, outcome)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bridge", "server", "app"])
def test_a_child_that_dies_while_the_run_waits(operator, name):
    """The server answers SIGTERM with exit status 0, which must fail the run all the same."""
    operator.start()
    child(operator, name).terminate()
    outcome = operator.finish()
    assert (outcome.status, outcome.error) == (1, ("CHILD_FAILED", "oracle")), outcome
    assert outcome.receipt["findings"][0]["child"] == name
    assert_sealed(operator, outcome)


@pytest.mark.slow
def test_a_worker_that_is_lost_while_its_process_lives(operator):
    hang_up = "import os, signal\nsignal.signal(signal.SIGUSR1, lambda *_: os.execlp(%s))"
    operator.start(app=hang_up % "'sleep', 'sleep', '600'")
    descendants = psutil.Process(operator.process.pid).children(recursive=True)
    next(p for p in descendants if "app_main" in str(p.cmdline())).send_signal(signal.SIGUSR1)
    outcome = operator.finish()
    assert outcome.error == ("CHILD_FAILED", "oracle") and "Worker is gone" in outcome.report


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["limit", "timeout"])
def test_time_runs_out(operator, clock):
    operator.launch(runner=OUT_OF_TIME % clock)
    outcome = operator.finish()
    assert (outcome.status, outcome.error) == (1, ("SESSION_LIMIT_EXCEEDED", "oracle")), outcome
    assert clock == "limit" or outcome.receipt["findings"][0]["timedOut"]
    assert_sealed(operator, outcome)


@pytest.mark.slow
def test_nobody_is_invited_to_a_wrong_server(operator):
    operator.launch(server=WRONG_TREE)
    outcome = operator.finish()
    assert (outcome.error, outcome.stdout) == (("ORACLE_MISMATCH", "oracle"), ""), outcome
    assert_sealed(operator, outcome)


@pytest.mark.slow
def test_nobody_is_invited_once_a_child_is_lost(operator):
    operator.launch(runner=WORKER_LOST)
    outcome = operator.finish()
    assert (outcome.error, outcome.stdout) == (("CHILD_FAILED", "oracle"), ""), outcome


@pytest.mark.slow
def test_a_bearer_file_that_appears_after_its_check_blocks_the_run(world, operator):
    theirs = world.write("bearer", "theirs")
    operator.bearer_flags = ["--bearer-file", theirs]
    late = "import probe.live.bearer\nprobe.live.bearer.require_new = lambda _: None"
    operator.launch(runner=late + OUT_OF_TIME % "limit")
    outcome = operator.finish()
    assert (outcome.codes, theirs.read_text()) == ({"EVIDENCE_UNAVAILABLE"}, "theirs"), outcome


@pytest.mark.slow
@pytest.mark.confined
def test_nobody_is_invited_to_a_run_that_has_already_failed(world, operator):
    operator.launch(app=f"import os\nos.system('touch {world.outside}/stray')")
    outcome = operator.finish()
    assert (outcome.codes, outcome.stdout) == ({"OUTSIDE_WRITE"}, ""), outcome


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "phase"), [("session.assess", "oracle"), ("proof.Proof._judge", "review")]
)
def test_nothing_of_an_exception_escapes(world, operator, function, phase):
    token = operator.agree_on_a_bearer()
    operator.start("--events", runner=INJECTION % function)
    operator.answer()
    code = operator.step("freeze", operator.deliverable)["code"]
    operator.step("reveal", code, exits=2 if phase == "oracle" else 0)
    outcome = operator.finish()
    assert outcome.error == ("UNEXPECTED_FAILURE", phase), outcome
    shown = everything(outcome) + operator.printed
    hidden = ["PRIVATE", token, "RuntimeError", "Traceback", str(world.project), "/gp-"]
    assert [word for word in hidden if word in shown] == []
    if phase == "oracle":
        assert_sealed(operator, outcome)


@pytest.mark.slow
def test_no_reveal_once_the_run_is_ending(world, operator):
    operator.start("--events")
    operator.answer()
    code = operator.step("freeze", operator.deliverable)["code"]
    [path] = world.store.glob(".control-*/live.*")
    with socket.socket(socket.AF_UNIX) as late:
        late.connect(str(path))
        late.sendall(orjson.dumps({"step": "reveal", "code": code}))
        # Suspended, the runner meets the signal and the complete request at the same moment.
        operator.process.send_signal(signal.SIGSTOP)
        eventually(lambda: psutil.Process(operator.process.pid).status() == psutil.STATUS_STOPPED)
        late.shutdown(socket.SHUT_WR)
        operator.process.terminate()
        operator.process.send_signal(signal.SIGCONT)
        assert "error" in orjson.loads(late.recv(65536, socket.MSG_WAITALL))
    outcome = operator.finish()
    assert outcome.error == ("PROBE_INTERRUPTED", "oracle"), outcome
    assert_sealed(operator, outcome)


def test_a_control_folder_that_others_can_enter_blocks_the_run(world, operator):
    folder = world.store / f".control-{os.geteuid()}"
    folder.mkdir()
    folder.chmod(0o755)
    operator.launch()
    outcome = operator.finish()
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "bootstrap")), outcome
    assert "not a private folder" in outcome.report


def test_a_stopped_run_is_named_and_takes_no_step_later(operator):
    before = operator.start()
    operator.answer()
    operator.process.send_signal(signal.SIGSTOP)
    os.waitpid(operator.process.pid, os.WUNTRACED)
    for words in (
        ["status"],
        ["status", "--wait", "100"],
        ["freeze", operator.deliverable],
        ["abort"],
    ):
        reply = operator.step(*words, exits=2)
        assert reply["state"] == "stopped" and "run is stopped" in reply["error"]
    operator.process.send_signal(signal.SIGCONT)
    assert operator.step("status")["state"] == before["state"]
    operator.step("cleanup", operator.reveal()["code"])
    assert operator.finish().status == 0
