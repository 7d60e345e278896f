"""Lists sockets and the addresses they are bound to, after sock_diag(7) and proc_pid_net(5)."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from probe.kernel.procfs import shares_namespace

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, REQUEST_DUMP = 4, 20, 0x301
NLMSG_ERROR, NLMSG_DONE = 2, 3
TCP_LISTEN, TCP_BOUND_INACTIVE = 10, 13


class Bound(NamedTuple):
    host: str
    port: int
    inode: int


def tcp_listeners(pid: int | None = None) -> list[Bound]:
    """The listeners in the network namespace of `pid`, or in our own."""
    if pid is None or shares_namespace(pid, "net"):
        # /proc/net/tcp walks the whole connection table, which takes milliseconds.
        with suppress(OSError):
            return _in_states(1 << TCP_LISTEN)
    return [bound for bound, state in _table(pid, "tcp") if state == TCP_LISTEN]


def tcp_bound(pid: int) -> list[Bound] | None:
    """The sockets that are bound or listening; None where the kernel does not tell (before 6.8)."""
    with suppress(OSError), socket.socket() as witness:
        witness.bind(("127.0.0.1", 0))
        found = _in_states(1 << TCP_LISTEN | 1 << TCP_BOUND_INACTIVE)
        told = os.fstat(witness.fileno()).st_ino in (bound.inode for bound in found)
        return found if told and shares_namespace(pid, "net") else None
    return None


def udp_sockets(pid: int) -> list[Bound]:
    return [bound for bound, _ in _table(pid, "udp")]


def held_by(pid: int) -> set[int]:
    """The inodes of the sockets that a process has open."""
    inodes = set()
    for name in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            if (link := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                inodes.add(int(link[8:-1]))
    return inodes


def _in_states(states: int) -> list[Bound]:
    return [*_diagnose(socket.AF_INET, states), *_diagnose(socket.AF_INET6, states)]


def _diagnose(family: int, states: int) -> Iterator[Bound]:
    request = struct.pack("BBxxI48x", family, socket.IPPROTO_TCP, states)
    header = struct.pack("IHHII", 16 + len(request), SOCK_DIAG_BY_FAMILY, REQUEST_DUMP, 1, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as netlink:
        netlink.send(header + request)
        while True:
            data, start = netlink.recv(1 << 16), 0
            while start < len(data):
                length, kind, status = struct.unpack_from("IH10xi", data, start)
                if kind == NLMSG_ERROR or (kind == NLMSG_DONE and status < 0):
                    raise OSError(-status, "no socket diagnostics")
                if kind == NLMSG_DONE:
                    return
                port, address = struct.unpack_from("!H2x16s", data, start + 20)
                host = socket.inet_ntop(family, address[: 4 if family == socket.AF_INET else 16])
                yield Bound(host, port, struct.unpack_from("I", data, start + 84)[0])
                start += (length + 3) & ~3


def _table(pid: int | None, protocol: str) -> Iterator[tuple[Bound, int]]:
    for family, name in ((socket.AF_INET, protocol), (socket.AF_INET6, f"{protocol}6")):
        path = f"/proc/{pid or 'self'}/net/{name}"
        if family == socket.AF_INET6 and not os.path.exists(path):
            continue
        with open(path) as table:
            for row in map(str.split, table.readlines()[1:]):
                digits, port = row[1].split(":")
                words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
                host = socket.inet_ntop(family, b"".join(struct.pack("I", word) for word in words))
                yield Bound(host, int(port, 16), int(row[9])), int(row[3], 16)
