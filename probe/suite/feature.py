"""Answers the pytest processes inside the run, and delivers pytest's outputs at its end.

Each process sends JSON lines on a socket in the root. See `children/pytest_inside.py`.
"""

import json
import os
import socket
from contextlib import suppress
from functools import partial

import msgspec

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
from receipts.escaping import plain
from receipts.model import Allowance, AllowanceKind

SOCKET = f"{layout.WIRES}/suite"
MAX_LINE, SECONDS = 1024 * 1024, 30
#: A marker's own reason is the suite's text, so the receipt does not show it.
GIVEN_WITH_MARKER = "given with a test's genesis_probe_allow marker"


class Begin(msgspec.Struct, tag=True):
    """These spans are now this test's. The reply says what is wrong with `allow`, if anything."""

    spans: list[int]
    test: str
    allow: list[tuple[str, str | bool]] = []
    #: The name of the shared fixture that the spans were made for.
    fixture: str = ""


class Take(msgspec.Struct, tag=True):
    """The reply is the text of these spans' findings; with none, that of all the rest, by test."""

    spans: list[int] | None = None


class Suite(Feature):
    def __init__(self, wanted: list[outputs.Output]) -> None:
        super().__init__()
        #: What was found too late for pytest to report it, by test.
        self.late: dict[str, str] = {}
        self._wanted, self._blame = wanted, Blame()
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
        self.late = self._rest()
        if _may_hold_secret(run):
            run.console.say("genesis-probe: pytest's files may hold a secret, so none is written.")
            return
        assert run.processes.stage
        for output in self._wanted:
            try:
                outputs.deliver(run.root, run.processes.stage, output, self.late)
            except OSError as error:
                advice = f"A file of pytest's could not be written: {error.strerror}."
                run.findings.report(Fault(Code.CLEANUP_FAILED, advice=advice, detail=output.real))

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
        with suppress(OSError, ValueError, RecursionError):
            data = peer.recv(MAX_LINE)
            *lines, self._unread[peer] = (self._unread[peer] + data).split(b"\n")
            for line in lines:
                # A test's id can hold a file name that is not UTF-8, which msgspec would refuse.
                message = msgspec.convert(json.loads(line), Begin | Take)
                peer.sendall(json.dumps(self._answer(message)).encode() + b"\n")
            if data and len(self._unread[peer]) <= MAX_LINE:
                return
        self._drop(peer)

    def _answer(self, message: Begin | Take) -> object:
        if isinstance(message, Begin):
            return self._begin(message)
        self._run.waiting.drain()
        if message.spans is None:
            return self._rest()
        return self._text(self._blame.take(message.spans), can_be_marked=True)

    def _begin(self, message: Begin) -> str:
        run, grants, permits = self._run, [], []
        if message.fixture:
            self._blame.fixtures.update(dict.fromkeys(message.spans, message.fixture))
        try:
            for kind, value in message.allow:
                if kind == "connect" and isinstance(value, str):
                    pattern = markers.connect_pattern(run, value)
                    permits.append(Permit(kind, pattern, self._position("connect")))
                else:
                    grants.append(markers.grant(run, kind, value))
        except InputError as error:
            return plain(str(error))
        finally:
            self._blame.begin(message.spans, message.test, grants)
            # A shared fixture's span passes from test to test, and must not keep the last one's.
            if "connect" in self._positions:
                run.processes.warden.ask(Grant(message.spans, permits))
        return ""

    def _rest(self) -> dict[str, str]:
        rest = self._blame.take_rest().items()
        return {test: self._text(faults, can_be_marked="::" in test) for test, faults in rest}

    def _text(self, faults: list[Fault], can_be_marked: bool) -> str:
        lines = list(dict.fromkeys(map(self._line, faults)))
        if can_be_marked and (marker := markers.suggest(faults)):
            lines.append(f"If that is intended: {marker}")
        return "\n".join(plain(self._run.tracked.finder.mask(line)) for line in lines)

    def _line(self, fault: Fault) -> str:
        fixture = self._blame.fixtures.get(fault.span)
        where = f" (fixture `{fixture}`)" if fixture else ""
        return f"{fault.code}: {describe(fault) or fault.code.message}{where}"

    def _drop(self, peer: socket.socket) -> None:
        self._run.waiting.loop.unwatch(peer)
        self._unread.pop(peer, None)
        peer.close()

    def _close(self, door: socket.socket) -> None:
        for end in (door, *self._unread):
            self._drop(end)


def _may_hold_secret(run: Run) -> bool:
    """The search of the root has covered pytest's files, unless something cut it short."""
    doubts = (Code.SECRET_LEAK, Code.SECRET_SCAN_INCOMPLETE, Code.EVIDENCE_UNAVAILABLE)
    searched = run.ledger.evidence_complete and not run.waiting.loop.signal
    return bool(run.tracked.finder.longest) and (not searched or any(map(run.findings.has, doubts)))
