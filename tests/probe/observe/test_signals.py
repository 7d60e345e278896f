"""Signals are judged by whom they would reach. None is aimed beyond the test's own processes."""

import errno
import os
import signal
from unittest.mock import Mock

import pytest

from probe.kernel import bpf
from probe.kernel.syscalls import CALLS
from probe.rules.verdict import PROCEED, Verdict
from tests.probe.observe.rig import error_of

pytestmark = pytest.mark.confined


def judged(name, target):
    from probe.observe import signals
    from probe.observe.call import Call

    return signals.judge(Call(Mock(), 0, os.getpid(), CALLS[name], [target, 15]))


def test_a_signal_for_everyone_is_denied():
    verdict = judged("kill", -1)
    assert verdict.error and verdict.code == "OUTSIDE_SIGNAL" and "every process" in verdict.detail


def test_a_signal_for_a_jobs_process_is_free_and_one_for_its_keeper_is_not(world):
    keeper = world.spawn(["sh", "-c", "sh -c 'echo $$; exec cat'; true"], stdin=-1)
    pid = int(keeper.stdout.readline())
    assert judged("kill", keeper.pid) == Verdict(errno.EPERM)
    with open(os.pidfd_open(pid)) as handle:
        assert judged("kill", pid) == judged("pidfd_send_signal", handle.fileno()) == PROCEED
        keeper.communicate()
        assert judged("pidfd_send_signal", handle.fileno()) == PROCEED


def test_a_process_that_ends_while_it_is_judged_is_not_taken_for_a_keeper(world, monkeypatch):
    from probe.observe import signals

    def members(pid, real=signals._members):
        found = real(pid)
        ending.communicate()
        return found

    ending = world.spawn(["cat"], stdin=-1)
    monkeypatch.setattr(signals, "_members", members)
    assert judged("kill", ending.pid) == PROCEED


@pytest.mark.parametrize("how", ["kill", "pidfd", "folder"])
def test_without_a_signal_scope_a_job_cannot_end_its_keeper(rig, how):
    def end(pid):
        if how == "kill":
            return os.kill(pid, signal.SIGKILL)
        handle = os.pidfd_open(pid) if how == "pidfd" else os.open(f"/proc/{pid}", os.O_RDONLY)
        return signal.pidfd_send_signal(handle, signal.SIGKILL)

    def call():
        assert error_of(end, os.getppid()) == errno.EPERM

    rig.confine(without=["signal_scope"])
    assert rig.run(call) == []


def test_shielding_a_runner_that_is_process_1_leaves_a_signal_for_everyone_to_the_observer(
    monkeypatch, rig
):
    def assemble(reads, shielded, *rest, real=bpf.assemble):
        (rig.root / "shielded").write_text(repr(shielded[:1] + [-1] * (-1 in shielded)))
        return real(reads, shielded, *rest)

    monkeypatch.setattr(bpf, "assemble", assemble)
    rig.confine()
    rig.jobs.sandbox.confinement._trusted = [1]
    assert (rig.run(int), (rig.root / "shielded").read_text()) == ([], "[1]")
