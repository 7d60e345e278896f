"""Cleans up from a lease alone, after the runner, the warden or both have died."""

import base64
import glob
import hashlib
import os
import stat
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import orjson

from probe.root.walk import erase
from probe.warden import processes
from probe.warden.identity import identify
from probe.warden.lease import Holdings
from receipts import store, verdict
from receipts.codes import Code, Phase
from receipts.fields import now
from receipts.model import Finding, Manifest, PhaseRecord, Receipt

if TYPE_CHECKING:
    from psutil import Process


def processes_of(holdings: Holdings) -> list["Process"]:
    """The run's living processes, without their keepers."""
    import psutil

    leaders = processes.alive(holdings.leaders)
    found = processes.descendants(*processes.alive(holdings.keepers), *leaders)
    for pid in leaders:
        with suppress(psutil.Error):
            found.append(psutil.Process(pid))
    return list({*found, *(processes.marked(holdings.root) if holdings.root else ())})


def end_processes(holdings: Holdings) -> bool:
    # A keeper exits by itself once its last descendant has, which is the proof.
    deadline = time.monotonic() + processes.KILL_LIMIT
    while processes.end(lambda: processes_of(holdings)):
        if not processes.alive(holdings.keepers):
            return True
        if time.monotonic() > deadline:
            break
        time.sleep(0.01)
    return False


def erase_root(holdings: Holdings) -> bool:
    """Erase the root if it is the very folder that the run made. True if nothing is there now."""
    if holdings.ipc:
        from probe.kernel import ipc

        for kind, handle, scope in holdings.ipc:
            if scope == ipc.scope():
                ipc.remove(kind, os.fsdecode(handle.encode("latin-1", "replace")))
    left = [path for path, identity in holdings.outside_files if not _remove(path, identity)]
    return _erase_own(holdings) and not left


def is_foreign(holdings: Holdings) -> bool:
    """Whether the root's name is taken by something that the run cannot be shown to have made."""
    if holdings.root is None:
        return False
    try:
        status = os.lstat(holdings.root)
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            return True
        if holdings.root_identity is None:  # Killed between making it and noting it: it is empty.
            return bool(os.listdir(holdings.root))
        return identify(holdings.root) != holdings.root_identity
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def _remove(path: str, identity: str) -> bool:
    try:
        if identify(path) == identity:
            os.unlink(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _erase_own(holdings: Holdings) -> bool:
    return not holdings.root or (not is_foreign(holdings) and erase(holdings.root))


def close_receipt(holdings: Holdings, terminated: bool, erased: bool) -> bool:
    """Record the interruption, unless the runner got as far as its last write.

    Returns whether it was recorded. Raises OSError, or ValueError if the receipt is damaged.
    """
    stored, *copies = holdings.receipts
    # A --receipt file may by now be a later run's. The first write goes to it before the store.
    places = [stored, *(path for path in copies if _is_of(path, holdings.run_id))]
    for path in (*holdings.receipts, *map(store.envelope_path, holdings.receipts)):
        _remove_partials(path, holdings.run_id)
    found = {path: path.read_bytes() for path in places if path.exists()}
    if not found:
        return False
    # The runner's last write may have reached only one of its places.
    data = max(found.values(), key=lambda data: _read(data).ended_at is not None)
    receipt = _read(data)
    if unfinished := receipt.ended_at is None:
        _interrupt(receipt, terminated, erased)
        data = store.encode(receipt)
    failures = []
    for path in places:
        try:
            if found.get(path) != data:
                _remove_stale_envelope(path, data)
                store.write_atomic(path, data)
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return unfinished


def _read(data: bytes) -> Receipt:
    return msgspec.convert(orjson.loads(data), Receipt)


def _remove_stale_envelope(path: Path, data: bytes) -> None:
    """Remove an envelope that does not sign `data`. It is written before its receipt."""
    envelope = store.envelope_path(path)
    with suppress(FileNotFoundError):
        with suppress(ValueError, LookupError, TypeError):
            statement = base64.b64decode(orjson.loads(envelope.read_bytes())["payload"])
            if hashlib.sha256(data).hexdigest().encode() in statement:
                return
        envelope.unlink()


def _is_of(path: Path, run_id: str) -> bool:
    return path.is_file() and run_id.encode() in path.read_bytes()


def _remove_partials(path: Path, run_id: str) -> None:
    """Remove what a write left when it was killed, which may already say `success`."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        with suppress(OSError):
            if run_id in path.name or _is_of(partial, run_id):
                partial.unlink()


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
    if receipt.diagnostics.termination_verified is not False:  # The run's own finding stands.
        receipt.diagnostics.termination_verified = terminated
    receipt.diagnostics.after_manifest = Manifest(root_present=not erased)
    receipt.ended_at = max(now(), receipt.started_at)
    began, ended = map(datetime.fromisoformat, (receipt.started_at, receipt.ended_at))
    receipt.duration_ms = round((ended - began).total_seconds() * 1000)
    verdict.settle(receipt, evidence_complete=False)
