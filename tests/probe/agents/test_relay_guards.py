"""What a relay refuses of its agents and its operator, with a stand-in for the turns."""

import errno
import os
import shutil
import signal
from contextlib import closing
from unittest.mock import Mock

import pytest

from probe.agents import tree, turn
from probe.agents.relay import bundle
from probe.agents.relay import step as relay_step
from probe.agents.relay.machine import Machine
from probe.agents.threads import Refused
from probe.agents.tree import File
from probe.control.address import control_folder
from probe.plan.agent_keys import Relay, RelayPhase
from probe.runtime.faults import Fault, Halt
from probe.runtime.open_gate import OpenGate
from receipts.codes import Code
from receipts.errors import InputError
from tests.probe.agents.scripted import TIMEOUT, Scripted
from tests.probe.agents.staged import agent, faults, prepared, staged
from tests.probe.engine.staged import codes
from tests.support.plans import step

PHASES = [{"name": n, "artifact": n, "produce": "Write.", "review": "Judge."} for n in "ab"]
PLAN = (
    agent("maker")
    + agent("judge")
    + step(relay={"producer": "maker", "reviewer": "judge", "phases": PHASES})
)
STATUS, ABORT = {"action": "status"}, {"action": "abort"}
ASK, DIRECT = {"action": "ask", "text": "Why?"}, {"action": "direct", "text": "Use tabs."}
APPROVE = "VERDICT: approve"
COMMITS = [bundle.Commit({"a": File(b"a")}, "first")]


class Stage(Scripted):
    def __init__(self, run):
        super().__init__(run)
        self.run, self.feature, self.turns = run, prepared(run), []
        self.relay, self.produce = self.feature.relay, lambda path: path.write_text("made")
        self.artifact = self.relay.producer.cwd / "a"

    def turn(self, _run, _gate, taker, *_):
        self.turns.append(taker.name)
        if taker.name == "maker":
            self.produce(self.artifact.with_name(self.relay.status()["phase"]))
        return Mock(reply=APPROVE)

    def take(self, *steps):
        """The error that each request got, if any."""
        self.steps += steps
        with self.run.findings.guard():
            self.relay.take(OpenGate(self.run, {}), None)
        return [reply.get("error") for reply in self.replies]

    def ack(self):
        return {"action": "ack", "code": self.relay.machine.code}


@pytest.fixture
def stage(world, monkeypatch):
    with staged(world, PLAN, timeout=TIMEOUT) as run, closing(Stage(run)) as made:
        monkeypatch.setattr(turn, "take", made.turn)
        yield made


@pytest.fixture
def unbundled(stage):
    """For the tests that need no result, which takes Git a while."""
    stage.relay.result = Mock()
    return stage


def test_a_review_that_nobody_acknowledges_fails_in_time(unbundled):
    unbundled.take()
    assert [(f.code, f.timed_out) for f in faults(unbundled.run)] == [(Code.STEP_FAILED, True)]
    assert unbundled.turns == ["maker", "judge"]


@pytest.mark.parametrize(
    ("produce", "why"),
    [(os.mkdir, "holds no file"), (lambda path: path.symlink_to("b"), "a link")],
)
def test_an_empty_folder_or_a_link_is_refused_for_what_it_is_and_never_reviewed(
    unbundled, produce, why
):
    unbundled.produce = produce
    unbundled.take()
    assert (codes(unbundled.run), unbundled.turns) == ([Code.EXPECTED_FILE_MISSING], ["maker"])
    assert why in faults(unbundled.run)[0].detail


def test_no_turn_begins_after_a_signal(unbundled):
    unbundled.run.waiting.loop.signal = signal.SIGTERM
    unbundled.take()
    assert (codes(unbundled.run), unbundled.turns) == ([Code.PROBE_INTERRUPTED], [])


@pytest.mark.parametrize("request_", [ASK, DIRECT, {"action": "ack", "code": "any"}])
def test_a_relay_that_has_not_begun_says_so(stage, request_):
    assert stage.send(request_).get("error") == "the relay's step has not begun yet"
    assert stage.relay.work.directions == []


def test_a_question_needs_a_review_that_waits(unbundled):
    def produce(path):
        path.write_text("made")
        if path.name == "b":
            unbundled.send(ASK)

    unbundled.produce = produce
    assert unbundled.take(unbundled.ack) == [None, "no review is waiting: the relay is producing"]


def test_an_unknown_request_is_not_taken_for_a_question(unbundled):
    errors = unbundled.take(ASK | {"action": "other"})
    assert errors == ["the relay does not take that request now"]
    assert unbundled.turns == ["maker", "judge"]


def test_a_code_that_comes_after_an_abort_acknowledges_nothing(unbundled):
    def both():
        unbundled.send(ABORT)
        return unbundled.ack()

    assert unbundled.take(both) == [None, "the relay does not take that request now"]
    assert unbundled.relay.machine.record.phases[0].rounds[0].acknowledged_at is None


