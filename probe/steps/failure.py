"""Whose fault it is when a child gives a step no answer."""

from probe.engine.conditions import LAST_WORDS
from probe.engine.journey import failed
from probe.runtime.faults import Halt
from probe.runtime.open_gate import OpenGate


def blame(gate: OpenGate, child: str | None, problem: str) -> Halt:
    """The step's failure. If the child has crashed, this raises that instead."""
    process = next((p for p in gate.run.processes if p.name == child), None)
    if process:
        gate.run.wait(lambda: process.exited, LAST_WORDS)
    return Halt(failed(child, problem))
