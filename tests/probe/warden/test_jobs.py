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
from tests.probe.observe.rig import error_of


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
