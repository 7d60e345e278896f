"""File calls that the observer answers itself, with an error or with a file of its own."""

import errno
import fcntl
import os
import socket
from pathlib import Path

import pytest

from probe.kernel.syscalls import AT_FDCWD
from probe.root import layout
from tests.probe.observe.rig import error_of, failing, in_python_alone, syscall, unreadable

pytestmark = pytest.mark.confined

AT_EMPTY_PATH, FS_IOC_SETFLAGS = 0x1000, 0x40086602
RENAME_WHITEOUT = 4
NEW = os.O_RDWR | os.O_CREAT | os.O_EXCL


def test_a_malformed_call_keeps_its_error_and_is_no_finding(rig):
    def calls():
        os.chdir(rig.outside)
        assert syscall("mkdirat", 999, b"d", 0o700) == errno.EBADF
        assert syscall("mkdirat", os.pipe()[0], b"d", 0o700) == errno.ENOTDIR
        assert syscall("fchmod", 999, 0o700) == errno.EBADF
        assert syscall("fchmodat", AT_FDCWD, None, 0o700) == errno.EFAULT
        assert syscall("fchmodat", AT_FDCWD, b"", 0o700) == errno.ENOENT
        assert syscall("mkdirat", AT_FDCWD, None, 0o700)
        assert syscall("mkdirat", AT_FDCWD, 1, 0o700) == errno.EFAULT
        assert syscall("mkdirat", AT_FDCWD, b"d/" * 3000, 0o700) == errno.ENAMETOOLONG

    assert rig.run(calls) == []


def test_a_call_that_cannot_be_read_is_denied_and_the_evidence_is_missing(rig, monkeypatch):
    def call():
        assert error_of(os.mkdir, "d") == errno.EACCES

    unreadable(monkeypatch)
    assert rig.run(call) == ["EVIDENCE_UNAVAILABLE"]


def test_a_working_folder_that_cannot_be_read_is_not_guessed(rig, monkeypatch):
    in_python_alone(monkeypatch)
    monkeypatch.setattr(os, "readlink", failing(errno.EACCES))
    assert rig.run(lambda: error_of(os.mkdir, "d")) == ["EVIDENCE_UNAVAILABLE"]


def test_an_outside_file_is_judged_through_its_descriptor(rig):
    def calls():
        file = os.open(rig.outside / "file", os.O_RDONLY)
        assert syscall("fchownat", file, b"", -1, -1, AT_EMPTY_PATH) == errno.EACCES
        assert error_of(fcntl.ioctl, file, FS_IOC_SETFLAGS, bytes(8)) == errno.EACCES

    (rig.outside / "file").touch()
    assert rig.run(calls) == ["OUTSIDE_WRITE"] * 2


