"""The live proof in the test's own process, with stand-ins for the stack and its oracle."""

import secrets
from contextlib import closing
from unittest.mock import Mock

import msgspec
import pytest

from probe.control.address import control_folder
from probe.genesis import journey, stack
from probe.genesis.app import App
from probe.genesis.oracle import Truth
from probe.live import bearer
from probe.live.answer import answer
from probe.live.deliverable import of_outline
from probe.live.proof import Proof
from probe.live.session import freeze_request
from probe.runtime.faults import Fault, Halt
from receipts.codes import Code
from receipts.errors import InputError
from receipts.proof import TOOLS
from tests.probe.agents.scripted import TIMEOUT, Scripted
from tests.probe.engine.staged import codes, run_of

TRUTH = Truth(["Hidden.Root", "Hidden.Child"])
ENDPOINT = "http://server.invalid/mcp"


class Stage(Scripted):
    def __init__(self, run, bearer_file):
        super().__init__(run)
        self.run, self.proof = run, Proof(App("embedded"), bearer_file, "BEARER")
        self.gate = Mock(expand=lambda _: ENDPOINT, secrets={"bearer": "made-up"})
        self.proof.answer, self.proof.read_oracle = TRUTH.outline, lambda _: TRUTH
        #: What the server has reported, and the run has not read yet.
        self.wire, self.events = [], []
        run.waiting.drains.append(self._drain)
        run.console.emit = lambda kind, **_: self.events.append(kind)
        self.proof.prepare(run)

    def conclude(self, *steps):
        self.steps += steps
        with self.run.findings.guard():
            self.proof.conclude(self.gate)
        return codes(self.run)

    def call_tools(self):
        call = {"type": "call", "caller": "outside", "success": True, "outlineSha256": TRUTH.sha256}
        self.wire += (call | {"tool": tool} for tool in TOOLS)

    def giving_code(self, step):
        return lambda: {"step": step, "code": self.replies[-1].get("code", "")}

    def close(self):
        self.proof.finish(Mock(receipt=self.run.receipt, path="receipt.json", exit_status=1))
        super().close()

    def _drain(self):
        while self.wire:
            self.proof.hear("server", self.wire.pop(0))


def freeze(outline):
    return freeze_request(msgspec.json.encode(of_outline(outline, [])))


@pytest.fixture
def run(world, monkeypatch):
    monkeypatch.setenv("GENESIS_PROBE_STORE", str(world.store))
    monkeypatch.setattr(stack, "Preload", Mock())
    with run_of(world, timeout=TIMEOUT) as made, made.resources:
        yield made


@pytest.fixture
def stage(world, run):
    with closing(Stage(run, world.out / "bearer")) as made:
        yield made


def test_calls_that_are_still_unread_at_the_freeze_count_for_the_proof(stage):
    steps = map(stage.giving_code, ("reveal", "cleanup"))
    assert stage.conclude(stage.call_tools, freeze(TRUTH.outline), *steps) == []
    assert "GENESIS_ORACLE_REVEAL" in stage.events


def test_calls_that_are_still_unread_at_the_commitment_do_not_count(stage):
    stage.call_tools()
    steps = map(stage.giving_code, ("reveal", "cleanup"))
    assert stage.conclude(freeze(TRUTH.outline), *steps) == [Code.REVIEW_FAILED]


def test_a_wrong_answer_fails_and_so_does_a_cleanup_that_nobody_agrees_to(stage):
    found = stage.conclude(stage.call_tools, freeze(["Wrong"]), stage.giving_code("reveal"))
    assert found == [Code.ORACLE_MISMATCH, Code.SESSION_LIMIT_EXCEEDED]


def test_a_failed_review_is_a_finding_before_its_cleanup(stage):
    stage.conclude(freeze(TRUTH.outline), stage.giving_code("reveal"), {"step": "abort"})
    assert codes(stage.run) == [Code.REVIEW_FAILED, Code.OPERATOR_ABORTED]


def test_an_abort_ends_the_run_with_the_oracle_sealed(stage):
    assert stage.conclude({"step": "abort"}) == [Code.OPERATOR_ABORTED]
    assert stage.run.receipt.oracle == TRUTH.sealed()


def test_nothing_is_committed_for_a_server_with_another_tree(stage):
    stage.proof.answer = ["Other"]
    assert (stage.conclude(), stage.run.receipt.oracle) == ([Code.ORACLE_MISMATCH], None)


def test_nothing_is_committed_for_a_stack_that_is_no_longer_whole(stage):
    stage.proof.hear("bridge", {"type": "workers", "count": 2, "userAgent": ""})
    assert (stage.conclude(), stage.run.receipt.oracle) == ([Code.TOPOLOGY_MISMATCH], None)


def test_nothing_is_committed_for_a_run_that_has_a_finding(stage):
    stage.run.findings.report(Fault(Code.OUTSIDE_WRITE))
    assert (stage.conclude(), stage.run.receipt.oracle) == ([Code.OUTSIDE_WRITE], None)


def test_the_bearer_is_written_to_its_file(world, stage):
    stage.proof.open(stage.gate)
    assert {path.name: path.read_text() for path in world.out.iterdir()} == {"bearer": "made-up\n"}


def test_a_bearer_file_that_exists_is_refused_before_the_run_and_during_it(world, stage):
    (theirs := world.out / "bearer").write_text("theirs")
    with pytest.raises(InputError, match="exists"):
        bearer.require_new(theirs)
    with pytest.raises(Halt) as halt:
        stage.proof.open(stage.gate)
    assert (halt.value.fault.code, theirs.read_text()) == (Code.EVIDENCE_UNAVAILABLE, "theirs")


def test_a_proof_needs_a_private_control_folder(run):
    control_folder().mkdir()
    control_folder().chmod(0o755)
    with pytest.raises(Halt) as halt:
        Proof(App("embedded"), None, "BEARER").prepare(run)
    assert halt.value.fault.code == Code.EVIDENCE_UNAVAILABLE


def test_a_failed_journey_gives_its_own_error_and_no_answer(monkeypatch):
    error = journey.JourneyError(Code.STEP_FAILED, "it has no tree", "tree")
    monkeypatch.setattr(journey, "take", Mock(side_effect=error))
    with pytest.raises(journey.JourneyError, match="it has no tree"):
        answer(ENDPOINT, secrets.token_urlsafe(32), 1)
