"""Answers the pytest processes inside the run, and delivers pytest's outputs at its end.

Each process sends JSON lines on a socket in the root. See `children/pytest_inside.py`.
"""

import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from xml.etree.ElementTree import ParseError

import msgspec

from probe.plan.model import Allow
from probe.report.private import describe
from probe.root import layout
from probe.rules.addresses import Permit
from probe.runtime.faults import Fault
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from probe.suite import markers, outputs
from probe.suite.blame import Blame
from probe.warden.messages import Grant
from receipts.codes import Code
from receipts.errors import InputError
from receipts.escaping import printable
from receipts.model import Allowance, AllowanceKind

SOCKET = f"{layout.WIRES}/suite"
MAX_LINE, SECONDS = 1024 * 1024, 30
#: A marker's own reason is the suite's text, so the receipt does not show it.
GIVEN_WITH_MARKER = "given with a test's genesis_probe_allow marker"


class Begin(msgspec.Struct, tag=True):
    spans: list[int]
    test: str
    #: If there are any, the reply lists what is wrong with them.
    allow: list[tuple[str, str | bool]] = []


class Take(msgspec.Struct, tag=True):
    """The reply is the text of these spans' findings; with none, that of all the rest, by test."""

    spans: list[int] | None = None


class Suite(Feature):
    def __init__(self, wanted: dict[str, str | None], junit: str | None) -> None:
        """`wanted` has each output's real path, with its path in the root if it was redirected."""
        super().__init__()
        #: What was found too late for pytest to report it, by test.
        self.late: dict[str, str] = {}
        self._wanted, self._junit, self._blame = wanted, junit, Blame()
        self._unread: dict[socket.socket, bytes] = {}
        self._positions: dict[AllowanceKind, int] = {}

    def prepare(self, run: Run) -> None:
        self._run, run.findings.screen = run, self._screen

    def open(self, gate: OpenGate) -> None:
        run = self._run
        os.makedirs(f"{run.root}/{outputs.FOLDER}", exist_ok=True)
        door = socket.create_server(f"{run.root}/{SOCKET}", family=socket.AF_UNIX, backlog=256)
        run.waiting.loop.watch(door, partial(self._accept, door))
        run.resources.callback(self._close, door)

    def collect(self, run: Run) -> None:
        self.late = {test: self._text(faults) for test, faults in self._blame.take_rest().items()}
        stage = run.processes.stage
        # The search of the root has covered these files, unless a signal cut it short.
        unsafe = any(map(run.findings.has, (Code.SECRET_LEAK, Code.SECRET_SCAN_INCOMPLETE)))
        unsearched = run.tracked.finder.longest and run.waiting.loop.signal
        if stage is None or unsafe or unsearched:
            run.console.say("genesis-probe: pytest's files may hold a secret, so none is written.")
            return
        try:
            for real, moved in self._wanted.items():
                source = f"{run.root}/{moved}" if moved else outputs.stored(run.root, stage, real)
                if source and real == self._junit and self.late and not os.path.islink(source):
                    with suppress(FileNotFoundError, ParseError, StopIteration):
                        outputs.add_errors(source, self.late)
                if source:
                    outputs.deliver(run.root, stage, source, real)
        except OSError as error:
            advice = f"A file of pytest's could not be written: {error.strerror}."
            run.findings.report(
                Fault(Code.CLEANUP_FAILED, advice=advice, detail=str(error.filename))
            )

    def _screen(self, fault: Fault) -> bool:
        if kind := self._blame.charge(fault):
            self._run.receipt.allowances[self._position(kind)].used = True
        return kind is not None

    def _position(self, kind: AllowanceKind) -> int:
        if kind not in self._positions:
            self._positions[kind] = len(self._run.receipt.allowances)
            self._run.receipt.allowances.append(Allowance(kind, GIVEN_WITH_MARKER))
        return self._positions[kind]

    def _accept(self, door: socket.socket) -> None:
        peer, _ = door.accept()
        peer.settimeout(SECONDS)
        self._unread[peer] = b""
        self._run.waiting.loop.watch(peer, partial(self._read, peer))

    def _read(self, peer: socket.socket) -> None:
        """A process that breaks the format is cut off, which fails its next test."""
        with suppress(OSError, msgspec.DecodeError):
            data = peer.recv(MAX_LINE)
            *lines, self._unread[peer] = (self._unread[peer] + data).split(b"\n")
            for line in lines:
                message = msgspec.json.decode(line, type=Begin | Take)
                if (reply := self._answer(message)) is not None:
                    peer.sendall(msgspec.json.encode(reply) + b"\n")
            if data and len(self._unread[peer]) <= MAX_LINE:
                return
        self._drop(peer)

    def _answer(self, message: Begin | Take) -> object:
        if isinstance(message, Begin):
            problem = self._begin(message)
            return problem if message.allow else None
        self._run.waiting.drain()
        if message.spans is not None:
            return self._text(self._blame.take(message.spans))
        return {test: self._text(faults) for test, faults in self._blame.take_rest().items()}

    def _begin(self, message: Begin) -> str:
        run, grants = self._run, []
        try:
            for kind, value in message.allow:
                if kind == "connect" and isinstance(value, str):
                    pattern = markers.pattern_of(run, Allow(connect=value, reason="-"))
                    permit = Permit(kind, pattern, self._position("connect"))
                    run.processes.warden.ask(Grant(message.spans, permit))
                else:
                    grants.append(markers.grant(run, kind, value))
        except InputError as error:
            return printable(str(error))
        finally:
            self._blame.begin(message.spans, message.test, grants)
        return ""

    def _text(self, faults: Iterable[Fault]) -> str:
        lines = dict.fromkeys(f"{f.code}: {describe(f) or f.code.message}" for f in faults)
        masked = map(self._run.tracked.finder.mask, lines)
        return "\n".join(printable(line).replace("\n", "\\n") for line in masked)

    def _drop(self, peer: socket.socket) -> None:
        self._run.waiting.loop.unwatch(peer)
        self._unread.pop(peer, None)
        peer.close()

    def _close(self, door: socket.socket) -> None:
        for end in (door, *self._unread):
            self._drop(end)