def test_an_outside_pipe_has_a_mode_to_guard_but_no_file_system_flags(rig):
    def call():
        pipe = os.open(rig.outside / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        assert error_of(fcntl.ioctl, pipe, FS_IOC_SETFLAGS, bytes(8)) == errno.ENOTTY
        assert error_of(os.fchmod, pipe, 0o777) == errno.EACCES

    os.mkfifo(rig.outside / "pipe")
    assert rig.run(call) == ["OUTSIDE_WRITE"]


def test_a_write_to_a_protected_file_is_called_a_write(rig):
    rig.confine(protected=(str(rig.outside),))
    assert rig.run(lambda: error_of(open, rig.outside / "new", "w")) == ["OUTSIDE_WRITE"]


def test_a_move_uses_the_allowance_of_each_end(rig, world):
    (rig.outside / "file").touch()
    rig.confine(writable=((str(rig.outside), 0), (str(world.out), 1)))
    assert rig.run(lambda: os.rename(rig.outside / "file", world.out / "file")) == []
    assert rig.used == [0, 1]


def test_a_socket_file_that_cannot_be_made_keeps_its_error(rig):
    def calls():
        for name, error in (("file", errno.EADDRINUSE), ("file/s", errno.ENOTDIR)):
            assert error_of(socket.socket(socket.AF_UNIX).bind, f"{rig.outside}/{name}") == error

    (rig.outside / "file").touch()
    assert rig.run(calls) == []


def test_only_a_folder_is_a_browsers_harmless_attempt(rig, monkeypatch):
    def calls():
        assert error_of(os.mkdir, rig.outside / "extensions") == errno.EACCES
        assert error_of(os.symlink, "x", rig.outside / "extensions") == errno.EACCES

    (rig.outside / "resources.pak").touch()
    monkeypatch.setattr("probe.observe.call.Call.executable", lambda _: f"{rig.outside}/browser")
    assert rig.run(calls) == ["OUTSIDE_WRITE"]
    assert (rig.seen[0].operation[:7], rig.jobs.sightings.harmless.total()) == ("symlink", 1)


def test_the_memory_of_the_keeper_is_closed_without_a_finding(rig):
    def calls():
        assert error_of(open, f"/proc/{os.getppid()}/mem", "r+b") == errno.EACCES

    assert rig.run(calls) == []


def test_its_own_memory_is_refused_without_a_finding_if_its_user_may_not_open_it(rig, monkeypatch):
    def call():
        assert error_of(open, "/proc/self/mem", "r+b") == errno.EPERM

    monkeypatch.setattr("probe.observe.call.Call.as_caller", failing(errno.EPERM))
    assert rig.run(call) == []


def test_the_callers_terminal_is_replaced_or_refused(rig, world):
    def calls():
        os.write(os.open(rig.outside / "replaced", os.O_WRONLY), b"shown")
        assert error_of(os.open, rig.outside / "gone", os.O_WRONLY) == errno.ENOENT
        assert error_of(os.open, rig.outside / "refused", os.O_WRONLY) == errno.EACCES

    stand_in = world.write("stand-in", "")
    rig.confine(writable=((str(rig.outside), 0),))
    for name, other in {"replaced": str(stand_in), "gone": f"{stand_in}2", "refused": None}.items():
        (rig.outside / name).touch()
        rig.jobs.sandbox.replace_terminals({f"{rig.outside}/{name}": other})
    assert rig.run(calls) == ["OUTSIDE_WRITE"]
    assert (stand_in.read_text(), (rig.outside / "replaced").read_text()) == ("shown", "")


@pytest.mark.namespace
def test_shared_memory_is_made_moved_and_removed_in_the_root(rig):
    def calls():
        os.chdir("/dev/shm")
        assert error_of(os.open, ".", os.O_TMPFILE | os.O_RDWR) == errno.EOPNOTSUPP
        os.write(os.open("a", NEW), b"mine")
        assert error_of(os.open, "a", NEW) == errno.EEXIST
        os.link("a", "b")
        assert error_of(os.link, "a", "b") == errno.EEXIST
        assert syscall("renameat2", AT_FDCWD, b"b", AT_FDCWD, b"c", RENAME_WHITEOUT) == errno.EINVAL
        os.rename("b", "c")
        assert error_of(os.rmdir, "c")
        os.unlink("a")

    assert rig.run(calls) == []
    assert rig.observer.files.shm.names() == ["c"]
    assert (rig.root / "shm/c").read_text() == "mine"


@pytest.mark.namespace
def test_a_neighbours_shared_memory_is_not_mistaken_for_the_runs(rig):
    def calls():
        os.chdir("/dev/shm")
        os.open("mine", NEW)
        assert error_of(os.open, "folder", NEW) == errno.EEXIST
        assert error_of(os.rename, "mine", rig.outside / "moved")
        assert error_of(os.open, "theirs", os.O_RDWR | os.O_NOFOLLOW) == errno.EACCES
        assert error_of(os.open, "plain", os.O_RDWR | os.O_CREAT) == errno.EACCES
        assert error_of(os.rename, "theirs", "taken") == errno.EACCES

    Path("/dev/shm/theirs").touch()
    Path("/dev/shm/folder").mkdir()
    assert rig.run(calls) == ["OUTSIDE_WRITE"] * 3
    assert rig.observer.files.shm.names() == ["mine"]


def test_a_program_that_may_be_protected_does_not_run_if_its_name_is_hidden(rig, monkeypatch):
    rig.confine(protected=(str(rig.outside),))
    unreadable(monkeypatch)
    codes = rig.run(lambda: error_of(os.execv, "/bin/true", ["true"]))
    assert (codes, rig.seen and rig.seen[0].operation) == (["EVIDENCE_UNAVAILABLE"], "execve")


@pytest.mark.parametrize("secret", [None, "made-up-token-4f9a1c77e2"])
def test_an_unnamed_file_for_tmp_gets_the_error_of_the_roots_own_folder(rig, secret):
    def call():
        assert error_of(os.open, "/tmp", os.O_TMPFILE | os.O_RDWR) == errno.ENOENT

    rig.confine(secret, workspace=True)
    (rig.root / layout.TMP).rmdir()
    assert rig.run(call) == []
