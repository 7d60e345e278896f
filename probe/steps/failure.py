"""Decides whose fault it is when a child gives a step no answer."""

from probe.runtime.faults import Halt, failed
from probe.runtime.launch import Processes
from probe.runtime.waiting import Waiting
from probe.runtime.watch import LAST_WORDS


def blame(processes: Processes, waiting: Waiting, child: str | None, problem: str) -> Halt:
    """The step's failure. If the child has crashed, this raises that instead."""
    process = next((p for p in processes.all if p.name == child), None)
    if process:
        waiting.until(lambda: process.exited, LAST_WORDS)
    return Halt(failed(child, problem))
