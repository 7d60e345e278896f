"""Polling one child until it is ready. This runs on a thread, and changes no state of the run."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil
import tenacity

from probe.plan import placeholders
from probe.plan.model import Ready
from probe.plan.rules import in_root
from probe.runtime.faults import Fault, Halt
from probe.runtime.open_gate import OpenGate, address_of, owner_of
from probe.runtime.process import Process
from probe.warden import listeners, processes
from receipts.codes import Code

#: A program has settled when it has used no processor for QUIET seconds, or after PATIENCE.
QUIET, PATIENCE = 0.15, 5.0
#: The patience with a busy program that already has a listener.
DISCOVERY = 1.0
#: Seconds for the news of a crash to arrive; its connections break a moment earlier.
LAST_WORDS = 1.0


def await_ready(
    gate: OpenGate, name: str, port_wanted: bool, lacking: dict[str, str]
) -> int | None:
    """Return the child's port, if it has one. `lacking[name]` says what is still awaited."""
    watch, child = _Watch(gate, name, lacking), gate.run.plan.children[name]
    ready = child.ready or Ready()
    if child.mcp or ready.http:
        from probe.clients.session import preload

        lacking[name] = "the runner's own client to load"
        preload("probe.clients.streamable" if child.mcp else "probe.clients.http")
    if wire := gate.run.wires.get(name):
        if wire.port:
            watch.port = wire.port
            watch.listener()
        return watch.port
    if ready.log:
        watch.until("its log pattern", lambda: name in gate.run.logged)
    if file := ready.file:
        path = f"{gate.run.root}/{in_root(file)}"
        watch.until(f"the file {file}", lambda: os.path.lexists(path))
    if ready.exit:
        watch.until("its exit", lambda: watch.process.exit_code == 0)
    if port_wanted and not watch.port:
        watch.discover_port()
    elif ready.listen or (port_wanted and not child.ready):
        watch.listener()
    if ready.http:
        watch.page(ready.http)
    if child.mcp:
        watch.mcp_reply(child.mcp)
    elif not child.ready and not port_wanted:
        lacking[name] = "it to finish starting"
        settle([watch.process], lambda: gate.run.halted)
    return watch.port


class _Watch:
    """Each public method blocks until one condition holds, or raises `Halt`."""

    def __init__(self, gate: OpenGate, name: str, lacking: dict[str, str]) -> None:
        self.process, self.port = gate.child(name), gate.ports.get(name)
        self._gate, self._name, self._lacking = gate, name, lacking

    def until(self, what: str, holds: Callable[[], object]) -> None:
        def attempt() -> object:
            gone = self.process.empty and not self.process.open_streams
            if result := holds():
                return result
            if gone:
                raise Halt(self.process.ending(Code.CHILD_FAILED, f"while we waited for {what}"))
            return None

        self._lacking[self._name] = what
        _poll(attempt, lambda: self._gate.run.halted)

    def listener(self) -> None:
        def listens() -> bool:
            if self.port is None:
                return bool(self._own_ports())
            self._holds("localhost", self.port, self._name)
            return self.port in self._own_ports()

        self.until("a listener of its own" + f" on port {self.port}" * bool(self.port), listens)

    def discover_port(self) -> None:
        """A server may try a port and drop it, or open several, so it gets to finish first."""

        def found() -> bool:
            if not self._own_ports():
                return False
            settle([self.process], lambda: self._gate.run.halted, DISCOVERY)
            if len(own := sorted(self._own_ports())) > 1:
                which = f"pass it {{port.{self._name}}} to say which is meant"
                raise self._not_ready(f"it listens on the ports {own}; {which}")
            self.port = next(iter(own), None)
            return self.port is not None

        self.until("a listener of its own", found)

    def page(self, template: str) -> None:
        from probe.clients.http import fetch

        url = self._own_url(template)
        what = f"a status below 400 from {url}"

        def answers() -> bool:
            if not self._holds_url(url, template):
                return False
            response = fetch("GET", url, {}, None, lambda: None, lambda _: False, seconds=5)
            last = response if isinstance(response, str) else f"it answered {response.status}"
            self._lacking[self._name] = f"{what} ({last})"
            return not isinstance(response, str) and response.status < 400

        self.until(what, answers)

    def mcp_reply(self, template: str) -> None:
        from probe.clients.sessions import session_of

        url = "" if template == "stdio" else self._own_url(template)
        session = session_of(self._gate, self._name, url)

        give_up = math.inf

        def replies() -> bool:
            nonlocal give_up
            if session.connect():
                return True
            self._lacking[self._name] = f"an MCP reply ({session.problem})"
            if not session.may_retry:  # The news of a crash comes a moment later, and says more.
                give_up = min(give_up, time.monotonic() + (0 if url else LAST_WORDS))
            if time.monotonic() >= give_up:
                raise self._not_ready(f"it gave no MCP handshake: {session.problem}")
            return False

        self.until("an MCP reply", replies)

    def _own_url(self, template: str) -> str:
        def value_of(key: str) -> str:
            return str(self.port) if key == f"port.{self._name}" else self._gate.run.value_of(key)

        url: str = placeholders.expand(template, value_of)
        self.until(f"a listener of its own at {url}", lambda: self._holds_url(url, template))
        return url

    def _holds_url(self, url: str, template: str) -> bool:
        if not (address := address_of(url)):
            raise self._not_ready("its URL names no loopback address with a valid port")
        return self._holds(*address, owner_of(template, self._name))

    def _holds(self, host: str, port: int, owner: str | None) -> bool:
        """A listener of its own that closes as we look reads as a stranger's, so we look twice."""
        for _ in range(2):
            if (holder := self._gate.holder(host, port, owner)) != "stranger":
                return holder == "run"
        raise self._not_ready(f"another program listens on its port, {port}; nothing was sent")

    def _own_ports(self) -> set[int]:
        return {listener.port for listener in listeners.of_tree(self.process.keeper)}

    def _not_ready(self, detail: str) -> Halt:
        return Halt(Fault(Code.CHILD_NOT_READY, self._name, detail=detail))


def settle(jobs: list[Process], cancelled: Callable[[], bool], patience: float = PATIENCE) -> None:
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
        return all(job.empty for job in jobs) or now - quiet_since > QUIET or now - began > patience

    _poll(settled, cancelled)


def _poll(attempt: Callable[[], object], cancelled: Callable[[], bool]) -> None:
    def give_up(_: object) -> None:
        raise Halt

    tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: not result),
        wait=tenacity.wait_exponential(multiplier=0.005, max=0.1),
        stop=lambda _: cancelled(),
        retry_error_callback=give_up,
    )(attempt)
