"""Defines what the observer hands to the runner's gateway, and what it gets back."""

import marshal
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from receipts.model import Place

#: Where the observer delivers an answer: an address and a port, or "" and a TCP stream's number.
Ticket = tuple[str, int]


class Link:
    """What the warden lends the observer: its event loop, and its channel to the runner."""

    def __init__(
        self,
        watch: Callable[[int, Callable[[int], None]], None],
        unwatch: Callable[[int], None],
        tell: Callable[[Any, Sequence[int]], None],
    ) -> None:
        self.watch, self.unwatch, self.tell = watch, unwatch, tell


class Caller(NamedTuple):
    job: int
    program: str
    #: As in `kernel.spans`.
    span: int


class Resolver(NamedTuple):
    """The DNS server that a child meant to ask, and what the plan says of its address."""

    host: str
    place: Place | None
    #: The position of the `attempt` or `connect` allowance that covers it.
    allowance: int | None
    reachable: bool


class AnswerChannel(NamedTuple):
    """Comes before the first `Query`, with the socket to which answers are sent."""

    descriptor: int = -1


class Query(NamedTuple):
    caller: Caller
    resolver: Resolver
    ticket: Ticket
    data: bytes


class Connection(NamedTuple):
    """A child has reached for the address of a name."""

    caller: Caller
    name: str
    port: int
    #: False for a datagram, which was denied and comes with no socket.
    is_stream: bool
    #: The far end of the child's socket.
    descriptor: int = -1


Traffic = AnswerChannel | Query | Connection


def pack_answer(ticket: Ticket, data: bytes, names: dict[str, str]) -> bytes:
    """`names` has each address that the answer gives out, with the name that it stands for."""
    return marshal.dumps((ticket, data, names))


def unpack_answer(packed: bytes) -> tuple[Ticket, bytes, dict[str, str]]:
    ticket, data, names = marshal.loads(packed)
    return ticket, data, names
