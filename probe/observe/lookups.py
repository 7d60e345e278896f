"""Carries the children's DNS queries to the runner, and its answers back.

The call that would reach a resolver never runs. A `connect` gets a socket that leads here in place
of its own, and a datagram with an address is read from the caller's memory. This module parses no
DNS: it notes who asked, and passes the bytes on.
"""

import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from probe.kernel import memory, sockets
from probe.observe import replacements, sockaddr
from probe.observe.call import Call
from probe.observe.sockaddr import Socket
from probe.rules.addresses import Address, parse_ip
from probe.rules.traffic import AnswerChannel, Caller, Link, Query, Resolver, Ticket, unpack_answer
from probe.rules.verdict import PROCEED, Verdict

#: How many UDP sockets are remembered, and how many TCP connections may be open.
MAX_SOCKETS, MAX_STREAMS = 4096, 64
#: Datagrams that are read in one go, so that a flood cannot keep the warden from its other work.
BATCH = 64
#: Seconds in which a resolver goes from its `connect` to its query, on a very busy machine.
QUERY_PATIENCE = 2.0
_ROOM = 1 << 17


class _Asker(NamedTuple):
    caller: Caller
    resolver: Resolver


class _Silent(NamedTuple):
    """A socket that has asked nothing yet."""

    job: int
    deadline: float
    #: Reports its `connect`.
    report: Callable[[], None]


