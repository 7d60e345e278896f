"""IPC objects that the observer makes for a child behave as the kernel's own would."""

import ctypes
import errno
import os
import struct

import pytest

from tests.probe.observe.rig import failing, libc, syscall

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

IPC_CREAT = 0o1000
LEFT = ["IPC_LEFT_BEHIND"]
CREATE = os.O_CREAT | os.O_RDWR


@pytest.fixture
def name(world):
    """Of a queue, as the kernel takes it. The C library wants a slash before it."""
    yield world.path.name.encode()
    libc.mq_unlink(f"/{world.path.name}".encode())


def test_a_missing_or_impossible_object_gives_its_error(rig, name):
    def calls():
        assert syscall("shmget", os.getpid(), 4096, 0o600) == errno.ENOENT
        assert syscall("shmget", os.getpid(), 0, IPC_CREAT | 0o600) == errno.EINVAL
        assert syscall("mq_open", name, os.O_RDONLY, 0, None) == errno.ENOENT
        assert syscall("mq_open", name, CREATE, 0o600, bytes(64)) == errno.EINVAL

    assert rig.run(calls) == []


def test_what_the_observer_fails_to_make_is_not_left_to_the_child(rig, name, monkeypatch):
    def calls():
        assert syscall("shmget", 0, 4096, 0o600) == errno.ENOMEM
        assert syscall("mq_open", name, CREATE, 0o600, None) == errno.EMFILE

    monkeypatch.setattr("probe.kernel.ipc.get", failing(errno.ENOMEM))
    monkeypatch.setattr("probe.kernel.ipc.open_queue", failing(errno.EMFILE))
    assert rig.run(calls) == []


def test_a_queue_gets_its_attributes_and_can_be_opened_again(rig, name):
    def calls():
        queue = libc.mq_open(b"/" + name, CREATE, 0o600, struct.pack("8l", 0, 2, 16, *[0] * 5))
        assert libc.mq_getattr(queue, told := ctypes.create_string_buffer(64)) == 0
        assert struct.unpack_from("3l", told) == (0, 2, 16)
        assert syscall("mq_open", name, CREATE, 0o600, None) == 0
        assert syscall("mq_open", name, os.O_RDWR, 0, 1) == 0  # Only O_CREAT reads attributes.
        assert syscall("mq_open", name, CREATE | os.O_EXCL, 0o600, None) == errno.EEXIST

    assert rig.run(calls) == LEFT
    assert libc.mq_unlink(b"/" + name) == -1


@pytest.mark.parametrize("flags", [os.O_RDWR, CREATE])
def test_a_strangers_queue_is_neither_written_nor_removed(rig, name, flags):
    def call():
        assert syscall("mq_open", name, flags, 0o600, None) == errno.EACCES

    os.close(libc.mq_open(b"/" + name, CREATE, 0o600, None))
    assert rig.run(call) == []
    assert libc.mq_unlink(b"/" + name) == 0


def test_a_queue_that_only_has_the_name_of_the_runs_is_not_removed(name):
    from probe.kernel import ipc

    os.close(libc.mq_open(b"/" + name, CREATE, 0o600, None))
    assert not ipc.remove("POSIX message queue", f"0 {name.decode()}")
    assert libc.mq_unlink(b"/" + name) == 0


def test_an_object_in_the_childs_own_namespace_is_left_to_it(rig, monkeypatch):
    monkeypatch.setattr("probe.kernel.procfs.shares_namespace", lambda *_: False)
    key = os.getpid()
    codes = rig.run(lambda: syscall("shmget", key, 4096, IPC_CREAT | 0o600))
    assert (codes, libc.shmctl(libc.shmget(key, 0, 0), 0, None)) == ([], 0)
