"""Polling one child until it is ready. This runs on a thread, and changes no state of the run."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil
import tenacity

from probe.engine.faults import Fault, Halt
from probe.engine.open_gate import OpenGate, address_of
from probe.engine.process import Process
from probe.plan import placeholders
from probe.plan.model import Ready
from probe.plan.rules import in_root
from probe.warden import listeners, processes
from receipts.codes import Code

#: A program has settled when it has used no processor for QUIET seconds, or after PATIENCE.
QUIET, PATIENCE = 0.15, 5.0


def await_ready(
    gate: OpenGate, name: str, port_wanted: bool, lacking: dict[str, str]
) -> int | None:
    """Return the child's port, if it has one. `lacking[name]` says what is still awaited."""
    run, child, process = gate.run, gate.run.plan.children[name], gate.child(name)
    wire, ready = run.wires.get(name), child.ready or Ready()
    port = (wire and wire.port) or gate.ports.get(name)

    def until(what: str, holds: Callable[[], object]) -> None:
        def attempt() -> object:
            gone = process.empty and not process.open_streams
            if result := holds():
                return result
            if gone:
                raise Halt(process.ending(Code.CHILD_FAILED, f"while we waited for {what}"))
            return None

        lacking[name] = what
        _poll(attempt, lambda: run.halted)

    def listens() -> bool:
        nonlocal port
        holder = gate.holder("localhost", port, name) if port else "nobody"
        if holder == "stranger":
            detail = f"another program listens on its port, {port}"
            raise Halt(Fault(Code.CHILD_NOT_READY, name, detail=detail))
        own = {listener.port for listener in listeners.of_tree(process.keeper)}
        if not port and len(own) > 1:
            detail = f"it listens on {sorted(own)}; pass it {{port.{name}}} to say which is meant"
            raise Halt(Fault(Code.CHILD_NOT_READY, name, detail=detail))
        port = port or min(own, default=None)
        return port in own

    def url(template: str) -> str:
        text = placeholders.expand(
            template, lambda key: str(port) if key == f"port.{name}" else run.value_of(key)
        )
        until(f"a listener of its own at {text}", lambda: _held(gate, text, name))
        return str(text)

    if wire:
        if wire.port:
            until(f"a listener of its own on port {port}", listens)
        return port
    if ready.log:
        until("its log pattern", lambda: name in run.logged)
    if file := ready.file:
        until(f"the file {file}", lambda: os.path.lexists(f"{run.root}/{in_root(file)}"))
    if ready.exit:
        until("its exit", lambda: process.exit_code == 0)
    if ready.listen or (port_wanted and not (port and child.ready)):
        until("a listener of its own" + (f" on port {port}" if port else ""), listens)
    if ready.http:
        from probe.steps.http import answers

        page = url(ready.http)
        until(f"a status below 400 from {page}", lambda: _held(gate, page, name) and answers(page))
    if child.mcp:
        from probe.steps.session import session_of

        session = session_of(gate, name, "" if child.mcp == "stdio" else url(child.mcp))

        def replies() -> bool:
            problem = session.connect()
            lacking[name] = f"an MCP reply ({problem})"
            return problem is None

        until("an MCP reply", replies)
    elif not child.ready and not port_wanted:
        lacking[name] = "it to finish starting"
        settle([process], lambda: run.halted)
    return port


def settle(jobs: list[Process], cancelled: Callable[[], bool]) -> None:
    """Let programs that give no sign of readiness get as far as they will by themselves."""
    began = quiet_since = time.monotonic()
    before: object = None

    def settled() -> bool:
        nonlocal before, quiet_since
        usage, busy = {}, any(job.pid is None for job in jobs)
        for process in processes.descendants(*(job.keeper for job in jobs if not job.empty)):
            with suppress(psutil.Error):
                usage[process.pid] = process.cpu_times()[:2]
                busy |= process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        now = time.monotonic()
        if busy or usage != before:
            before, quiet_since = usage, now
        return all(job.empty for job in jobs) or now - quiet_since > QUIET or now - began > PATIENCE

    _poll(settled, cancelled)


def _held(gate: OpenGate, url: str, name: str) -> bool:
    return gate.holder(*address_of(url), name) == "run"


def _poll(attempt: Callable[[], object], cancelled: Callable[[], bool]) -> None:
    def give_up(_: object) -> None:
        raise Halt

    tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: not result),
        wait=tenacity.wait_exponential(multiplier=0.005, max=0.1),
        stop=lambda _: cancelled(),
        retry_error_callback=give_up,
    )(attempt)
