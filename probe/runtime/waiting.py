"""Waits for things while the run's events are handled, within the run's time limits."""

from collections.abc import Callable
from typing import TypeVar

from probe.runtime.faults import Fault, Halt
from probe.runtime.findings import Findings
from probe.runtime.loop import Loop
from probe.runtime.options import CLEANUP_RESERVE, DEFAULT_WAIT, Options
from receipts.codes import Code, Phase

T = TypeVar("T")

#: The phases that run whatever has gone wrong before.
CLEANUP = (Phase.TERMINATION, Phase.ERASURE)


class Waiting:
    def __init__(self, loop: Loop, findings: Findings, options: Options) -> None:
        self.loop = loop
        self.phase_began = loop.now()
        #: Each handles the evidence that one source has sent so far. `drain` calls them in order.
        self.drains: list[Callable[[], object]] = []
        self._findings, self._timeout = findings, options.timeout
        self._end = loop.now() + options.limit

    @property
    def seconds_left(self) -> float:
        """Of the whole run, cleanup included."""
        return self._end - self.loop.now()

    def until(self, holds: Callable[[], object], seconds: float | None = None) -> bool:
        """Handle events until `holds` is true. False once `seconds` or the phase's time is up.

        Raises `Halt` after a signal, a fault that halts, or the run's limit.
        """
        now, limit, timeout = self.loop.now, self._end - CLEANUP_RESERVE, self._timeout
        if timeout is None and self._findings.phase in (Phase.ATTESTATION, Phase.CHILD_READINESS):
            timeout = DEFAULT_WAIT
        deadline = limit if timeout is None else min(limit, self.phase_began + timeout)
        if seconds is not None:
            deadline = min(deadline, now() + seconds)
        while True:
            self.check()
            if holds():
                return True
            if now() >= limit:
                raise Halt(Fault(Code.SESSION_LIMIT_EXCEEDED))
            if now() >= deadline:
                return False
            self.loop.turn(deadline - now())

    def call(self, work: Callable[[], T], late: Fault, seconds: float | None = None) -> T:
        """Run blocking work while events are handled. Halts with `late` if time runs out."""
        task = self.loop.submit(work)
        if not self.until(lambda: task.done, seconds):
            raise Halt(late)
        return task.result()

    def despite_halt(self, holds: Callable[[], object], seconds: float) -> bool:
        """Like `until`, for cleanup: only `seconds` limits it, and it never raises `Halt`."""
        deadline = self.loop.now() + seconds
        while not holds() and self.loop.now() < deadline:
            self.loop.turn(deadline - self.loop.now())
        return bool(holds())

    def drain(self) -> None:
        """Handle all that the warden has seen, and every line already sent on a wire."""
        for drain in self.drains:
            drain()

    def note_signal(self) -> None:
        """Halt the run if a signal has asked it to end."""
        if self.loop.signal and not self._findings.has(Code.PROBE_INTERRUPTED):
            detail = f"by signal {self.loop.signal}"
            self._findings.halt(Fault(Code.PROBE_INTERRUPTED, detail=detail))

    def check(self) -> None:
        """Raise `Halt` if the run's work must stop."""
        self.note_signal()
        if self._findings.halted and self._findings.phase not in CLEANUP:
            raise Halt
