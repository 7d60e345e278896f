"""Taking the plan's steps in order. The first that fails ends the run."""

import time
from functools import partial
from importlib import import_module

from probe.plan.model import Step
from probe.runtime.faults import Fault, Halt
from probe.runtime.open_gate import OpenGate
from receipts import verdict
from receipts.codes import Code, Phase
from receipts.model import StepRecord


def take_steps(gate: OpenGate) -> None:
    run = gate.run
    for step in run.plan.steps:
        record = StepRecord(str(step.name), step.kinds[0], "running", 0)
        run.receipt.steps.append(record)
        run.step, began = step.name, time.monotonic()
        with run.guard():
            _take(gate, step)
        with run.guard():
            run.drain()
        own = [finding for finding in run.receipt.findings if finding.step == step.name]
        record.outcome = verdict.outcome_of(Phase.JOURNEY, own)
        record.duration_ms = round((time.monotonic() - began) * 1000)
        run.step = None
        if run.halted:
            raise Halt
    if not run.plan.steps and run.options.mode == "run":
        # With nothing to wait for, the children would be stopped before they had done anything.
        from probe.engine.conditions import settle

        task = run.loop.submit(partial(settle, run.processes, lambda: run.halted))
        run.wait(lambda: task.done)
    for feature in run.features:
        feature.journey(gate)


def failed(child: str | None, detail: str) -> Fault:
    return Fault(Code.STEP_FAILED, child, detail=detail)


def _take(gate: OpenGate, step: Step) -> None:
    if step.kinds[0] in ("command", "mcp", "http"):
        import_module(f"probe.steps.{step.kinds[0]}").take(gate, step)
    else:
        for feature in gate.run.features:
            feature.step(gate, step)
