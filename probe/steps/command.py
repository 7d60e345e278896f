"""Takes a step that runs a program to its end."""

from contextlib import ExitStack

from probe.plan.model import Step
from probe.runtime.faults import Halt, failed, out_of_time
from probe.runtime.feature import Feature, Taker
from probe.runtime.launch import pipes
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import CUT_ADVICE, Callbacks, output_cut
from probe.runtime.process import Process
from probe.runtime.run import Run
from probe.steps.caller import callers_stdio
from probe.steps.expect import satisfied
from probe.steps.job_control import JobControl
from probe.warden.messages import Signal
from probe.warden.stopping import CHILD_GRACE, HELPER_GRACE
from receipts.codes import Code
from receipts.jsonio import MAX_BYTES


class CommandSteps(Feature):
    @property
    def steps(self) -> dict[str, Taker]:
        return {"command": take}


def take(run: Run, gate: OpenGate, step: Step) -> None:
    name = str(step.name)
    gate.check_told_ports(name, step.command, step.env)
    argv, env, cwd = gate.expand(step.command or []), gate.expand(step.env), gate.expand(step.cwd)
    stdout = bytearray()

    def capture(chunk: bytes) -> None:
        stdout.extend(chunk)
        del stdout[:-MAX_BYTES]

    with ExitStack() as undo:
        if run.loaded.wraps:
            control = JobControl(run.waiting.loop)
            stdio = undo.enter_context(callers_stdio(run, control))
            process = gate.launch(name, argv, env, cwd, stdio)
            undo.enter_context(control.following(process))
        else:
            stdio = pipes(Callbacks(raw=capture) if step.expect else None)
            process = gate.launch(name, argv, env, cwd, stdio)
        _await_exit(run, process, step.timeout)
    # A daemon may hold the output open long after the command itself has ended.
    if not run.waiting.until(
        lambda: not process.open_streams, HELPER_GRACE if step.expect else 0.2
    ):
        run.waiting.until(lambda: not process.open_streams or not process.empty, HELPER_GRACE)
    if process.start_error or process.status != step.expect_exit:
        fault = process.ending(Code.STEP_FAILED)
        raise Halt(fault._replace(advice=CUT_ADVICE) if process.output_cut else fault)
    if process.output_cut:
        raise Halt(output_cut(process))
    if not satisfied(gate.expand(step.expect), [stdout.decode(errors="replace")]):
        raise Halt(failed(name, f"its output does not hold {step.expect!r}"))


def _await_exit(run: Run, process: Process, seconds: float | None) -> None:
    try:
        finished = run.waiting.until(lambda: process.exited, seconds)
    except Halt:
        if run.waiting.loop.signal:  # It gets the operator's signal, and a moment to say goodbye.
            run.processes.warden.ask(Signal(process.job, run.waiting.loop.signal))
            run.waiting.despite_halt(lambda: process.exited, CHILD_GRACE)
        raise
    if not finished:
        raise Halt(out_of_time(Code.STEP_FAILED, process.name, "time ran out while it was running"))
