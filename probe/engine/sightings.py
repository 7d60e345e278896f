"""What each event from the warden means for the run."""

from typing import TYPE_CHECKING, Any

from probe.engine.faults import Fault
from probe.engine.process import Process
from probe.warden import messages
from receipts.codes import Code, Phase

if TYPE_CHECKING:
    from probe.engine.run import Run


def hear(run: "Run", event: Any) -> None:
    if isinstance(event, messages.Used):
        run.receipt.allowances[event.allowance].used = True
        run.ledger.checkpoint()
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
        case messages.Seen(_, code, place, target, operation, program, times):
            fault = Fault(Code(code), process.name, None, place, None, times)
            fault = fault._replace(target=target, operation=operation, program=program)
            fatal = (
                fault.code == Code.EVIDENCE_UNAVAILABLE or run.current_phase == Phase.ATTESTATION
            )
            (run.halt if fatal else run.report)(fault)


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
