"""Starts the attesting children together, and opens the gate once every one has passed."""

import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from probe.engine.readiness import child_stdio
from probe.engine.wire import Wire
from probe.plan.binding import Binding
from probe.plan.model import Plan
from probe.plan.placeholders import Placeholders
from probe.plan.rules import is_assigned
from probe.rules.addresses import Permit
from probe.runtime.faults import Fault, Halt
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from probe.warden.messages import Open
from receipts.codes import Code


def pass_gate(run: Run, wires: dict[str, Wire], features: Sequence[Feature]) -> OpenGate:
    """Fills `wires` as it goes, since cleanup needs them even if the gate stays shut."""
    ports = _assign_ports(run.plan)
    told = {f"port.{name}": str(port) for name, port in ports.items()}
    expand = Placeholders(
        run.loaded.folder, run.plan.vars, **run.placeholders.values, **told
    ).expand
    run.receipt.diagnostics.gate_opened = False
    for name, child in run.plan.children.items():
        if child.sinks:
            wire = Wire(run, len(wires), name, features)
            command = expand(child.command or []), expand(child.env), expand(child.cwd)
            stdio = child_stdio(run.processes, name, child, features)
            wire.serve(run.processes.start(name, *command, stdio, True, wire.path))
            wires[name] = wire
            run.waiting.drains.append(wire.drain)
    if not run.waiting.until(lambda: all(wire.sinks is not None for wire in wires.values())):
        for name, wire in wires.items():
            if wire.sinks is None:
                run.findings.halt(Fault(Code.ATTESTATION_MISSING, name, detail="it stayed silent"))
    run.waiting.drain()
    for wire in wires.values():
        wire.recheck()
    run.waiting.note_signal()
    permits = _permits(run.plan, run.binding, expand)
    if run.ledger.has_failed or not run.processes.warden.ask(Open(permits)) or run.findings.halted:
        raise Halt
    run.receipt.diagnostics.gate_opened = True
    run.console.emit("GENESIS_PROBE_GATE_OPENED")
    return OpenGate(run, ports)


def _assign_ports(plan: Plan) -> dict[str, int]:
    """A free port for each child that must be told one. Binding reaches no one."""
    ports = {}
    with ExitStack() as held:
        for name, child in plan.children.items():
            if is_assigned(name, child):
                spare = held.enter_context(socket.socket())
                spare.bind(("127.0.0.1", 0))
                ports[name] = spare.getsockname()[1]
    return ports


def _permits(plan: Plan, binding: Binding, expand: Callable[[str], str]) -> list[Permit]:
    return [
        Permit(allow.kind, binding.allowed.get(at) or expand(allow.value), at)
        for at, allow in enumerate(plan.allow)
        if allow.kind in ("connect", "listen", "attempt")
    ]
