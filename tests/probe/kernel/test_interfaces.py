"""A kernel interface that fails says so. It never gives an empty or stale answer instead."""

import ctypes
import errno
import mmap
import os
import signal
import socket
import struct
import sys
from contextlib import suppress
from unittest.mock import MagicMock, Mock, mock_open

import pytest

from probe.kernel import procfs, sockets
from probe.kernel.architecture import NATIVE
from tests.support.namespace import loopback_only

pytestmark = pytest.mark.skipif(
    not NATIVE.numbers, reason="needs Linux on a supported architecture"
)


def test_a_refused_call_raises():
    from probe.kernel import libc

    with pytest.raises(OSError, match="Bad file descriptor"):
        libc.syscall("listen", -1, 0)
    with pytest.raises(OSError, match="not implemented"):
        libc.syscall("a call that this architecture lacks")
    with pytest.raises(OSError, match="Invalid argument"):
        libc.prctl(-1, 0)


def test_memory_is_read_and_written_whole_or_not_at_all():
    from probe.kernel import memory

    with mmap.mmap(-1, 2 * mmap.PAGESIZE) as pages:
        edge = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(edge), mmap.PAGESIZE, 0) == 0
        memory.write(os.getpid(), edge - 4, b"last")
        assert memory.read(os.getpid(), edge - 4, 4) == b"last"
        with pytest.raises(OSError, match="short read"):
            memory.read(os.getpid(), edge - 4, 5)
        with pytest.raises(OSError, match="Bad address"):
            memory.read(os.getpid(), edge, 1)
        with pytest.raises(OSError, match="Bad address"):
            memory.write(os.getpid(), edge, b"x")


def test_a_job_keeps_only_the_everyday_capabilities_and_can_gain_none(world):
    from probe.kernel import privileges

    def held(pid):
        return int(procfs.field(f"/proc/{pid}/status", "CapEff")[0], 16)

    job = world.spawn(["cat"], stdin=-1, preexec_fn=privileges.renounce)
    assert held(job.pid) == held(os.getpid()) & 0b100_1111_1011
    assert procfs.field(f"/proc/{job.pid}/status", "NoNewPrivs") == ["1"]


ATTRIBUTES = """
import ctypes, os
from probe.kernel import privileges
privileges.set_dumpable(False)
print(ctypes.CDLL(None).prctl(3, 0, 0, 0, 0), privileges.adopt_orphans())  # PR_GET_DUMPABLE
if not os.fork():
    os.fork()
    os._exit(0)
os.wait()
os.wait()
"""


def test_a_process_can_hide_its_memory_and_adopt_orphans(world):
    outcome = world.finish(world.spawn([sys.executable, "-c", ATTRIBUTES]))
    assert (outcome.status, outcome.stdout) == (0, "0 True\n"), outcome


PARENTS_END = """
import ctypes, signal
from probe.kernel import privileges
privileges.end_with_parent(signal.SIGTERM)
ctypes.CDLL(None).prctl(2, ctypes.byref(number := ctypes.c_int()), 0, 0, 0)  # PR_GET_PDEATHSIG
print(number.value)
"""


def test_a_process_can_have_the_kernel_end_it_with_its_parent(world):
    outcome = world.finish(world.spawn([sys.executable, "-c", PARENTS_END]))
    assert (outcome.status, outcome.stdout) == (0, f"{signal.SIGTERM:d}\n"), outcome


@pytest.mark.parametrize("refusal", [None, PermissionError])
def test_memory_is_hidden_again_after_entering_a_user_namespace(monkeypatch, refusal):
    from probe.kernel import mounts, privileges

    shown, maps = [], mock_open()
    maps().write.side_effect = refusal
    monkeypatch.setattr(mounts, "call", Mock(side_effect=[PermissionError, 0, 0]))
    monkeypatch.setattr(mounts, "open", maps, raising=False)
    monkeypatch.setattr(privileges, "set_dumpable", shown.append)
    with suppress(PermissionError):
        mounts.enter_namespace()
    assert shown == [True, False]


def test_a_file_of_another_file_system_is_not_taken_to_be_on_an_overlay():
    from probe.kernel import mounts

    with open("/proc/self/status") as file:
        assert not mounts.is_overlay(file.fileno())


def test_only_an_unknown_flag_makes_the_filter_be_installed_without_it(monkeypatch):
    from probe.kernel import seccomp

    monkeypatch.setattr(seccomp, "syscall", Mock(side_effect=[OSError(errno.EINVAL, "old"), 7]))
    assert seccomp.install(bytes(8)) == 7
    monkeypatch.setattr(seccomp, "syscall", Mock(side_effect=[OSError(errno.EBUSY, "taken"), 7]))
    with pytest.raises(OSError, match="taken"):
        seccomp.install(bytes(8))


@pytest.mark.parametrize("kind", [sockets.NLMSG_ERROR, sockets.NLMSG_DONE])
def test_listeners_are_found_on_a_kernel_without_socket_diagnostics(monkeypatch, kind):
    netlink = MagicMock()
    netlink().__enter__().recv.side_effect = [
        struct.pack("IH10xi80x", 100, each, status)
        for each, status in [(kind, -errno.ENOENT), *[(sockets.NLMSG_DONE, 0)] * 2]
    ]
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setattr(socket, "socket", netlink)
        assert server.getsockname() in [bound[:2] for bound in sockets.tcp_listeners()]


@pytest.mark.namespace
def test_a_process_in_another_network_does_not_see_our_listeners(world):
    near, apart = (world.spawn(["cat"], stdin=-1, preexec_fn=how) for how in (None, loopback_only))
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert server.getsockname() in [bound[:2] for bound in sockets.tcp_listeners(near.pid)]
        assert sockets.tcp_listeners(apart.pid) == []
