"""Takes the plan's steps in order. The first that fails ends the run."""

import time
from collections.abc import Sequence
from functools import partial

from probe.runtime.faults import Halt
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from probe.runtime.watch import settle
from receipts import verdict
from receipts.codes import Phase
from receipts.model import StepRecord


def take_steps(run: Run, gate: OpenGate, features: Sequence[Feature]) -> None:
    findings, waiting = run.findings, run.waiting
    takers = {kind: take for feature in features for kind, take in feature.steps.items()}
    for step in run.plan.steps:
        record = StepRecord(str(step.name), step.kinds[0], "running", 0)
        run.receipt.steps.append(record)
        findings.step, began = step.name, time.monotonic()
        with findings.guard():
            if not step.command:  # A command has processes of its own to be charged.
                run.processes.end_period(None)
            takers[record.kind](run, gate, step)  # A kind that no feature takes fails here.
            for feature in features:
                feature.after_step(step)
        with findings.guard():
            if not step.command:
                run.processes.end_period(step.name)
            waiting.drain()
        own = [finding for finding in run.receipt.findings if finding.step == step.name]
        record.outcome = verdict.outcome_of(Phase.JOURNEY, own)
        record.duration_ms = round((time.monotonic() - began) * 1000)
        findings.step = None
        if findings.halted:
            raise Halt
    if not run.plan.steps and run.options.mode == "run":
        # With nothing to wait for, the children would be stopped before they had done anything.
        task = waiting.loop.submit(partial(settle, run.processes.all, lambda: findings.halted))
        waiting.until(lambda: task.done)
    for feature in features:
        feature.journey(gate)