@pytest.mark.parametrize("text", [None, 1, ["Why?"]])
def test_what_is_no_text_is_refused_and_the_relay_goes_on(unbundled, text):
    errors = unbundled.take(ASK | {"text": text}, STATUS)
    assert errors == ["give a text of 1 to 20,000 characters", None]


@pytest.mark.parametrize(("request_", "kind"), [(ASK, "questions"), (DIRECT, "directions")])
def test_questions_and_directions_are_bounded(unbundled, monkeypatch, request_, kind):
    monkeypatch.setattr(relay_step, "MAX_TEXTS", 2)
    *taken, refused = unbundled.take(*[request_] * 3)
    assert (taken, getattr(unbundled.relay.machine.record, kind)) == ([None, None], 2)
    assert f"at most 2 {kind}" in refused


def test_a_change_that_cannot_be_saved_is_not_confirmed_and_ends_the_run(unbundled):
    unbundled.relay.saver.save = Mock(side_effect=Halt(Fault(Code.CLEANUP_FAILED)))
    assert unbundled.take(DIRECT) == ["the checkpoint could not be saved, so the run ends"]
    assert codes(unbundled.run) == [Code.CLEANUP_FAILED]


def test_a_result_that_changed_before_it_was_kept_is_a_finding(stage, monkeypatch):
    monkeypatch.setattr(bundle, "build", lambda *_: b"bundle")
    assert (stage.take(stage.ack, stage.ack), codes(stage.run)) == ([None, None], [])
    with monkeypatch.context() as kept:
        kept.setattr(stage.run.receipt, "kept", [Mock(path="relay/relay.bundle", sha256="0" * 64)])
        kept.setattr(stage.run.ledger, "checkpoint", lambda: None)
        stage.feature.collect(stage.run)
    assert codes(stage.run) == [Code.ARTIFACT_ALTERED]
    assert stage.relay.machine.record.bundle_verified is False


def test_a_result_that_cannot_be_written_fails_the_relay(stage, monkeypatch):
    monkeypatch.setattr(bundle, "build", lambda *_: b"bundle")
    monkeypatch.setattr(tree, "write", Mock(side_effect=OSError(errno.ENOSPC, "full", "relay")))
    stage.take(stage.ack, stage.ack)
    assert codes(stage.run) == [Code.STEP_FAILED]
    assert stage.relay.machine.record.bundle_sha256 is None


def test_a_bundle_that_git_finds_unsound_is_refused(world, monkeypatch):
    objects = 'case "$*" in *fsck*) echo unsound >&2; exit 1;; esac'
    world.write("git", f'#!/bin/sh\n{objects}\nexec {shutil.which("git")} "$@"\n').chmod(0o755)
    monkeypatch.setenv("PATH", str(world.project), prepend=os.pathsep)
    with pytest.raises(Refused, match="unsound"):
        bundle.build(world.tmp / "made", COMMITS)


def test_a_relay_is_blocked_without_git(world, monkeypatch):
    monkeypatch.setenv("PATH", str(world.outside))
    with staged(world, PLAN) as run, pytest.raises(Halt) as halt:
        prepared(run)
    assert halt.value.fault.code == Code.EVIDENCE_UNAVAILABLE
    assert "`git` is missing" in halt.value.fault.advice


def test_a_relay_is_blocked_by_a_control_folder_that_others_can_enter(world):
    with staged(world, PLAN) as run:
        control_folder().mkdir()
        control_folder().chmod(0o755)
        with pytest.raises(Halt) as halt:
            prepared(run)
    assert halt.value.fault.code == Code.EVIDENCE_UNAVAILABLE
    assert "not a private folder" in halt.value.fault.detail


def machine_that_is(state):
    phases = [RelayPhase(**phase) for phase in PHASES]
    machine = Machine("run", Relay(producer="maker", reviewer="judge", phases=phases, max_rounds=1))
    moves = [
        lambda: machine.produced("digest"),
        lambda: machine.reviewed("VERDICT: block", "digest"),
        lambda: machine.acknowledge(machine.code, "digest", "now"),
    ]
    while machine.state != state:
        moves.pop(0)()
    return machine


@pytest.mark.parametrize(
    ("state", "move", "error"),
    [
        ("waiting", lambda machine: machine.produced("other"), RuntimeError),
        ("waiting", lambda machine: machine.reviewed(APPROVE, "digest"), RuntimeError),
        ("reviewing", lambda machine: machine.answered("digest"), RuntimeError),
        ("reviewing", lambda machine: machine.require_waiting(), InputError),
        ("exhausted", lambda machine: machine.next_phase(), InputError),
        ("reviewing", lambda machine: machine.reviewed(APPROVE, "other"), Refused),
        ("waiting", lambda machine: machine.acknowledge(machine.code, "other", "now"), Refused),
    ],
)
def test_a_move_out_of_order_or_for_another_artifact_is_refused(state, move, error):
    machine = machine_that_is(state)
    with pytest.raises(error):
        move(machine)
    assert machine.state == state
