"""No phase and no wait goes on past a signal, a halt, or evidence that has already been sent."""

import signal
from contextlib import suppress

import pytest

from probe.runtime.faults import Fault, Halt
from probe.runtime.process import Process
from probe.warden import messages
from receipts.codes import Code, Phase
from tests.probe.engine.staged import codes, run_of


def crash_unheard(run):
    """A child has failed, which the warden tells only when it is asked."""
    warden = run.processes.warden
    run.processes.all.append(Process(0, "db", "server", True))
    warden.replies[messages.Sync] = lambda _: warden.tell(messages.Exited(0, 1, 0, False))


@pytest.mark.parametrize(("phase", "works"), [(Phase.JOURNEY, False), (Phase.TERMINATION, True)])
def test_after_a_signal_only_a_phase_of_cleanup_does_its_work(world, phase, works):
    worked = False
    with run_of(world) as run:
        run.waiting.loop.signal = signal.SIGTERM
        with suppress(Halt), run.phase(phase):
            worked = True
        assert (worked, codes(run)) == (works, ["PROBE_INTERRUPTED"])


def test_a_wait_does_not_end_well_after_a_halt(world):
    with run_of(world) as run:
        assert run.waiting.until(lambda: True)
        run.findings.halt(Fault(Code.CHILD_FAILED))
        with pytest.raises(Halt):
            run.waiting.until(lambda: True)


def test_a_drain_hears_the_warden_and_the_other_threads(world):
    with run_of(world) as run:
        crash_unheard(run)
        run.waiting.loop.post(lambda: run.findings.leak("db", "output", "key"))
        run.waiting.drain()
        assert codes(run) == ["CHILD_FAILED", "SECRET_LEAK"]


def test_a_phase_syncs_with_the_warden_before_it_passes(world):
    with run_of(world) as run:
        with suppress(Halt), run.phase(Phase.JOURNEY):
            crash_unheard(run)
        assert (codes(run), run.receipt.phases[0].outcome) == (["CHILD_FAILED"], "failed")
