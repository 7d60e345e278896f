"""Signals are judged by whom they would reach. None is aimed beyond the test's own processes."""

import errno
import os
import signal
import sys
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


THREADED = """
import sys, threading
reader = threading.Thread(target=sys.stdin.read)
reader.start()
print(reader.native_id, flush=True)
"""


@pytest.mark.parametrize("by", ["thread", "group"])
def test_an_older_process_is_not_reached_by_a_number_that_no_process_has(rig, world, by):
    if by == "thread":
        stranger = world.spawn([sys.executable, "-c", THREADED], stdin=-1)
        number = int(stranger.stdout.readline())
    else:
        leader = world.spawn(["cat"], stdin=-1, process_group=0)
        stranger = world.spawn(["cat"], stdin=-1, process_group=leader.pid)
        leader.communicate()
        number = -leader.pid

    def call():
        assert error_of(os.kill, number, signal.SIGKILL) == errno.EPERM

    rig.confine(without=["signal_scope"])
    rig.run(call)
    assert stranger.poll() is None


#: Starts jobs until one's pid is past an older process's, and signals it as a timer goes off.
HURRIED = """
import os, signal, subprocess
jobs = [subprocess.Popen(["sleep", "600"])]
while jobs[-1].pid < 300:
    jobs.append(subprocess.Popen(["sleep", "600"]))
signal.signal(signal.SIGALRM, lambda *_: None)
for turn in range(5000):
    signal.setitimer(signal.ITIMER_REAL, (1 + turn % 20) * 1e-6)
    os.kill(jobs[-1].pid, signal.SIGCONT)
signal.setitimer(signal.ITIMER_REAL, 0)
for job in jobs:
    job.kill()
    job.wait()
"""


@pytest.mark.namespace
def test_a_signal_for_ones_own_job_is_not_cancelled_after_the_pids_have_come_round(world):
    line = "last=/proc/sys/kernel/ns_last_pid; echo 299 >$last; sleep 600 & echo 260 >$last; "
    line += f'genesis-probe run --receipt {world.receipt_file} -- "$@"'
    alone = ["unshare", "-rp", "--mount-proc", "--kill-child", "sh", "-c", line, "sh"]
    outcome = world.finish(world.spawn([*alone, sys.executable, "-c", HURRIED]))
    assert (outcome.status, outcome.receipt.get("cancelledCalls", 0)) == (0, 0), outcome
