"""Establishes the address at which a socket will listen.

The observer sees each `bind` but not its result, and after a failed one `listen` opens every
interface. So it asks the socket itself, or else the kernel's diagnostics. A container on a kernel
before 6.8 allows neither. There it tries each `bind` first, and looks for the listener afterwards.
"""

import errno
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from probe.kernel import pidfd, procfs, sockets, spans
from probe.observe.call import Call
from probe.observe.sockaddr import Socket
from probe.rules.addresses import Address
from probe.rules.verdict import Verdict
from receipts.codes import Code

#: Without a bind, `listen` picks a port on every interface.
UNBOUND = Address("ip", "0.0.0.0")
#: Seconds between looks for a new listener, and how long they go on if its bind was sure to work,
#: and if not.
INTERVAL, BRIEFLY, PATIENTLY = 0.005, 0.05, 2.0
UNSEEN = Verdict(
    code=Code.EVIDENCE_UNAVAILABLE,
    detail="the address of a listener could not be established; use Linux 6.8 or newer, or give "
    "the container --cap-add SYS_PTRACE",
)
_SHARING = (socket.SO_REUSEADDR, socket.SO_REUSEPORT)


class _Awaited(NamedTuple):
    job: int
    #: A process in its network namespace; None for ours.
    pid: int | None
    deadline: float
    #: Takes the listener's address, or None if it was never seen.
    settle: Callable[[Address | None], None]


def real_address(call: Call, handle: Socket) -> Address | None:
    """Where the call's socket is bound now; None if this machine does not tell."""
    with suppress(OSError), socket.socket(fileno=pidfd.borrow(call.thread, call.integer(0))) as own:
        if os.fstat(own.fileno()).st_ino == handle.inode and own.family == handle.family:
            return Address("ip", *own.getsockname()[:2])
    if handle.protocol.startswith("TCP") and (bound := sockets.tcp_bound(call.thread)):
        return next((Address("ip", *b[:2]) for b in bound if b.inode == handle.inode), UNBOUND)
    return None


class Bindings:
    """For the sockets that have no `real_address`."""

    def __init__(self) -> None:
        self._sure: set[int] = set()
        self.awaited: dict[int, _Awaited] = {}
        self._next_look = 0.0

    def foresee(self, call: Call, handle: Socket, address: Address) -> int | None:
        """Try a bind on a socket of ours. Returns its errno if the caller's would fail too."""
        mapped = address.host.startswith("::ffff:")  # That depends on an option of the socket.
        fits = (":" in address.host) == (handle.family == socket.AF_INET6) and not mapped
        if not (fits and "TCP" in handle.protocol and procfs.shares_namespace(call.thread, "net")):
            return None
        with call.as_caller():
            if not _bind_error(handle, address, ()):
                self._sure.add(handle.inode)
                return None
            return _bind_error(handle, address, _SHARING)

    def expect(self, call: Call, handle: Socket, judge: Callable[[Address], Verdict]) -> None:
        """A `listen` is about to run. `judge` gets the address at which it then shows."""
        sure = handle.inode in self._sure or judge(UNBOUND).code is None
        job, program, span = call.job, call.program(), spans.of(call.thread)

        def settle(address: Address | None) -> None:
            if address or not sure:
                verdict = judge(address) if address else UNSEEN
                job.record(verdict._replace(span=span), "listen", program)

        pid = None if procfs.shares_namespace(call.thread, "net") else call.thread
        self._next_look = time.monotonic()
        deadline = self._next_look + (BRIEFLY if sure else PATIENTLY)
        self.awaited[handle.inode] = _Awaited(job.number, pid, deadline, settle)

    @property
    def deadline(self) -> float | None:
        """When `decide` next has something to do."""
        return self._next_look if self.awaited else None

    def decide(self, ended_job: int | None = None) -> None:
        """Settle each listener that shows, whose time is up, or whose job has ended."""
        if (now := time.monotonic()) < self._next_look and ended_job is None:
            return
        shown: dict[int, Address] = {}
        for pid in {awaited.pid for awaited in self.awaited.values()}:
            with suppress(OSError):
                shown |= {b.inode: Address("ip", *b[:2]) for b in sockets.tcp_listeners(pid)}
        for inode, (job, _, deadline, settle) in list(self.awaited.items()):
            if inode in shown or job == ended_job or deadline <= now:
                del self.awaited[inode]
                settle(shown.get(inode))
        self._next_look = time.monotonic() + INTERVAL


def _bind_error(handle: Socket, address: Address, options: tuple[int, ...]) -> int | None:
    with socket.socket(handle.family) as trial:
        for option in options:
            trial.setsockopt(socket.SOL_SOCKET, option, 1)
        try:
            trial.bind((address.host, address.port))
        except OSError as error:
            return error.errno or errno.EINVAL
    return None
