"""Settles the two UDP calls that cannot be judged when they are made, by replacing the socket.

- A `connect` to a local port that nobody holds. What is then written passes no trap, and a
  firewall rule or a later program could take it. The replacement leads to a port that refuses it.
- A wildcard `bind` to a fixed port. A server does that, but so does a resolver that picks a random
  port for each look-up. The replacement hears loopback alone, and it is a finding unless the
  program goes on to use it as a client.
"""

import errno
import socket
import time
from collections.abc import Callable
from typing import NamedTuple

from probe.observe.call import Call
from probe.observe.sockaddr import Socket
from probe.rules.addresses import Address, parse_ip
from probe.rules.verdict import Verdict

#: Seconds in which a client goes from its `bind` to its `connect`, on a very busy machine.
CLIENT_PATIENCE = 0.5
#: How many diverted sockets are kept, in case the run opens their port later.
MAX_DIVERTED = 64


class _Undecided(NamedTuple):
    job: int
    deadline: float
    report: Callable[[], None]


class Datagrams:
    def __init__(self, own: set[int]) -> None:
        """`own` holds the inodes of the run's sockets, and gets each replacement's."""
        self._own = own
        self._dead_ends: dict[int, socket.socket] = {}
        self._diverted: dict[int, tuple[socket.socket, Address]] = {}
        self.undecided: dict[int, _Undecided] = {}
        self.on_loopback: set[int] = set()

    def divert(self, call: Call, handle: Socket, address: Address) -> Verdict:
        """Answer a `connect` to a port that nobody holds."""
        ours = socket.socket(handle.family, socket.SOCK_DGRAM)
        try:
            host, port = self._dead_end(parse_ip(address.host).version)
            ours.connect((_spelled_for(handle.family, host), port))
        except OSError as error:
            ours.close()
            other_family = isinstance(error, socket.gaierror)  # Its number is no errno.
            return Verdict(errno.EAFNOSUPPORT if other_family else error.errno)
        self._diverted[self._replace(call, ours)] = (ours, address)
        if len(self._diverted) > MAX_DIVERTED:
            self._diverted.pop(next(iter(self._diverted)))[0].close()
        return Verdict(0)

    def undivert(self, port: int, is_free: Callable[[Address], bool]) -> None:
        """The run is opening this port, so the clients that came too early may reach it."""
        for inode, (ours, address) in list(self._diverted.items()):
            if address.port == port and is_free(address):
                with self._diverted.pop(inode)[0]:
                    ours.connect_ex((_spelled_for(ours.family, address.host), port))

    def bind_on_loopback(
        self, call: Call, handle: Socket, address: Address, finding: Verdict
    ) -> Verdict:
        """Answer a wildcard `bind`, and report `finding` later if the socket is no client's."""
        inode, error = handle.inode, 0
        self.undecided.pop(inode, None)
        with socket.socket(handle.family, socket.SOCK_DGRAM) as ours:
            try:
                ours.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                ours.bind((address.host, address.port))
            except OSError as failure:
                if failure.errno != errno.EADDRINUSE:
                    return finding
                error = errno.EADDRINUSE
            else:
                inode = self._replace(call, ours)
                self.on_loopback.add(inode)
        deadline = time.monotonic() + CLIENT_PATIENCE
        self.undecided[inode] = _Undecided(call.job.number, deadline, call.noting(finding))
        return Verdict(error)

    def used_as_client(self, call: Call, handle: Socket, goes_remote: bool) -> None:
        """Drop a socket's pending finding or diversion, now that it is pointed at a peer."""
        self.undecided.pop(handle.inode, None)
        if diverted := self._diverted.pop(handle.inode, None):
            diverted[0].close()
        if goes_remote and (diverted or handle.inode in self.on_loopback):
            with socket.socket(handle.family, socket.SOCK_DGRAM) as fresh:
                self._replace(call, fresh)

    @property
    def deadline(self) -> float | None:
        """When `decide` next has something to do."""
        return next((undecided.deadline for undecided in self.undecided.values()), None)

    def decide(self, ended_job: int | None = None) -> None:
        """Report each wildcard `bind` whose time is up, or whose job has ended."""
        for inode, (job, deadline, report) in list(self.undecided.items()):
            if job == ended_job or deadline <= time.monotonic():
                del self.undecided[inode]
                report()

    def _replace(self, call: Call, ours: socket.socket) -> int:
        inode = call.replace_descriptor(0, ours.fileno())
        self._own.add(inode)
        return inode

    def _dead_end(self, version: int) -> tuple[str, int]:
        """A port of ours that refuses every datagram, because it is connected to itself."""
        if version not in self._dead_ends:
            family, host = (
                (socket.AF_INET, "127.0.0.1") if version == 4 else (socket.AF_INET6, "::1")
            )
            end = socket.socket(family, socket.SOCK_DGRAM)
            end.bind((host, 0))
            end.connect(end.getsockname())
            self._dead_ends[version] = end
        host, port = self._dead_ends[version].getsockname()[:2]
        return host, port


def _spelled_for(family: int, host: str) -> str:
    return f"::ffff:{host}" if family == socket.AF_INET6 and ":" not in host else host
