"""What each event from the warden means for the run."""

from typing import TYPE_CHECKING, Any

from probe.runtime.faults import Fault
from probe.runtime.process import Process
from probe.warden import messages
from receipts.codes import Code, Phase
from receipts.model import AllowanceKind

if TYPE_CHECKING:
    from probe.runtime.run import Run

#: The allowances that name a child or step, by the warning that they excuse.
_EXCUSES: dict[Code, tuple[AllowanceKind, ...]] = {
    Code.SECRET_IN_ARGUMENTS: ("secret_argument", "secret_in"),
    Code.OUTSIDE_SIGNAL: ("signal",),
    Code.IPC_LEFT_BEHIND: ("linger",),
}


def hear(run: "Run", event: Any) -> None:
    if isinstance(event, messages.Used):
        run.receipt.allowances[event.allowance].used = True
        run.ledger.checkpoint()
        return
    if isinstance(event, messages.Totals):
        run.totals, run.receipt.cancelled_calls = event, event.cancelled_calls
        return
    if isinstance(event, messages.Crashed):
        run.halt(Fault(Code.UNEXPECTED_FAILURE, detail=f"the warden failed with {event.bug}"))
        return
    process = run.processes[event.job]
    match event:
        case messages.Started(_, pid):
            process.pid = pid
        case messages.Emptied():
            process.empty = True
        case messages.Exited(_, code, error, stopped):
            process.exit_code, process.start_error = code, error
            if process.serves and not stopped:
                _child_exited(run, process)
        case messages.Left(_, programs) if not run.excused("linger", process.name):
            left = Fault(Code.PROCESS_LEFT_BEHIND, process.name, times=len(programs))
            run.report(left._replace(program=", ".join(sorted(set(programs)))))
        case messages.Seen():
            _seen(run, process.name, event)


def _seen(run: "Run", name: str, seen: messages.Seen) -> None:
    code = Code(seen.code)
    if any(run.excused(kind, name) for kind in _EXCUSES.get(code, ())):
        return
    fault = Fault(code, name, place=seen.place, times=seen.times, detail=seen.detail)
    fault = fault._replace(target=seen.target, operation=seen.operation, program=seen.program)
    shuts_gate = run.current_phase == Phase.ATTESTATION and not run.ledger.only_warns(fault)
    (run.halt if code == Code.EVIDENCE_UNAVAILABLE or shuts_gate else run.report)(fault)


def _child_exited(run: "Run", process: Process) -> None:
    wire = run.wires.get(process.name)
    if wire:
        wire.drain()
    if run.halted or run.loop.signal:
        return
    if wire and wire.sinks is None:
        run.halt(process.ending(Code.ATTESTATION_MISSING, "before it attested"))
    elif wire and not wire.ready:
        run.halt(process.ending(Code.CHILD_FAILED, "before it was ready"))
    elif process.exit_code:
        run.halt(process.ending(Code.CHILD_FAILED))
