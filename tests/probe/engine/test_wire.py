"""Who may attest on a wire, and when its sinks are resolved again. The test is the child."""

import os
import socket
from contextlib import contextmanager, suppress

import pytest

from probe.engine import cleanup
from probe.engine.attestation import pass_gate
from probe.runtime.faults import Halt
from probe.warden import messages
from tests.probe.engine.staged import codes, run_of
from tests.support.plans import child

ATTEST = b'{"type": "attest", "sinks": [{"role": "log", "path": "{root}/log"}]}\n'


@contextmanager
def attesting(world):
    """Its child has attested by the time that the warden says it has started."""

    def attest(request):
        with socket.socket(socket.AF_UNIX) as speaker:
            speaker.connect(request.wire)
            speaker.sendall(ATTEST)
        run.processes.warden.tell(messages.Started(request.job, os.getpid()))
        return os.getpid()

    wires = {}
    with run_of(world, child("db", ["true"], sinks=["log"])) as run:
        run.processes.warden.replies[messages.Spawn] = attest
        yield run, wires
        wires["db"].close()


def test_a_sink_that_is_a_link_out_since_its_attestation_keeps_the_gate_shut(world):
    with attesting(world) as (run, wires):
        run.waiting.drains.append(lambda: os.symlink(world.outside, f"{run.root}/log"))
        with suppress(Halt):
            pass_gate(run, wires, [])
        assert (codes(run), run.receipt.diagnostics.gate_opened) == (["SINK_OUTSIDE_ROOT"], False)


@pytest.mark.parametrize("moves", [False, True])
def test_cleanup_finds_a_sink_that_became_a_link_out_behind_the_gate(world, moves):
    with attesting(world) as (run, wires):
        pass_gate(run, wires, [])
        if moves:
            os.symlink(world.outside, f"{run.root}/log")
        cleanup.terminate(run, wires, [])
        assert codes(run) == ["SINK_OUTSIDE_ROOT"] * moves


def test_the_childs_own_pid_identifies_it_on_the_wire_after_it_has_ended(world, monkeypatch):
    monkeypatch.setattr("probe.warden.processes.descends", lambda *_: None)
    with attesting(world) as (run, wires):
        run.waiting.until = lambda holds: run.waiting.drain() or holds()
        with suppress(Halt):
            pass_gate(run, wires, [])
        assert (codes(run), run.receipt.children[0].evidence) == ([], "attested")
