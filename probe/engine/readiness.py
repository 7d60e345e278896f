"""Release or start each child once its `needs` are ready, and wait until all are."""

import re
from functools import partial

import msgspec

from probe.plan.model import Child
from probe.plan.rules import ports_in
from probe.runtime.faults import Halt, out_of_time
from probe.runtime.launch import Stdio, pipes
from probe.runtime.loop import Task
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import Callbacks
from probe.runtime.run import Run
from probe.secrets.finder import without_colour
from receipts.codes import Code

LOG_WINDOW = 4096


def child_stdio(run: Run, name: str, child: Child) -> Stdio:
    """Pipes for a child, with the watch for its log pattern and its stdio MCP session."""
    pattern = child.ready and child.ready.log
    out, err = (_log_watch(run, name, pattern) if pattern else Callbacks() for _ in range(2))
    if child.mcp != "stdio":
        return pipes(out, err)
    from probe.clients.closing import close_stdio_servers
    from probe.clients.sessions import open_stdio

    if not any(run.plan.children[other].mcp == "stdio" for other in list(run.sessions)):
        run.resources.callback(close_stdio_servers, run)
    return open_stdio(run, name, err)


def bring_up(gate: OpenGate) -> None:
    run = gate.run
    for feature in run.features:
        feature.open(gate)
    waiting = {name: child for name, child in run.plan.children.items() if child.command}
    probes: dict[str, Task[int | None] | None] = {}
    ready = set(run.plan.children) - set(waiting)
    lacking: dict[str, str] = {}
    wanted = ports_in(msgspec.to_builtins([run.plan.children, run.plan.steps, run.plan.providers]))

    def advance() -> bool:
        for name, task in list(probes.items()):
            if task is None and (name not in run.wires or run.wires[name].ready):
                from probe.engine.conditions import await_ready

                probes[name] = run.loop.submit(
                    partial(await_ready, gate, name, name in wanted, lacking)
                )
            elif task and task.done:
                if port := task.result():
                    gate.ports[name] = port
                ready.add(name)
                del probes[name]
        for name, child in list(waiting.items()):
            if ready.issuperset(child.needs):
                _start(gate, name, waiting.pop(name))
                probes[name] = None
                run.loop.wake()
        return not waiting and not probes

    if not run.wait(advance):
        for name in probes:
            detail = f"time ran out while waiting for {lacking.get(name, 'its `ready` message')}"
            run.halt(out_of_time(Code.CHILD_NOT_READY, name, detail))
        raise Halt
    for feature in run.features:
        feature.ready(gate)


def _start(gate: OpenGate, name: str, child: Child) -> None:
    if wire := gate.run.wires.get(name):
        wire.release({secret: gate.secrets[secret] for secret in child.secrets}, gate.ports)
        return
    gate.check_told_ports(name, child.command, child.env)
    argv, env, cwd = (
        gate.expand(child.command or []),
        gate.expand(child.env),
        gate.expand(child.cwd),
    )
    gate.launch(name, argv, env, cwd, child_stdio(gate.run, name, child), serves=True)


def _log_watch(run: Run, name: str, pattern: str) -> Callbacks:
    search, window = re.compile(pattern, re.MULTILINE).search, b""

    def look(chunk: bytes) -> None:
        nonlocal window
        if name not in run.logged:
            window = window[-LOG_WINDOW:] + chunk
            if search(without_colour(window).decode(errors="replace").replace("\r\n", "\n")):
                run.logged.add(name)

    return Callbacks(raw=look)
