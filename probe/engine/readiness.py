"""Releases or starts each child once its `needs` are ready, and waits until all are."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from probe.engine import conditions
from probe.engine.wire import Wire
from probe.plan.model import Child
from probe.plan.rules import ports_in
from probe.runtime.faults import Halt, out_of_time
from probe.runtime.feature import Feature
from probe.runtime.launch import Processes, Stdio, pipes
from probe.runtime.loop import Task
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import Callbacks
from probe.runtime.run import Run
from probe.runtime.watch import Watch
from probe.secrets.finder import without_colour
from receipts.codes import Code

LOG_WINDOW = 4096


def child_stdio(
    processes: Processes, name: str, child: Child, features: Sequence[Feature]
) -> Stdio:
    """The streams for a child, with the watch for its log pattern."""
    pattern = child.ready and child.ready.log
    out, err = (_log_watch(processes, name, pattern) if pattern else Callbacks() for _ in range(2))
    return next(filter(None, (f.stdio(name, err) for f in features)), None) or pipes(out, err)


def bring_up(
    run: Run, gate: OpenGate, wires: Mapping[str, Wire], features: Sequence[Feature]
) -> None:
    for feature in features:
        feature.open(gate)
    plan, loop = run.plan, run.waiting.loop
    unstarted = {name: child for name, child in plan.children.items() if child.command}
    ready = set(plan.children) - set(unstarted)
    watches: dict[str, Watch] = {}
    tasks: dict[str, Task[None]] = {}
    wanted = ports_in(msgspec.to_builtins([plan.children, plan.steps, plan.providers, plan.hosts]))

    def advance() -> bool:
        for name, watch in list(watches.items()):
            if name not in tasks and (name not in wires or watch.process.said_ready):
                given = (plan.children[name], run.root, name in wanted, features)
                tasks[name] = loop.submit(partial(conditions.await_ready, gate, watch, *given))
            elif name in tasks and tasks[name].done:
                tasks.pop(name).result()
                if port := watches.pop(name).port:
                    gate.ports[name] = port
                ready.add(name)
        for name, child in list(unstarted.items()):
            if ready.issuperset(child.needs):
                start(name, unstarted.pop(name))
                watches[name] = Watch(gate, run.processes.named(name), lambda: run.findings.halted)
                loop.wake()
        return not unstarted and not watches

    def start(name: str, child: Child) -> None:
        if wire := wires.get(name):
            wire.release({secret: gate.secrets[secret] for secret in child.secrets}, gate.ports)
            return
        gate.check_told_ports(name, child.command, child.env)
        command = gate.expand(child.command or []), gate.expand(child.env), gate.expand(child.cwd)
        gate.launch(name, *command, child_stdio(run.processes, name, child, features), serves=True)

    if not run.waiting.until(advance):
        for name, watch in watches.items():
            detail = f"time ran out while waiting for {watch.awaited}"
            run.findings.halt(out_of_time(Code.CHILD_NOT_READY, name, detail))
        raise Halt
    for feature in features:
        feature.ready(gate)


def _log_watch(processes: Processes, name: str, pattern: str) -> Callbacks:
    search, window = re.compile(pattern, re.MULTILINE).search, b""

    def look(chunk: bytes) -> None:
        nonlocal window
        if not (process := processes.named(name)).said_ready:
            window = window[-LOG_WINDOW:] + chunk
            if search(without_colour(window).decode(errors="replace").replace("\r\n", "\n")):
                process.said_ready = True

    return Callbacks(raw=look)
