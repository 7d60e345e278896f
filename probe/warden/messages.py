"""Defines what runner and warden say to each other. No child ever holds an end of their socket."""

import marshal
import os
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from probe.kernel.offer import Terms
from probe.rules.addresses import Permit
from probe.rules.paths import Area, PathRules
from probe.rules.traffic import Caller, Resolver, Traffic
from probe.rules.verdict import Totals, Traces, Written
from probe.rules.views import Mount
from receipts.model import Place

#: The most that one message can carry: SCM_MAX_FD in unix(7).
MAX_DESCRIPTORS = 253


class Prepare(NamedTuple):
    """Make the root. The reply to this and the next two is what went wrong, if anything."""


class TryViews(NamedTuple):
    """Find out whether these can be mounted."""

    mounts: list[Mount]


class Confine(NamedTuple):
    """Prove the confinement, and then mount the views of a workspace, if it has any."""

    rules: PathRules
    terms: Terms
    mounts: list[Mount]


class Spawn(NamedTuple):
    """Comes with a descriptor for each of `numbers`. The reply is the keeper's pid."""

    job: int
    owner: str
    argv: list[str]
    env: dict[str, str]
    cwd: str
    wire: str | None
    #: The number that each descriptor gets in the job.
    numbers: list[int]
    #: Which of those numbers is its controlling terminal.
    terminal: int | None
    #: For the path of each terminal of the caller, the path of the one that replaces it, if any.
    stand_ins: dict[str, str | None]


class Open(NamedTuple):
    """Open the gate, unless something has been seen. The reply says whether it opened."""

    permits: list[Permit]


class Grant(NamedTuple):
    """From now on, let the processes of these spans, and no others, reach these addresses."""

    spans: list[int]
    permits: list[Permit]


class Track(NamedTuple):
    """Look for this secret from now on, in command lines and in files that do not last."""

    name: str
    value: str


class Admit(NamedTuple):
    """Let children reach one of the runner's listeners."""

    inode: int


class RouteNames(NamedTuple):
    """The plan speaks of host names. `known` has those of /etc/hosts, by their addresses."""

    known: dict[str, str]


class Sync(NamedTuple):
    """Report everything seen so far."""


class Cut(NamedTuple):
    """End a period of the footprint. The reply is its `Traces`."""


class Signal(NamedTuple):
    job: int
    number: int


class Stop(NamedTuple):
    """End every process. The reply says whether processes, then listeners, are shown to be gone.

    What a `judged` job leaves behind is reported; what a `lingering` one leaves gets no grace.
    """

    judged: list[int]
    lingering: list[int]


class Erase(NamedTuple):
    pass


class Answer(NamedTuple):
    value: Any


class Mounted(NamedTuple):
    """The views are mounted. Comes with a descriptor of `/` as the jobs see it."""

    descriptor: int = -1


class Started(NamedTuple):
    job: int
    pid: int


class Exited(NamedTuple):
    """The job's first process ended. `error` is the errno if it never started."""

    job: int
    code: int
    error: int
    stopped: bool


class Emptied(NamedTuple):
    """The job has no process left."""

    job: int


class Left(NamedTuple):
    job: int
    programs: list[str]
    span: int = 0


class Seen(NamedTuple):
    job: int
    code: str
    place: Place | None
    target: str
    operation: str
    program: str
    detail: str
    times: int
    span: int = 0


class Used(NamedTuple):
    allowance: int


class Crashed(NamedTuple):
    """The warden's last words, after a bug: its type and place."""

    bug: str
    #: Its errno, if it has one. A shortage is no bug.
    error: int = 0


Request = (
    Prepare
    | TryViews
    | Confine
    | Spawn
    | Open
    | Grant
    | Track
    | Admit
    | RouteNames
    | Sync
    | Cut
    | Signal
    | Stop
    | Erase
)
_PARTS = (Area, Caller, Mount, PathRules, Permit, Resolver, Terms, Traces, Written)
Event = (
    Answer | Mounted | Started | Exited | Emptied | Left | Seen | Used | Totals | Crashed | Traffic
)
_KINDS = {kind.__name__: kind for kind in (*Request.__args__, *Event.__args__, *_PARTS)}
_LENGTH = struct.Struct("I")


class Messenger:
    """Carries messages. `marshal` keeps file names that are not UTF-8, and runs no code."""

    def __init__(self, end: socket.socket) -> None:
        self.end = end

    def send(self, message: Request | Event, descriptors: Sequence[int] = ()) -> None:
        data = marshal.dumps(_packed(message))
        if descriptors:
            socket.send_fds(self.end, [_LENGTH.pack(len(data))], descriptors)
            self.end.sendall(data)
        else:
            self.end.sendall(_LENGTH.pack(len(data)) + data)

    def receive(self) -> tuple[Request | Event, list[int]]:
        """Raises EOFError once the other side is gone."""
        try:
            head, descriptors, _, _ = socket.recv_fds(self.end, _LENGTH.size, MAX_DESCRIPTORS)
            (length,) = _LENGTH.unpack(head + self._exactly(_LENGTH.size - len(head)))
            message = _unpacked(marshal.loads(self._exactly(length)))
        except ConnectionError:
            raise EOFError from None
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return message, descriptors

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (piece := self.end.recv(size - len(data))):
                raise EOFError
            data += piece
        return data


def _packed(value: Any) -> Any:
    """`marshal` knows no named tuple, so each becomes a plain one that starts with `...`."""
    if isinstance(value, Traces):  # It may list 100,000 files, and holds no named tuple.
        return (..., "Traces", *value)
    if type(value).__name__ in _KINDS:
        return (..., type(value).__name__, *map(_packed, value))
    return _each(_packed, value)


def _unpacked(value: Any) -> Any:
    if isinstance(value, tuple) and value[:1] == (...,):
        kind, fields = _KINDS[value[1]], value[2:]
        return kind(*fields) if kind is Traces else kind(*map(_unpacked, fields))
    return _each(_unpacked, value)


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    return [convert(item) for item in value] if isinstance(value, list) else value
