"""Ends every run. Each part is guarded alone, so that no failure skips the next."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from probe.engine.survey import survey
from probe.engine.wire import Wire
from probe.runtime.faults import Fault
from probe.runtime.feature import Feature
from probe.runtime.options import CLEANUP_RESERVE
from probe.runtime.process import Process
from probe.runtime.run import Run
from probe.runtime.waiting import Waiting
from probe.warden import reclaim
from probe.warden.messages import Erase, Stop
from receipts.codes import Code
from receipts.model import Manifest

STREAM_PATIENCE = 10.0


def terminate(run: Run, wires: Mapping[str, Wire], features: Sequence[Feature]) -> None:
    complete, flags = not run.findings.halted, run.receipt.diagnostics
    with run.findings.guard():
        run.resources.close()
    with run.findings.guard():
        _stop(run, complete)
    if flags.termination_verified is None:  # The warden is gone; its keepers still hold the jobs.
        flags.termination_verified = False
        with run.findings.guard():
            flags.termination_verified = reclaim.end_processes(run.lease.holdings())
    if False in (flags.termination_verified, flags.listener_closure_verified):
        run.findings.report(
            Fault(Code.CHILD_TERMINATION_UNVERIFIED, detail=f"the root is {run.root}")
        )
    if flags.termination_verified:
        with run.findings.guard():
            _gather(run, list(wires.values()), complete)
    if flags.termination_verified and flags.gate_opened:
        for feature in features:
            with run.findings.guard():
                feature.collect(run)


def erase(run: Run) -> None:
    flags, erased = run.receipt.diagnostics, False
    if flags.termination_verified:
        with run.findings.guard():
            erased = run.processes.warden.ask(Erase())
        with run.findings.guard():
            erased = erased or reclaim.erase_root(run.lease.holdings())
    present = os.path.lexists(run.root)
    flags.after_manifest = Manifest(root_present=present)
    if flags.termination_verified and (present or not erased):
        run.findings.report(Fault(Code.CLEANUP_FAILED, detail=f"the root is {run.root}"))
    run.waiting.note_signal()


def _stop(run: Run, complete: bool) -> None:
    # What is orphaned because we cut a job short is our doing, not the job's.
    judged = [
        p.job for p in run.processes.all if not run.waiting.loop.signal and (complete or p.exited)
    ]
    allowed = {allow.linger for allow in run.plan.allow}
    lingering = [process.job for process in run.processes.all if process.name in allowed]
    flags = run.receipt.diagnostics
    flags.termination_verified, flags.listener_closure_verified = run.processes.warden.ask(
        Stop(judged, lingering)
    )


def _gather(run: Run, wires: list[Wire], complete: bool) -> None:
    """Read the streams and wires to their end, then look at the root once more."""
    read = _read_streams(run.processes.all, run.waiting)
    for wire in wires:
        wire.drain()
        wire.close()
    if os.path.isdir(run.root):
        try:
            survey(run, [sink.path for wire in wires for sink in wire.sinks or ()], complete)
            if run.processes.totals.written:
                from probe.engine import allowed_writes

                allowed_writes.search(run)
        except OSError as error:
            advice = f"The root could not be read to its end: {error.strerror}."
            run.findings.report(Fault(Code.EVIDENCE_UNAVAILABLE, advice=advice))
    elif run.receipt.diagnostics.gate_opened:
        advice = "The root vanished before it could be read."
        run.findings.report(Fault(Code.EVIDENCE_UNAVAILABLE, advice=advice))
    if run.options.footprint and run.receipt.diagnostics.gate_opened is not None:
        _save_footprint(run, run.options.footprint)
    for wire in wires:
        wire.recheck()
    run.waiting.note_signal()
    if not read and not run.waiting.loop.signal:
        advice = "A child's output never ended: a process outside this run holds it open."
        run.findings.report(Fault(Code.EVIDENCE_UNAVAILABLE, advice=advice))
    run.ledger.evidence_complete = True


def _save_footprint(run: Run, target: Path) -> None:
    from probe.report import footprint

    try:
        if not run.processes.warden.lost:  # Otherwise what it saw last is missing.
            footprint.save(run, target)
    except OSError as error:
        advice = f"The --footprint could not be written: {error.strerror}."
        run.findings.report(Fault(Code.CLEANUP_FAILED, advice=advice))


def _read_streams(processes: list[Process], waiting: Waiting) -> bool:
    def ended() -> bool:
        return not any(process.open_streams for process in processes)

    while not waiting.despite_halt(lambda: ended() or waiting.loop.signal, STREAM_PATIENCE):
        # Only the caller's own reader, such as a pager, may take longer.
        if waiting.seconds_left < CLEANUP_RESERVE or not any(p.relaying for p in processes):
            break
    return waiting.despite_halt(ended, 1)
