"""Reads a trapped socket call: its socket, and the addresses that it names."""

import errno
import os
import socket
import struct
from typing import NamedTuple

from probe.kernel import memory
from probe.observe.call import Call
from probe.observe.paths import Target
from probe.rules.addresses import Address

SOCKADDR_MAX, MMSGHDR_SIZE, MSG_LEN_OFFSET, UIO_MAXIOV = 128, 64, 56, 1024


class Socket(NamedTuple):
    inode: int
    protocol: str

    @property
    def udp(self) -> bool:
        return self.protocol.startswith("UDP")

    @property
    def datagram(self) -> bool:
        return self.udp or self.protocol.startswith("PING")

    @property
    def family(self) -> int:
        return socket.AF_INET6 if self.protocol.endswith("v6") else socket.AF_INET


def socket_of(call: Call) -> Socket:
    link = call.anchor(0)
    try:
        name = os.readlink(link)
        if not name.startswith("socket:["):
            raise OSError(errno.ENOTSOCK, "not a socket")
        protocol = os.getxattr(link, "system.sockprotoname")
    except FileNotFoundError:
        raise OSError(errno.EBADF, "no such descriptor") from None
    return Socket(int(name[8:-1]), protocol.rstrip(b"\0").decode())


def raw_addresses(call: Call) -> list[bytes]:
    """The address of each message of the call; empty for one that goes to the socket's peer."""
    if call.syscall.name in ("sendmsg", "sendmmsg"):
        spans = [struct.unpack("Qi", call.read(header, 12)) for header in _headers(call)]
    else:
        first = 4 if call.syscall.name == "sendto" else 1
        spans = [(call.arguments[first], call.integer(first + 1))]
    return [call.read(at, min(n, SOCKADDR_MAX)) if at and n >= 2 else b"" for at, n in spans]


def parse(call: Call, raw: bytes) -> tuple[Address | None, Target | None]:
    """The address, or None if it reaches no one; for a Unix path, also what is there."""
    family = int.from_bytes(raw[:2], "little")
    if raw and family == socket.AF_UNSPEC and call.syscall.family != "connect":
        family = socket.AF_INET  # IPv4 sockets accept this spelling, except in connect.
    if family in (socket.AF_UNSPEC, socket.AF_NETLINK) or raw == b"\1\0":
        return None, None
    if family == socket.AF_UNIX and raw[2] == 0:
        return Address("unix", os.fsdecode(raw[2:].replace(b"\0", b"@"))), None
    if family == socket.AF_UNIX:
        path = os.fsdecode(raw[2:].partition(b"\0")[0])
        target = call.locate(None, path, call.syscall.family != "bind")
        return Address("unix", target.path), target
    if family not in (socket.AF_INET, socket.AF_INET6):
        return Address("other", str(family)), None
    if len(raw) < (16 if family == socket.AF_INET else 24):
        raise OSError(errno.EINVAL, "short address")
    host = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
    return Address("ip", host, int.from_bytes(raw[2:4], "big")), None


def as_if_sent(call: Call, count: int) -> int:
    """What a send would return for its first `count` messages, none of which is really sent."""
    if call.syscall.name == "sendto":
        return call.arguments[2]
    if call.syscall.name == "sendmsg":
        return _length(call, call.arguments[1])
    for header in _headers(call)[:count]:
        memory.write(call.thread, header + MSG_LEN_OFFSET, struct.pack("I", _length(call, header)))
    return count


def payloads(call: Call) -> list[bytes]:
    """The first page of each message of a send."""
    if call.syscall.name == "sendto":
        return [call.read(call.arguments[1], min(call.arguments[2], memory.PAGE))]
    found = []
    for header in _headers(call):
        data, (vector, count) = b"", struct.unpack("QQ", call.read(header + 16, 16))
        for at in range(min(count, UIO_MAXIOV)):
            start, size = struct.unpack("QQ", call.read(vector + 16 * at, 16))
            data += call.read(start, min(size, memory.PAGE - len(data)))
        found.append(data)
    return found


def source_buffer(call: Call) -> tuple[int, int]:
    """Where a receiving call wants the sender's address, and where it keeps that one's length."""
    if call.syscall.name == "recvfrom":
        return call.arguments[4], call.arguments[5]
    header = call.arguments[1]
    return int.from_bytes(call.read(header, 8), "little"), header + 8


def _headers(call: Call) -> list[int]:
    count = 1 if call.syscall.name == "sendmsg" else min(call.arguments[2] & 0xFFFFFFFF, UIO_MAXIOV)
    return [call.arguments[1] + MMSGHDR_SIZE * at for at in range(count)]


def _length(call: Call, header: int) -> int:
    vector, count = struct.unpack("QQ", call.read(header + 16, 16))
    sizes = (call.read(vector + 16 * at + 8, 8) for at in range(min(count, UIO_MAXIOV)))
    return sum(int.from_bytes(size, "little") for size in sizes) & 0x7FFFFFFF
