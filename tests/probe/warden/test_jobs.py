"""What the warden tells the runner about a job, and when."""

import errno
import os
import signal
import socket
from unittest.mock import Mock

import pytest

from probe.warden import keeper, listeners
from probe.warden.jobs import Jobs
from probe.warden.keeper import Streams
from probe.warden.messages import Exited, Messenger, Seen, Spawn
from tests.probe.observe.rig import error_of, failing


def test_a_wait_that_runs_out_is_not_called_met():
    assert not Jobs(Mock(), Mock()).pump(lambda: False, 0)


@pytest.mark.parametrize(("mode", "error"), [(0o644, errno.EACCES), (None, errno.ENOENT)])
def test_a_program_that_cannot_start_is_not_left_to_the_shell(world, mode, error):
    program, events = world.project / "program", []
    if mode:
        program.touch(mode)
    request = Spawn(0, "job", [str(program)], {}, "/", None, [], None, {})
    jobs = Jobs(Mock(), events.append)
    jobs.start(0, "job", None, lambda: keeper.execute(request, str(world.tmp)), Streams({}))
    jobs.pump(lambda: not jobs._handlers)
    assert [event.error for event in events if isinstance(event, Exited)] == [error]


def test_a_job_that_kills_its_keeper_leaves_no_evidence():
    def kill_keeper():
        os.kill(os.getppid(), signal.SIGKILL)
        return 0

    jobs = Jobs(Mock(), (events := []).append)
    jobs.start(0, "job", None, kill_keeper, Streams({}))
    jobs.pump(lambda: not jobs._handlers)
    assert [event.code for event in events if isinstance(event, Seen)] == ["EVIDENCE_UNAVAILABLE"]


@pytest.mark.confined
@pytest.mark.namespace
def test_a_verdict_that_was_waiting_is_told_before_the_exit(rig):
    rig.run(lambda: socket.socket(type=socket.SOCK_DGRAM).bind(("", 45997)))
    assert [type(e) for e in rig.events if isinstance(e, Seen | Exited)] == [Seen, Exited]


@pytest.mark.confined
def test_repeats_are_told_as_a_count(rig):
    rig.run(lambda: [error_of(os.mkdir, rig.outside / "d") for _ in range(3)])
    assert [event.times for event in rig.events if isinstance(event, Seen)] == [1, 2]


@pytest.mark.confined
def test_a_closed_nameless_file_is_searched_before_the_run_ends(rig, monkeypatch):
    monkeypatch.setattr(rig.jobs, "conclude", lambda: None)
    rig.confine(secret := "made-up-token-4f9a1c77e2")
    codes = rig.run(lambda: os.write(os.open(".", os.O_TMPFILE | os.O_RDWR), secret.encode()))
    assert codes == ["SECRET_IN_TRANSIENT_FILE"]


def test_a_tree_has_the_listeners_that_its_processes_hold(world):
    with socket.create_server(("127.0.0.1", 0)) as theirs, socket.create_server(("127.0.0.1", 0)):
        world.spawn(["cat"], stdin=-1, pass_fds=[theirs.fileno()])
        assert [found[:2] for found in listeners.of_tree(os.getpid())] == [theirs.getsockname()]


def test_a_channel_that_was_reset_counts_as_ended():
    ours, theirs = socket.socketpair()
    with ours:
        ours.send(b"unread")
        theirs.close()
        with pytest.raises(EOFError):
            Messenger(ours).receive()


@pytest.mark.parametrize("limit", [-1, 2**63 - 1])
def test_descriptors_are_closed_under_an_unlimited_ulimit(monkeypatch, limit):
    def body():
        return error_of(os.fstat, 300)

    monkeypatch.setattr(os, "sysconf", lambda _: limit)
    with open(os.devnull) as null, open(os.dup2(null.fileno(), 300)):
        jobs = Jobs(Mock(), Mock())
        job = jobs.start(0, "job", None, body, Streams({}))
        jobs.pump(lambda: not jobs._handlers)
    assert job.code == errno.EBADF


@pytest.mark.confined
@pytest.mark.parametrize("error", [errno.ETOOMANYREFS, errno.EMFILE])
def test_a_keeper_that_is_short_of_descriptors_says_so(rig, monkeypatch, error):
    monkeypatch.setattr("probe.kernel.seccomp.install", failing(error))
    with pytest.raises(OSError, match=os.strerror(error)):
        rig.run(print)
    rig.jobs.all.clear()


def test_a_keeper_that_fails_otherwise_leaves_no_evidence_and_the_reason(monkeypatch):
    monkeypatch.setattr("probe.kernel.privileges.adopt_orphans", failing(errno.EAGAIN))
    jobs = Jobs(Mock(), (events := []).append)
    jobs.start(0, "job", None, int, Streams({}))
    jobs.pump(lambda: not jobs._handlers)
    (seen,) = events
    assert seen.code == "EVIDENCE_UNAVAILABLE" and os.strerror(errno.EAGAIN) in seen.detail


def test_a_job_whose_listener_did_not_fit_does_not_go_on_unobserved(monkeypatch):
    monkeypatch.setattr(socket, "recv_fds", lambda *_: (b"pid 7\n", [], socket.MSG_CTRUNC, None))
    with pytest.raises(OSError, match=os.strerror(errno.EMFILE)):
        Jobs(Mock(), Mock())._hear(Mock(), Mock())