class Lookups:
    def __init__(self, link: Link, names: dict[str, str]) -> None:
        """`names` gets each address that an answer gives out, with its name."""
        self._link, self._names = link, names
        self._askers: dict[Ticket, _Asker] = {}
        self._streams: dict[int, tuple[socket.socket, Callable[[int], None]]] = {}
        self._stream_count = 0
        self._silent: dict[Ticket, _Silent] = {}
        #: By a socket's inode, the address from which it expects answers, as its program wrote it.
        self.sources: dict[int, bytes] = {}
        self._responder = replacements.loopback_datagrams()
        self._answers, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            link.tell(AnswerChannel(), [theirs.fileno()])
        link.watch(self._responder.fileno(), lambda _: self._read_datagrams(BATCH))
        link.watch(self._answers.fileno(), lambda _: self._deliver_answers())

    def connect_datagram(
        self, call: Call, handle: Socket, address: Address, raw: bytes, verdict: Verdict
    ) -> Ticket:
        with replacements.connected(handle.family, self._responder) as ours:
            ticket = ("127.0.0.1", ours.getsockname()[1])
            _remember(self.sources, call.replace_descriptor(0, ours.fileno()), raw)
        self._askers[ticket] = _asker(call, address, verdict)
        return ticket

    def connect_stream(
        self, call: Call, handle: Socket, address: Address, verdict: Verdict
    ) -> Ticket | None:
        """None if too many are open."""
        if len(self._streams) >= MAX_STREAMS:
            return None
        end = replacements.swap_stream(call, handle)
        end.setblocking(False)
        self._stream_count += 1
        ticket = ("", self._stream_count)
        read = partial(self._read_stream, ticket, _asker(call, address, verdict), bytearray())
        self._streams[self._stream_count] = end, read
        self._link.watch(end.fileno(), read)
        return ticket

    def expect_query(self, call: Call, ticket: Ticket, verdict: Verdict) -> None:
        """Record `verdict` after all, if the socket turns out not to be used for a look-up."""
        deadline = time.monotonic() + QUERY_PATIENCE
        _remember(self._silent, ticket, _Silent(call.job.number, deadline, call.noting(verdict)))

    def send(
        self, call: Call, handle: Socket, address: Address, raw: bytes, verdict: Verdict
    ) -> Verdict:
        """Take the queries of a call that names the resolver in each of its messages."""
        queries = sockaddr.payloads(call)
        inode, ticket = _listening_place(call, handle, address)
        _remember(self.sources, inode, raw)
        asker = _asker(call, address, verdict)
        for data in queries:
            self._ask(asker, ticket, data)
        return Verdict(0, value=sockaddr.as_if_sent(call, len(queries)))

    def receive(self, call: Call, handle: Socket) -> Verdict:
        """Make an answer seem to come from the resolver, since c-ares and musl check that.

        We write the address, and say that there is no room for one. The kernel then leaves it
        alone, and puts the true length back.
        """
        if raw := self.sources.get(handle.inode):
            place, length_place = sockaddr.source_buffer(call)
            (room,) = struct.unpack("i", call.read(length_place, 4))
            call.job.listener.confirm(call.cookie)
            memory.write(call.thread, place, raw[: max(room, 0)])
            memory.write(call.thread, length_place, bytes(4))
        return PROCEED

    def flush(self, has_ended: Callable[[int], bool]) -> None:
        """Pass on the waiting queries. Then report the silent sockets whose time or job is over."""
        self._read_datagrams(MAX_SOCKETS)
        for _, read in list(self._streams.values()):
            read(0)
        for ticket, (job, deadline, report) in list(self._silent.items()):
            if has_ended(job) or deadline < time.monotonic():
                del self._silent[ticket]
                report()

    def _ask(self, asker: _Asker, ticket: Ticket, data: bytes) -> None:
        self._silent.pop(ticket, None)
        self._link.tell(Query(*asker, ticket, data), ())

    def _read_datagrams(self, most: int) -> None:
        for _ in range(most):
            try:
                data, ticket = self._responder.recvfrom(memory.PAGE)
            except BlockingIOError:
                return
            if asker := self._askers.get(ticket):
                self._ask(asker, ticket, data)

    def _read_stream(self, ticket: Ticket, asker: _Asker, held: bytearray, _: int) -> None:
        """Each message comes after its length, in two bytes (RFC 1035, section 4.2.2)."""
        end = self._streams[ticket[1]][0]
        try:
            data = end.recv(memory.PAGE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        held += data
        while len(held) >= (size := 2 + int.from_bytes(held[:2], "big")):
            self._ask(asker, ticket, bytes(held[2:size]))
            del held[:size]
        if not data:
            if held:
                self._ask(asker, ticket, bytes(held))
            self._link.unwatch(end.fileno())
            self._streams.pop(ticket[1])[0].close()

    def _deliver_answers(self) -> None:
        for _ in range(MAX_SOCKETS):
            try:
                packed = self._answers.recv(_ROOM, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            if not packed:  # The runner is gone.
                self._link.unwatch(self._answers.fileno())
                return
            ticket, data, names = unpack_answer(packed)
            self._names.update(names)
            with suppress(OSError, KeyError):  # The asker has gone, or does not read.
                self._deliver(ticket, data)

    def _deliver(self, ticket: Ticket, data: bytes) -> None:
        if not ticket[0]:
            self._streams[ticket[1]][0].send(len(data).to_bytes(2, "big") + data)
        elif ":" in ticket[0]:
            with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sender:
                sender.sendto(data, ticket)
        else:
            self._responder.sendto(data, ticket)


def _asker(call: Call, address: Address, verdict: Verdict) -> _Asker:
    resolver = Resolver(address.host, verdict.place, verdict.allowance, verdict.error is None)
    return _Asker(call.caller(), resolver)


def _listening_place(call: Call, handle: Socket, resolver: Address) -> tuple[int, Ticket]:
    """The socket's inode and address. One with no port yet is replaced by one that has a port."""
    for bound in sockets.udp_sockets(call.thread):
        if bound.inode == handle.inode:
            inode, host, port = bound.inode, parse_ip(bound.host), bound.port
            break
    else:
        with socket.socket(handle.family, socket.SOCK_DGRAM) as ours:
            ours.bind(("", 0))
            inode = call.replace_descriptor(0, ours.fileno())
            host, port = parse_ip("0.0.0.0"), ours.getsockname()[1]
    if not host.is_unspecified:
        return inode, (str(host), port)
    return inode, ("127.0.0.1" if parse_ip(resolver.host).version == 4 else "::1", port)


def _remember(table: dict[Any, Any], key: object, value: object) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > MAX_SOCKETS:
        del table[next(iter(table))]
