"""Decides what an earlier run's receipt means for the run that resumes it. No I/O."""

from collections.abc import Iterator

from probe.agents.relay.machine import State
from probe.runtime.faults import Fault
from receipts.codes import Code
from receipts.model import Finding, Receipt

#: These say only that the work was cut short, which is what resuming mends.
_INTERRUPTIONS = {Code.PROBE_INTERRUPTED, Code.SESSION_LIMIT_EXCEEDED, Code.TURN_INTERRUPTED}
_ADVICE = "An earlier run of this relay had a finding, which resuming keeps; see that run's report."


def lasts(finding: Finding, gate_opened: bool) -> bool:
    """Whether it also counts against every later run."""
    if finding.earlier:
        return True
    if finding.code in _INTERRUPTIONS or finding.timed_out:
        return False
    # A run that could not start, say for want of a program, has left nothing unchecked.
    return gate_opened or finding.code != Code.EVIDENCE_UNAVAILABLE


def inherited(receipt: Receipt) -> Iterator[tuple[Fault, str | None]]:
    """Each finding and warning that lasts, with its step."""
    for found in (*receipt.findings, *receipt.warnings):
        if lasts(found, bool(receipt.diagnostics.gate_opened)):
            fault = Fault(found.code, found.child, found.role, found.place, found.exit_code)
            advice = _ADVICE if found in receipt.findings else ""
            detail = "in an earlier run of this relay"
            more = fault._replace(times=found.count, earlier=True, advice=advice, detail=detail)
            yield more, found.step
    # Such files outlive a run, and only a run that no signal ends searches them.
    signalled = any(found.code == Code.PROBE_INTERRUPTED for found in receipt.findings)
    if signalled and any(one.used and one.kind == "write" for one in receipt.allowances):
        detail = "what an interrupted run wrote under a `write` allowance was not searched"
        yield Fault(Code.SECRET_SCAN_INCOMPLETE, place="file", earlier=True, detail=detail), None


def ending(receipt: Receipt, state: State) -> str | None:
    """How the relay finished; None if work is left.

    An approved relay has work left until its bundle is out and the later steps have run.
    """
    if any(finding.code == Code.OPERATOR_ABORTED for finding in receipt.findings):
        return "it was aborted"
    relay = receipt.agents and receipt.agents.relay
    if not (relay and relay.bundle_verified):
        return None
    if state == "exhausted":
        return "it ran out of rounds"
    cut_short = any(not lasts(finding, True) for finding in receipt.findings)
    return "every phase was approved" if state == "done" and not cut_short else None
