"""The state of one run, and the few things that every phase does with it: wait, report, halt."""

import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from probe.plan import placeholders
from probe.plan.binding import Binding
from probe.plan.model import Loaded
from probe.runtime import sightings
from probe.runtime.console import Console
from probe.runtime.faults import Fault, Halt, unexpected
from probe.runtime.feature import Feature
from probe.runtime.ledger import Ledger
from probe.runtime.loop import Loop
from probe.runtime.options import CLEANUP_RESERVE, DEFAULT_WAIT, Options
from probe.runtime.process import Process
from probe.secrets.finder import Finder
from probe.warden import messages
from probe.warden.client import WardenClient, WardenLost
from probe.warden.lease import Lease
from receipts import verdict
from receipts.codes import Code, Phase
from receipts.model import AllowanceKind, PhaseRecord, Place

if TYPE_CHECKING:
    from probe.clients.session import Session
    from probe.engine.wire import Wire

T = TypeVar("T")

_WARDEN_LOST = Fault(Code.EVIDENCE_UNAVAILABLE, advice="The warden died, and its evidence too.")
_CLEANUP = (Phase.TERMINATION, Phase.ERASURE)


class Run:
    def __init__(
        self,
        loaded: Loaded,
        binding: Binding,
        options: Options,
        ledger: Ledger,
        loop: Loop,
        lease: Lease,
        root: str,
        features: Sequence[Feature],
    ) -> None:
        self.loaded, self.plan, self.binding, self.options = loaded, loaded.plan, binding, options
        self.ledger, self.receipt = ledger, ledger.receipt
        self.loop, self.lease, self.root, self.features = loop, lease, root, features
        self.console = Console(options.events, loaded.wraps)
        #: Closed when termination begins, before any child is signalled.
        self.resources = ExitStack()
        self.processes: list[Process] = []
        self.wires: dict[str, Wire] = {}
        self.sessions: dict[str, Session] = {}
        #: Children whose `ready.log` pattern has appeared.
        self.logged: set[str] = set()
        #: Further placeholders, further paths that no child may read, and further files to keep.
        self.values: dict[str, str] = {}
        self.unreadable: list[str] = []
        self.keep: list[str] = list(self.plan.keep)
        self.hidden_names: dict[str, str] = {}
        self.totals = messages.Totals()
        self.step: str | None = None
        self.halted = False
        self._tracked = dict(binding.supplied)
        self.finder = Finder(self._tracked)
        self.current_phase = Phase.UNCLASSIFIED
        self._began = self._phase_began = self.loop.now()
        self.warden = WardenClient(lease, root, partial(sightings.hear, self))
        loop.watch(self.warden.channel.end, self._listen)

    @contextmanager
    def phase(self, name: Phase) -> Iterator[None]:
        """Whatever goes wrong inside becomes a finding of this phase, and leaves as `Halt`."""
        record = PhaseRecord(name, "running", 0)
        self.receipt.phases.append(record)
        self.current_phase, self._phase_began = name, self.loop.now()
        try:
            with self.guard():
                self.console.begin(record)
                if name != Phase.ERASURE:
                    self.ledger.checkpoint()
                self._check()
                yield
            if self.processes and name not in _CLEANUP:
                with self.guard():
                    self.warden.ask(messages.Sync())
        finally:
            record.outcome = verdict.outcome_of(name, self.receipt.findings)
            record.duration_ms = round((self.loop.now() - self._phase_began) * 1000)
            self.current_phase = Phase.UNCLASSIFIED
            self.console.finish(record)
        if self.halted and name not in _CLEANUP:
            raise Halt

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Record any exception as a fault that halts the run, and swallow it."""
        try:
            yield
        except Halt as halt:
            self.halt(halt.fault)
        except WardenLost:
            self._lose_warden()
        except BaseException as error:
            self.halt(unexpected(error))

    def report(self, fault: Fault) -> None:
        """Record a finding or a warning. The run goes on; after a finding it cannot succeed."""
        if finding := self.ledger.add(fault, self.current_phase, self.step):
            kind = "WARNING" if self.ledger.only_warns(fault) else "FINDING"
            self.emit(f"GENESIS_PROBE_{kind}", **msgspec.to_builtins(finding))
            if self.current_phase != Phase.ERASURE:
                self.ledger.checkpoint()

    def halt(self, fault: Fault | None) -> None:
        """Record a finding, and make the current or next wait raise `Halt`."""
        if fault:
            self.report(fault)
        if not self.receipt.findings:  # Work that stopped early must never read as a success.
            self.report(Fault(Code.UNEXPECTED_FAILURE))
        self.halted = True

    def wait(self, until: Callable[[], object], seconds: float | None = None) -> bool:
        """Handle events until `until` holds. False once `seconds` or the phase's time is up.

        Raises `Halt` after a signal, a fault that halts, or the run's limit.
        """
        limit = self._began + self.options.limit - CLEANUP_RESERVE
        timeout = self.options.timeout
        if timeout is None and self.current_phase in (Phase.ATTESTATION, Phase.CHILD_READINESS):
            timeout = DEFAULT_WAIT
        deadline = limit if timeout is None else min(limit, self._phase_began + timeout)
        if seconds is not None:
            deadline = min(deadline, self.loop.now() + seconds)
        while True:
            self._check()
            if until():
                return True
            if self.loop.now() >= limit:
                raise Halt(Fault(Code.SESSION_LIMIT_EXCEEDED))
            if self.loop.now() >= deadline:
                return False
            self.loop.turn(deadline - self.loop.now())

    def call(self, work: Callable[[], T], late: Fault, seconds: float | None = None) -> T:
        """Run blocking work while events are handled. Halts with `late` if time runs out."""
        task = self.loop.submit(work)
        if not self.wait(lambda: task.done, seconds):
            raise Halt(late)
        return task.result()

    def linger(self, until: Callable[[], object], seconds: float) -> bool:
        """Like `wait`, on a clock of its own and deaf to halts: for cleanup."""
        deadline = self.loop.now() + seconds
        while not until() and self.loop.now() < deadline:
            self.loop.turn(deadline - self.loop.now())
        return bool(until())

    def drain(self) -> None:
        """Handle all that the warden has seen, and every line already sent on a wire."""
        self.warden.ask(messages.Sync())
        self.loop.run_posted()
        for wire in self.wires.values():
            wire.drain()

    @property
    def seconds_left(self) -> float:
        return self._began + self.options.limit - self.loop.now()

    def emit(self, kind: str, **fields: object) -> None:
        self.console.emit(kind, fields)

    def expand(self, value: T) -> T:
        """Fill in the placeholders that are known before the gate."""
        expanded: T = placeholders.expand(value, self.value_of)
        return expanded

    def value_of(self, name: str) -> str:
        if name == "root":
            return self.root
        if name in self.values:
            return self.values[name]
        return placeholders.static_value(name, self.loaded.folder, self.plan.vars)

    def track(self, name: str, secret: str) -> None:
        """Look for this value in all output and files from now on."""
        self._tracked[name] = secret
        self.finder = Finder(self._tracked)
        self.warden.ask(messages.Track(name, secret))

    def leak(self, owner: str, place: Place, secret: str, times: int = 1) -> None:
        if not self.excused("secret_in", owner):
            detail = f"the secret `{secret}` is in its {place}"
            self.report(Fault(Code.SECRET_LEAK, owner, place=place, times=times, detail=detail))

    def excused(self, kind: AllowanceKind, value: str) -> bool:
        """Whether the plan has this allowance, which then counts as used."""
        for allow, record in zip(self.plan.allow, self.receipt.allowances, strict=True):
            if (allow.kind, allow.value) == (kind, value):
                record.used = True
                return True
        return False

    def note_signal(self) -> None:
        if self.loop.signal and not self.ledger.has(Code.PROBE_INTERRUPTED):
            self.halt(Fault(Code.PROBE_INTERRUPTED, detail=f"by signal {self.loop.signal}"))

    def _check(self) -> None:
        self.note_signal()
        if self.halted and self.current_phase not in _CLEANUP:
            raise Halt

    def _listen(self) -> None:
        try:
            # A request's reply may have taken the events that made the channel readable.
            while _readable(self.warden.channel.end):
                self.warden.hear()
        except WardenLost:
            self._lose_warden()

    def _lose_warden(self) -> None:
        self.loop.unwatch(self.warden.channel.end)
        if not any(entry.fault == _WARDEN_LOST for entry in self.ledger.details):
            self.halt(_WARDEN_LOST)


def _readable(source: Any) -> bool:
    poller = select.poll()
    poller.register(source, select.POLLIN)
    return bool(poller.poll(0))
