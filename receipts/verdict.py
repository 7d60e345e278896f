"""Derives the summary fields of a receipt from its evidence. It does no I/O."""

from receipts.codes import ISOLATION_FAULTS, Code, Phase
from receipts.model import Error, Finding, Outcome, Receipt, Status


def error_of(findings: list[Finding]) -> Error | None:
    """The first failure; missing evidence only if nothing failed."""
    if not findings:
        return None
    first = next((f for f in findings if f.code != Code.EVIDENCE_UNAVAILABLE), findings[0])
    return Error(first.code, first.code.message, first.phase)


def outcome_of(phase: Phase, findings: list[Finding]) -> Outcome:
    error = error_of([finding for finding in findings if finding.phase == phase])
    if error is None:
        return "passed"
    return "blocked" if error.code == Code.EVIDENCE_UNAVAILABLE else "failed"


def status_of(receipt: Receipt) -> Status:
    if error := error_of(receipt.findings):
        return "blocked" if error.code == Code.EVIDENCE_UNAVAILABLE else "failure"
    flags = receipt.diagnostics
    if not (flags.gate_opened and flags.termination_verified and flags.listener_closure_verified):
        return "incomplete"
    if receipt.ended_at is None or not flags.after_manifest or flags.after_manifest.root_present:
        return "incomplete"
    return "success"


def isolation_of(receipt: Receipt, evidence_complete: bool) -> bool | None:
    """`evidence_complete`: every wire and observer was read to its end, and the sinks rechecked."""
    codes = {finding.code for finding in receipt.findings}
    if codes & ISOLATION_FAULTS:
        return False
    if any(allowance.used and allowance.kind == "write" for allowance in receipt.allowances):
        return False
    if not evidence_complete or Code.EVIDENCE_UNAVAILABLE in codes:
        return None
    if not receipt.diagnostics.gate_opened:
        return None
    if all(child.evidence == "none" for child in receipt.children):
        return None
    return True


def settle(receipt: Receipt, evidence_complete: bool) -> None:
    """Bring the summary fields in line with the findings."""
    receipt.error = error_of(receipt.findings)
    receipt.status = status_of(receipt)
    receipt.diagnostics.diagnostic_paths_isolated = isolation_of(receipt, evidence_complete)
    for phase in receipt.phases:
        phase.outcome = outcome_of(phase.name, receipt.findings)
