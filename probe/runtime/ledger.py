"""Keeps the draft receipt, and writes it whole to each of its places."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from probe.plan.model import Loaded
from probe.runtime.faults import Fault
from receipts import consistency, privacy, store, verdict
from receipts.codes import WARNINGS, Code, Phase
from receipts.fields import now
from receipts.model import Allowance, Child, Finding, Mode, PlanIdentity, Receipt, Versions, as_json
from receipts.version import VERSION

if TYPE_CHECKING:
    from probe.runtime.contacts import Contact

#: Details kept for the private report. The receipt's counts go on.
MAX_DETAILS = 500

Signer = Callable[[bytes, str], bytes]


class Entry(NamedTuple):
    fault: Fault
    phase: Phase
    step: str | None


def draft(loaded: Loaded, mode: Mode) -> Receipt:
    plan = loaded.plan
    python = ".".join(map(str, sys.version_info[:3]))
    children = [Child(name, "none", list(c.sinks or ())) for name, c in plan.children.items()]
    return Receipt(
        run_id=os.urandom(16).hex(),
        mode=mode,
        strict=plan.strict,
        sinkhole=plan.sinkhole,
        given_vars=list(loaded.given_vars),
        plan=PlanIdentity(plan.name, loaded.sha256),
        versions=Versions(VERSION, f"{sys.platform}-{os.uname().machine}", {"python": python}),
        forbidden_paths=len(plan.forbid),
        started_at=now(),
        children=children + [Child(str(step.name)) for step in plan.steps if step.command],
        allowances=[Allowance(allow.kind, allow.reason) for allow in plan.allow],
    )


class Ledger:
    def __init__(self, receipt: Receipt, files: list[Path], signer: Signer | None) -> None:
        self.receipt = receipt
        #: The store's copy comes first.
        self.files = files
        self.details: dict[Entry, int] = {}
        self.evidence_complete = False
        #: For the private report: the real path behind each manifest entry that has a `#N`.
        self.hidden_names: dict[str, str] = {}
        #: For the private report and the footprint: how often each host was asked for, and how.
        self.contacts: Counter[Contact] = Counter()
        #: For a lock: the tools that each MCP child lists.
        self.surfaces: dict[str, list[dict[str, Any]]] = {}
        #: For the summary: how to go on with the work, where it need not be begun again.
        self.sequel: str | None = None
        self._signer = signer
        self._groups: dict[tuple[object, ...], Finding] = {}
        self._began = time.monotonic()

    def add(self, fault: Fault, phase: Phase, step: str | None) -> Finding | None:
        """Count a fault, as a finding or a warning. Returns its record if that is new."""
        entry = Entry(fault._replace(times=1), phase, step)
        where = (phase, fault.earlier, fault.child, step, fault.role, fault.place)
        key = (fault.code, fault.exit_code, *where)
        if entry in self.details or len(self.details) < MAX_DETAILS or key not in self._groups:
            self.details[entry] = self.details.get(entry, 0) + fault.times
        if known := self._groups.get(key):
            known.count += fault.times
            return None
        finding = self._groups[key] = Finding(
            code=fault.code,
            phase=phase,
            child=fault.child,
            count=fault.times,
            step=step,
            role=fault.role,
            place=fault.place,
            exit_code=fault.exit_code,
            timed_out=fault.timed_out,
            earlier=fault.earlier,
        )
        (self.receipt.warnings if self.only_warns(fault) else self.receipt.findings).append(finding)
        return finding

    def only_warns(self, fault: Fault) -> bool:
        return fault.code in WARNINGS and not self.receipt.strict

    @property
    def has_failed(self) -> bool:
        """Whether the run has a finding of its own, beside those of a run that it resumes."""
        return any(not finding.earlier for finding in self.receipt.findings)

    def has(self, code: Code) -> bool:
        return any(finding.code == code for finding in self.receipt.findings)

    def open(self) -> None:
        """The first write, which displaces an earlier run's receipt. Raises OSError."""
        for path in self.files:
            try:
                store.envelope_path(path).unlink(missing_ok=True)
                store.write_atomic(path, store.encode(self.receipt))
            except OSError as error:
                with suppress(OSError):
                    self.files[0].unlink()
                raise OSError(error.errno, error.strerror, str(path)) from None

    def checkpoint(self) -> None:
        """Leave the draft where the warden would find it. Only the last write has to succeed."""
        data = store.encode(self.receipt)
        for path in self.files:
            with suppress(OSError):
                store.write_atomic(path, data)

    def issue(self) -> None:
        """The write before erasure: it has the code and phase, and cannot say `success`."""
        verdict.settle(self.receipt, self.evidence_complete)
        self.checkpoint()

    def close(self) -> bool:
        """The last write. If it fails anywhere, no copy is left that says `success`."""
        receipt = self.receipt
        receipt.ended_at = max(now(), receipt.started_at)
        receipt.duration_ms = round((time.monotonic() - self._began) * 1000)
        verdict.settle(receipt, self.evidence_complete)
        if receipt.status == "incomplete":
            self.add(Fault(Code.UNEXPECTED_FAILURE), Phase.UNCLASSIFIED, None)
            verdict.settle(receipt, self.evidence_complete)
        if receipt.status == "success" and (flaw := _flaw(receipt)):
            detail = f"its own receipt would not be sound: {flaw}"
            self.add(Fault(Code.UNEXPECTED_FAILURE, detail=detail), Phase.UNCLASSIFIED, None)
            verdict.settle(receipt, self.evidence_complete)
        failed = [reason for reason in map(self._finalise, self.files) if reason]
        if not failed:
            return True
        advice = f"The receipt could not be written: {failed[0]}."
        self.add(Fault(Code.CLEANUP_FAILED, advice=advice), Phase.ERASURE, None)
        verdict.settle(receipt, self.evidence_complete)
        for path in self.files:
            if self._finalise(path):
                _withdraw(path)
        return False

    def _finalise(self, path: Path) -> str | None:
        data = store.encode(self.receipt)
        try:
            if self._signer:
                store.write_atomic(store.envelope_path(path), self._signer(data, path.name))
            store.write_atomic(path, data)
        except OSError as error:
            return error.strerror or "write error"
        return None


def _flaw(receipt: Receipt) -> str | None:
    """The first reason that `receipts verify` would give against it."""
    return next(chain(consistency.contradictions(receipt), privacy.leaks(as_json(receipt))), None)


def _withdraw(path: Path) -> None:
    with suppress(OSError):
        if b'"status": "success"' in path.read_bytes():
            path.unlink()
    with suppress(OSError):
        store.envelope_path(path).unlink()
