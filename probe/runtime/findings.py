"""Records what goes wrong in a run, and decides whether the run halts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from probe.plan.model import Allow
from probe.runtime.console import Console
from probe.runtime.faults import Fault, Halt, unexpected
from probe.runtime.ledger import Ledger
from probe.warden.client import WardenLost
from receipts.codes import Code, Phase
from receipts.model import AllowanceKind, Place

_WARDEN_LOST = Fault(Code.EVIDENCE_UNAVAILABLE, advice="The warden died, and its evidence too.")


class Findings:
    """Use it on the main thread only."""

    def __init__(self, ledger: Ledger, console: Console, allowances: Sequence[Allow]) -> None:
        #: The phase and the step that the next fault is charged to.
        self.phase = Phase.UNCLASSIFIED
        self.step: str | None = None
        self.halted = False
        #: Sees each fault first, and returns whether an allowance of its own excuses it.
        self.screen: Callable[[Fault], bool] = lambda _: False
        #: Each is told of every finding and warning, once it is on record.
        self.listeners: list[Callable[[Fault], None]] = []
        self.has, self.only_warns = ledger.has, ledger.only_warns
        self._ledger, self._console, self._allowances = ledger, console, allowances

    def report(self, fault: Fault) -> None:
        """Record a finding or a warning. The run goes on; after a finding it cannot succeed."""
        if self.screen(fault):
            return
        if finding := self._ledger.add(fault, self.phase, self.step):
            kind = "WARNING" if self._ledger.only_warns(fault) else "FINDING"
            self._console.emit(f"GENESIS_PROBE_{kind}", **msgspec.to_builtins(finding))
            if self.phase != Phase.ERASURE:
                self._ledger.checkpoint()
        for listener in self.listeners:
            listener(fault)

    def halt(self, fault: Fault | None) -> None:
        """Record a finding, and make the current or next wait raise `Halt`."""
        if fault:
            self.report(fault)
        if not self._ledger.has_failed:  # Work that stopped early must never be a success.
            self.report(Fault(Code.UNEXPECTED_FAILURE))
        self.halted = True

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Record any exception as a fault that halts the run, and swallow it."""
        try:
            yield
        except Halt as halt:
            self.halt(halt.fault)
        except WardenLost:
            if not any(entry.fault == _WARDEN_LOST for entry in self._ledger.details):
                self.halt(_WARDEN_LOST)
        except BaseException as error:
            self.halt(unexpected(error))

    def leak(self, owner: str, place: Place, secret: str, times: int = 1) -> None:
        """Report a secret in the output or results of `owner`, unless it may show one."""
        if not self.excused("secret_in", owner):
            detail = f"the secret `{secret}` is in its {place}"
            self.report(Fault(Code.SECRET_LEAK, owner, place=place, times=times, detail=detail))

    def unsearched(self, owner: str, detail: str) -> None:
        """Warn that output or a result of `owner` was searched only in part."""
        if not self.excused("secret_in", owner):
            self.report(Fault(Code.SECRET_SCAN_INCOMPLETE, owner, detail=detail))

    def excused(self, kind: AllowanceKind, value: str) -> bool:
        """Whether the plan has this allowance, which then counts as used."""
        for allow, record in zip(self._allowances, self._ledger.receipt.allowances, strict=False):
            if (allow.kind, allow.value) == (kind, value):
                record.used = True
                return True
        return False
