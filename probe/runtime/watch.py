"""Polls one child until a condition holds. This runs on a thread, and changes no state of a run."""

import time
from collections.abc import Callable
from contextlib import suppress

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


class Watch:
    """A method that waits raises `Halt` if the child ends first, or once `cancelled` holds."""

    def __init__(self, gate: OpenGate, process: Process, cancelled: Callable[[], bool]) -> None:
        self.process, self.name, self.port = process, process.name, gate.ports.get(process.name)
        #: What is being waited for, to say if time runs out.
        self.awaited = "its `ready` message"
        self._gate, self._cancelled = gate, cancelled

    def until(self, what: str, holds: Callable[[], object]) -> None:
        def attempt() -> object:
            gone = self.process.empty and not self.process.open_streams
            if result := holds():
                return result
            if gone:
                raise Halt(self.process.ending(Code.CHILD_FAILED, f"while we waited for {what}"))
            return None

        self.awaited = what
        _poll(attempt, self._cancelled)

    def listener(self) -> None:
        def listens() -> bool:
            if self.port is None:
                return bool(self._own_ports())
            self._holds("localhost", self.port, self.name)
            return self.port in self._own_ports()

        self.until("a listener of its own" + f" on port {self.port}" * bool(self.port), listens)

    def discover_port(self) -> None:
        """A server may try a port and drop it, or open several, so it gets to finish first."""

        def found() -> bool:
            if not self._own_ports():
                return False
            settle([self.process], self._cancelled, DISCOVERY)
            if len(own := sorted(self._own_ports())) > 1:
                which = f"pass it {{port.{self.name}}} to say which is meant"
                raise self.not_ready(f"it listens on the ports {own}; {which}")
            self.port = next(iter(own), None)
            return self.port is not None

        self.until("a listener of its own", found)

    def idle(self) -> None:
        self.awaited = "it to finish starting"
        settle([self.process], self._cancelled)

    def own_url(self, template: str) -> str:
        """Wait until the child listens at a URL of the plan, and return that URL."""
        url = self._gate.expand(template, {self.name: self.port} if self.port else {})
        self.until(f"a listener of its own at {url}", lambda: self.holds_url(url, template))
        return url

    def holds_url(self, url: str, template: str) -> bool:
        if not (address := address_of(url)):
            raise self.not_ready("its URL names no loopback address with a valid port")
        return self._holds(*address, owner_of(template, self.name))

    def not_ready(self, detail: str) -> Halt:
        return Halt(Fault(Code.CHILD_NOT_READY, self.name, detail=detail))

    def _holds(self, host: str, port: int, owner: str | None) -> bool:
        """A listener of its own that closes as we look reads as a stranger's, so we look twice."""
        for _ in range(2):
            if (holder := self._gate.holder(host, port, owner)) != "stranger":
                return holder == "run"
        raise self.not_ready(f"another program listens on its port, {port}; nothing was sent")

    def _own_ports(self) -> set[int]:
        return {listener.port for listener in listeners.of_tree(self.process.keeper)}


def settle(jobs: list[Process], cancelled: Callable[[], bool], patience: float = PATIENCE) -> None:
    """Let programs that give no sign of readiness get as far as they will by themselves."""
    import psutil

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
    import tenacity

    def give_up(_: object) -> None:
        raise Halt

    tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: not result),
        wait=tenacity.wait_exponential(multiplier=0.005, max=0.1),
        stop=lambda _: cancelled(),
        retry_error_callback=give_up,
    )(attempt)
