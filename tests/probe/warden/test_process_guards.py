"""How the warden tells that a process or a listener is a run's, and that it has gone."""

import os
import socket
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from probe.root import layout
from probe.warden import canary, listeners, mark, processes, stopping
from probe.warden.messages import Seen, Started
from tests.support.world import eventually


def waiting(world, code="", **options):
    """A process that has run `code`, and lives until its input closes."""
    argv = [sys.executable, "-IS", "-c", f"{code}\nprint(flush=True)\nopen(0).read()"]
    process = world.spawn(argv, stdin=subprocess.PIPE, **options)
    assert process.stdout.readline() == b"\n"
    return process


def test_descent_is_proven_denied_or_unknown(world):
    one, other = waiting(world), waiting(world)
    assert processes.descends(one.pid, os.getpid()) is True
    assert processes.descends(one.pid, other.pid) is False
    one.communicate()
    assert processes.descends(one.pid, os.getpid()) is None


def test_a_zombie_is_dead_unless_one_of_its_threads_runs(world):
    dead = waiting(world)
    dead.stdin.close()
    headless = waiting(
        world,
        "import ctypes, threading, time\n"
        "threading.Thread(target=time.sleep, args=[600]).start()\n"
        "print(flush=True)\n"
        "ctypes.CDLL(None).pthread_exit(None)",
    )
    for process in (dead, headless):
        eventually(lambda pid=process.pid: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    living = {process.pid for process in processes.descendants(os.getpid())}
    assert living & {dead.pid, headless.pid} == {headless.pid}


@pytest.mark.parametrize(
    ("error", "lives"), [(psutil.NoSuchProcess, False), (psutil.AccessDenied, True)]
)
def test_a_process_that_cannot_be_read_counts_as_living(world, monkeypatch, error, lives):
    def status(process):
        raise error(process.pid)

    child = waiting(world)
    monkeypatch.setattr(psutil.Process, "status", status)
    assert (child.pid in {p.pid for p in processes.descendants(os.getpid())}) is lives


def test_a_process_that_outlasts_the_limit_is_not_ended(world, monkeypatch):
    monkeypatch.setattr(processes, "KILL_LIMIT", -1)
    child = psutil.Process(waiting(world).pid)
    assert processes.end(lambda: [child]) is False


def test_the_mark_names_one_root_and_outranks_the_environment(world):
    root, other = str(world.tmp), str(world.outside)
    worn = waiting(world, env={"PROBE_ROOT": other}, preexec_fn=lambda: mark.apply(root))
    capped = f"import resource; resource.setrlimit({mark.RLIMIT_LOCKS}, (9, 9))"
    unable = waiting(world, capped, env={"PROBE_ROOT": other})
    assert [process.pid for process in processes.marked(root)] == [worn.pid]
    assert [process.pid for process in processes.marked(other)] == [unable.pid]


def test_a_listener_is_open_until_its_very_socket_closes():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        known = {listeners.Listening(*address, os.fstat(server.fileno()).st_ino)}
        assert listeners.any_open(known) and not listeners.any_open(set())
    with socket.create_server(address):
        assert not listeners.any_open(known)


@pytest.mark.parametrize("left", ["a job", "an observer", "an orphan", None])
def test_stopping_is_unproven_while_anything_is_left(world, monkeypatch, left):
    monkeypatch.setattr(processes, "KILL_LIMIT", -1)
    monkeypatch.setattr(processes, "descendants", lambda *_: [])

    def waitpid(*_):
        if left != "an orphan":
            raise ChildProcessError
        return 0, 0

    monkeypatch.setattr(os, "waitpid", waitpid)
    job = SimpleNamespace(number=0, keeper=0, pid=None, exited_at=1.0)
    job.empty, job.watched = left != "a job", left == "an observer"
    jobs = Mock(all={0: job}, sandbox=None)
    jobs.pump = lambda until, _: bool(until())
    assert stopping.stop(jobs, str(world.tmp), (), ()) == (left is None, True)


def test_orphans_are_reaped_before_their_listener_is_expected_to_hang_up(world, monkeypatch):
    """Before Linux 6.11, a zombie keeps the listener alive."""
    job = SimpleNamespace(number=0, keeper=0, pid=None, exited_at=1.0, empty=True, watched=True)

    def waitpid(*_):
        job.watched = False
        raise ChildProcessError

    monkeypatch.setattr(processes, "KILL_LIMIT", -1)
    monkeypatch.setattr(processes, "descendants", lambda *_: [])
    monkeypatch.setattr(os, "waitpid", waitpid)
    jobs = Mock(all={0: job}, sandbox=None, pump=lambda until, _: bool(until()))
    assert stopping.stop(jobs, str(world.tmp), (), ()) == (True, True)


@pytest.mark.parametrize("flaw", ["failed", "no inside write", "outside write", "unseen", None])
def test_the_canary_needs_every_part_of_its_proof(world, flaw):
    root, outside = str(world.tmp), world.outside / "canary"
    layout.furnish(root)
    jobs = Mock()

    def start(*_):
        jobs.tell(Started(canary.JOB, 1))
        if flaw != "no inside write":
            (world.tmp / layout.TMP / "canary").touch()
        if flaw == "outside write":
            outside.touch()
        if flaw != "unseen":
            jobs.tell(Seen(canary.JOB, "OUTSIDE_WRITE", None, str(outside), "", "", "", 1))
        return SimpleNamespace(code=int(flaw == "failed"))

    jobs.start = start
    assert canary.passes(jobs, root, str(outside)) is (flaw is None)
