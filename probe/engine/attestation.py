"""Start the attesting children together, and open the gate once every one has passed."""

import socket
from contextlib import ExitStack
from typing import Any

from probe.engine.readiness import child_stdio
from probe.engine.wire import Wire
from probe.plan import placeholders
from probe.plan.rules import is_assigned
from probe.runtime.faults import Fault, Halt
from probe.runtime.launch import launch
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from probe.warden.messages import Open
from receipts.codes import Code


def pass_gate(run: Run) -> OpenGate:
    ports = _assign_ports(run)

    def expand(value: Any) -> Any:
        def value_of(name: str) -> str:
            return str(ports[name[5:]]) if name.startswith("port.") else run.value_of(name)

        return placeholders.expand(value, value_of)

    run.receipt.diagnostics.gate_opened = False
    for name, child in run.plan.children.items():
        if child.sinks:
            wire = run.wires[name] = Wire(run, name, child.sinks)
            argv, env, cwd = expand([child.command, child.env, child.cwd])
            stdio = child_stdio(run, name, child)
            wire.process = launch(run, name, argv, env, cwd, stdio, True, wire.path)
    if not run.wait(lambda: all(wire.sinks is not None for wire in run.wires.values())):
        for name, wire in run.wires.items():
            if wire.sinks is None:
                run.halt(Fault(Code.ATTESTATION_MISSING, name, detail="it stayed silent"))
    run.drain()
    for wire in run.wires.values():
        wire.recheck()
    run.note_signal()
    if run.receipt.findings or not run.warden.ask(Open(_permits(run, expand))) or run.halted:
        raise Halt
    run.receipt.diagnostics.gate_opened = True
    run.emit("GENESIS_PROBE_GATE_OPENED")
    return OpenGate(run, ports)


def _assign_ports(run: Run) -> dict[str, int]:
    """A free port for each child that must be told one. Binding reaches no one."""
    ports = {}
    with ExitStack() as held:
        for name, child in run.plan.children.items():
            if is_assigned(name, child):
                spare = held.enter_context(socket.socket())
                spare.bind(("127.0.0.1", 0))
                ports[name] = spare.getsockname()[1]
    return ports


def _permits(run: Run, expand: Any) -> list[tuple[Any, ...]]:
    """The fields of each `observe.addresses.Permit`."""
    return [
        (allow.kind, run.binding.allowed.get(at) or expand(allow.value), at)
        for at, allow in enumerate(run.plan.allow)
        if allow.kind in ("connect", "listen", "attempt")
    ]
