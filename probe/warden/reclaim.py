"""Cleaning up from a lease alone, after the runner, the warden or both have died."""

import os
import stat
import time
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec

from probe.root.walk import erase
from probe.warden import processes
from probe.warden.lease import Holdings
from receipts import store, verdict
from receipts.codes import Code, Phase
from receipts.fields import now
from receipts.model import Finding, Manifest, PhaseRecord, Receipt

if TYPE_CHECKING:
    from psutil import Process


def end_processes(holdings: Holdings) -> bool:
    """End the run's processes. A recorded pid counts only while it has its recorded birth."""
    import psutil

    def alive(recorded: list[tuple[int, str]]) -> list[int]:
        return [pid for pid, birth in recorded if birth and processes.birth(pid) == birth]

    def find() -> list["Process"]:
        leaders = alive(holdings.leaders)
        found = processes.descendants(*alive(holdings.keepers), *leaders)
        for pid in leaders:
            with suppress(psutil.Error):
                found.append(psutil.Process(pid))
        return found + (processes.marked(holdings.root) if holdings.root else [])

    # A keeper exits by itself once its last descendant has, which is the proof.
    deadline = time.monotonic() + processes.KILL_LIMIT
    while processes.end(find):
        if not alive(holdings.keepers):
            return True
        if time.monotonic() > deadline:
            break
        time.sleep(0.01)
    return False


def erase_root(holdings: Holdings) -> bool:
    """Erase the root if it is the very folder that the run made. True if nothing is there now."""
    littered = [path for path, *identity in holdings.litter if not _remove(path, identity)]
    return _erase_own(holdings) and not littered


def _remove(path: str, identity: list[int]) -> bool:
    try:
        status = os.lstat(path)
        if [status.st_dev, status.st_ino] == identity:
            os.unlink(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _erase_own(holdings: Holdings) -> bool:
    if holdings.root is None or not os.path.lexists(holdings.root):
        return True
    status = os.lstat(holdings.root)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        return False
    if holdings.root_identity is None:  # Killed between making it and noting it: it is empty.
        with suppress(OSError):
            os.rmdir(holdings.root)
        return not os.path.lexists(holdings.root)
    return holdings.root_identity == (status.st_dev, status.st_ino) and erase(holdings.root)


def close_receipt(holdings: Holdings, terminated: bool, erased: bool) -> None:
    """Record the interruption, unless the runner got as far as its last write."""
    stored, *copies = holdings.receipts
    try:
        receipt = msgspec.json.decode(stored.read_bytes(), type=Receipt)
    except FileNotFoundError:
        return
    if receipt.ended_at is None:
        _interrupt(receipt, terminated, erased)
        for path in holdings.receipts:
            store.envelope_path(path).unlink(missing_ok=True)
        store.write_atomic(stored, store.encode(receipt))
    for path in copies:
        if _still_waits(path.read_bytes() if path.exists() else None, receipt):
            store.write_atomic(path, stored.read_bytes())


def _still_waits(copy: bytes | None, receipt: Receipt) -> bool:
    """Whether a --receipt file is this run's unfinished one, and not a later run's."""
    return copy is not None and receipt.run_id.encode() in copy


def _interrupt(receipt: Receipt, terminated: bool, erased: bool) -> None:
    phase = receipt.phases[-1].name if receipt.phases else Phase.UNCLASSIFIED
    codes = [(Code.PROBE_INTERRUPTED, phase)]
    if not terminated:
        codes.append((Code.CHILD_TERMINATION_UNVERIFIED, Phase.TERMINATION))
    elif not erased:
        codes.append((Code.CLEANUP_FAILED, Phase.ERASURE))
    receipt.findings += [Finding(code=c, phase=p, child=None, count=1) for c, p in codes]
    for cleanup in (Phase.TERMINATION, Phase.ERASURE):
        if all(record.name != cleanup for record in receipt.phases):
            receipt.phases.append(PhaseRecord(cleanup, "passed", 0))
    for step in receipt.steps:
        step.outcome = "failed" if step.outcome == "running" else step.outcome
    receipt.diagnostics.termination_verified = terminated
    receipt.diagnostics.after_manifest = Manifest(root_present=not erased)
    receipt.ended_at = max(now(), receipt.started_at)
    began, ended = map(datetime.fromisoformat, (receipt.started_at, receipt.ended_at))
    receipt.duration_ms = round((ended - began).total_seconds() * 1000)
    verdict.settle(receipt, evidence_complete=False)
