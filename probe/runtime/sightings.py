"""Turns what the warden has seen of a job into findings and warnings."""

from probe.runtime.faults import Fault
from probe.runtime.findings import Findings
from probe.warden.messages import Left, Seen
from receipts.codes import Code, Phase
from receipts.model import AllowanceKind

#: The allowances that name a child or step, by the warning that they excuse.
_EXCUSES: dict[Code, tuple[AllowanceKind, ...]] = {
    Code.SECRET_IN_ARGUMENTS: ("secret_argument", "secret_in"),
    Code.OUTSIDE_SIGNAL: ("signal",),
    Code.IPC_LEFT_BEHIND: ("linger",),
}


def report_seen(findings: Findings, name: str, seen: Seen) -> None:
    code = Code(seen.code)
    if any(findings.excused(kind, name) for kind in _EXCUSES.get(code, ())):
        return
    fault = Fault(code, name, place=seen.place, times=seen.times, detail=seen.detail)
    fault = fault._replace(target=seen.target, operation=seen.operation, program=seen.program)
    fault = fault._replace(span=seen.span)
    if code == Code.EVIDENCE_UNAVAILABLE and seen.operation:
        fault = fault._replace(advice=_advice_for(seen))
    shuts_gate = findings.phase == Phase.ATTESTATION and not findings.only_warns(fault)
    (findings.halt if code == Code.EVIDENCE_UNAVAILABLE or shuts_gate else findings.report)(fault)


def _advice_for(seen: Seen) -> str:
    """Why a call could not be judged. The observer's `detail` holds its own words alone."""
    from probe.kernel import advice, settings

    why = seen.detail or advice.for_unreadable_child(settings.read())
    return f"{why[0].upper()}{why[1:]}."


def report_left(findings: Findings, name: str, left: Left) -> None:
    if not findings.excused("linger", name):
        programs, count = ", ".join(sorted(set(left.programs))), len(left.programs)
        fault = Fault(Code.PROCESS_LEFT_BEHIND, name, times=count, program=programs, span=left.span)
        findings.report(fault)
