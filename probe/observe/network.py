"""From a trapped socket call to its verdict, and the memory of which sockets are this run's."""

import errno
import os
import socket
import struct
from typing import NamedTuple

from probe.containment import within
from probe.kernel import sockets
from probe.observe import addresses
from probe.observe.addresses import Address, Holder, Permit
from probe.observe.call import Call
from probe.observe.files import Files
from probe.observe.paths import Target
from probe.observe.resolve import resolve
from probe.observe.verdict import PROCEED, Verdict

SOCKADDR_MAX, MMSGHDR_SIZE, UIO_MAXIOV = 128, 64, 1024
#: Without a bind, `listen` picks a port on every interface.
_UNBOUND = Address("ip", "0.0.0.0")


class Socket(NamedTuple):
    inode: int
    protocol: str

    @property
    def datagram(self) -> bool:
        return self.protocol.startswith(("UDP", "PING"))


class Network:
    def __init__(self, root: str, files: Files) -> None:
        self.gate_open = False
        self.permits: tuple[Permit, ...] = ()
        #: Inodes of the sockets that may receive this run's traffic.
        self.own: set[int] = set()
        self.listening: set[int] = set()
        self._root = root
        self._files = files
        self._bound: dict[int, Address] = {}
        self._own_names: set[str] = set()

    def judge(self, call: Call, owner: str, wire: str | None) -> Verdict:
        family = call.syscall.family
        if family == "listen":
            return self._listen(call, owner)
        for raw in _raw_addresses(call):
            address, target = _parse(call, raw, follow=family != "bind")
            if address is None or (family == "connect" and address.host == wire):
                continue
            if family == "bind":
                return self._bind(call, address, target, owner)
            if (verdict := self._reach(call, address, target)) != PROCEED:
                return verdict
        return PROCEED

    def _bind(self, call: Call, address: Address, target: Target | None, owner: str) -> Verdict:
        handle = _socket(call)
        if address.family == "unix":
            verdict = self._files.judge_socket_file(call, target) if target else PROCEED
            if verdict.error is None and verdict.code is None and not self._taken(call, address):
                self._own_names.add(address.host)
            return verdict
        # We do not learn whether a bind succeeded, so a wider one is never forgotten.
        earlier = self._bound.get(handle.inode)
        if earlier is None or addresses.judge_listen(earlier, True, (), owner) == PROCEED:
            self._bound[handle.inode] = address
        if handle.datagram:
            self.own.add(handle.inode)
        if address.family == "other" or (handle.datagram and address.port):
            return addresses.judge_listen(address, self.gate_open, self.permits, owner)
        return PROCEED

    def _listen(self, call: Call, owner: str) -> Verdict:
        handle = _socket(call)
        if handle.protocol.startswith("UNIX"):
            address = Address("unix", "a Unix socket")
        elif handle.protocol.startswith("TCP") and (bound := sockets.tcp_bound(call.thread)):
            # The bind that we saw may have failed.
            own = (Address("ip", b.host, b.port) for b in bound if b.inode == handle.inode)
            address = next(own, _UNBOUND)
        else:
            address = self._bound.get(handle.inode, _UNBOUND)
        verdict = addresses.judge_listen(address, self.gate_open, self.permits, owner)
        if verdict.error is None:
            self.own.add(handle.inode)
            self.listening.add(handle.inode)
        return verdict

    def _reach(self, call: Call, address: Address, target: Target | None) -> Verdict:
        handle = _socket(call)
        holder: Holder = "stranger"
        if target and target.state in ("missing", "unreachable"):
            return Verdict(target.error)
        if address.family == "unix":
            if within(address.host, self._root) or address.host in self._own_names:
                holder = "run"
            elif target is None and not self._taken(call, address):
                holder = "nobody"
        elif addresses.is_local(address):
            table = sockets.udp_sockets if handle.datagram else sockets.tcp_listeners
            rows = [(b.host, b.port, b.inode in self.own) for b in table(call.thread)]
            holder = addresses.holder_of(address, rows)
        if handle.datagram:
            self.own.add(handle.inode)
        # Behind the gate, a datagram for a port that nobody holds is as silent as a connect.
        lost = self.gate_open and holder == "nobody"
        silent = handle.datagram and (call.syscall.family == "connect" or lost)
        return addresses.judge_reach(address, holder, silent, self.gate_open, self.permits)

    @staticmethod
    def _taken(call: Call, address: Address) -> bool:
        """Whether an abstract name is in use."""
        if not address.host.startswith("@"):
            return False
        with open(f"/proc/{call.thread}/net/unix", "rb") as table:
            return b" " + os.fsencode(address.host) + b"\n" in table.read()


def _socket(call: Call) -> Socket:
    link = call.anchor(0)
    try:
        name = os.readlink(link)
        if not name.startswith("socket:["):
            raise OSError(errno.ENOTSOCK, "not a socket")
        protocol = os.getxattr(link, "system.sockprotoname")
    except FileNotFoundError:
        raise OSError(errno.EBADF, "no such descriptor") from None
    return Socket(int(name[8:-1]), protocol.rstrip(b"\0").decode())


def _raw_addresses(call: Call) -> list[bytes]:
    name, arguments = call.syscall.name, call.arguments
    if name in ("sendmsg", "sendmmsg"):
        count = 1 if name == "sendmsg" else min(arguments[2] & 0xFFFFFFFF, UIO_MAXIOV)
        headers = (call.read(arguments[1] + MMSGHDR_SIZE * at, 12) for at in range(count))
        spans = [struct.unpack("Qi", header) for header in headers]
    else:
        first = 4 if name == "sendto" else 1
        spans = [(arguments[first], call.integer(first + 1))]
    return [call.read(at, min(size, SOCKADDR_MAX)) for at, size in spans if at and size >= 2]


def _parse(call: Call, raw: bytes, follow: bool) -> tuple[Address | None, Target | None]:
    """The address, or None if it reaches no one; for a Unix path, also what is there."""
    family = int.from_bytes(raw[:2], "little")
    if family == socket.AF_UNSPEC and call.syscall.family != "connect":
        family = socket.AF_INET  # IPv4 sockets accept this spelling, except in connect.
    if family in (socket.AF_UNSPEC, socket.AF_NETLINK) or raw == b"\1\0":
        return None, None
    if family == socket.AF_UNIX and raw[2] == 0:
        return Address("unix", os.fsdecode(raw[2:].replace(b"\0", b"@"))), None
    if family == socket.AF_UNIX:
        path = os.fsdecode(raw[2:].partition(b"\0")[0])
        target = resolve(call.thread, call.folder(None), path, follow)
        return Address("unix", target.path), target
    if family not in (socket.AF_INET, socket.AF_INET6):
        return Address("other", str(family)), None
    if len(raw) < (16 if family == socket.AF_INET else 24):
        raise OSError(errno.EINVAL, "short address")
    host = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
    return Address("ip", host, int.from_bytes(raw[2:4], "big")), None
