"""Records what the gateway sees, from any thread: faults, counts and private contacts."""

import threading
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from probe.runtime.contacts import Contact
from probe.runtime.faults import Fault
from probe.runtime.run import Run
from receipts.codes import Code

#: Distinct contacts that keep their request line and excerpt, and distinct contacts in all.
MAX_DETAILED, MAX_CONTACTS = 1000, 10_000

Counted = Literal["requests", "unmatched", "failed", "refused", "unread"]


class Visit(NamedTuple):
    """Who is calling whom."""

    actor: str
    program: str
    #: With any secret in it masked.
    host: str
    #: None for a look-up.
    port: int | None
    table: str | None
    #: The step during which the look-up, connection or request began.
    step: str | None
    span: int

    @property
    def target(self) -> str:
        return f"{self.host}:{self.port}" if self.port is not None else self.host

    def fault(self, code: Code, detail: str = "") -> Fault:
        return Fault(code, self.actor, place="remote", detail=detail, span=self.span)


class Journal:
    def __init__(self, run: Run) -> None:
        #: Each step, with each table that got a request during it.
        self.called: set[tuple[str | None, str]] = set()
        self._findings, self._loop = run.findings, run.waiting.loop
        self._contacts, self._allowances = run.ledger.contacts, run.receipt.allowances
        self._uses = {use.name: use for use in run.receipt.hosts}
        self._lock, self._closed = threading.Lock(), False

    @property
    def step(self) -> str | None:
        return self._findings.step

    def report(self, fault: Fault) -> None:
        self._on_main_thread(lambda: self._findings.report(fault))

    def halt(self, fault: Fault) -> None:
        self._on_main_thread(lambda: self._findings.halt(fault))

    def use(self, allowance: int) -> None:
        self._allowances[allowance].used = True

    def deny(self, visit: Visit, operation: str) -> None:
        fault = visit.fault(Code.NETWORK_DENIED)._replace(target=visit.target)
        self.report(fault._replace(operation=operation, program=visit.program))

    def misdirected(self, visit: Visit, secrets: Collection[str], where: str, code: Code) -> None:
        for name in sorted(secrets):
            detail = f"{visit.program} put the secret `{name}` in {where} {visit.target}"
            self.report(visit.fault(code, detail))

    def unread(self, visit: Visit, why: str, excuse: int | None) -> None:
        """Say that content was not checked. `excuse` is the allowance that covers that, if any."""
        self.count(visit, "unread")
        if excuse is not None:
            self.use(excuse)
            return
        detail = f"{visit.program} called {visit.target}, but {why}"
        self.report(visit.fault(Code.TRAFFIC_UNREAD, detail)._replace(target=visit.target))

    def count(self, visit: Visit, what: Counted) -> None:
        if not visit.table:
            return
        with self._lock:
            if self._closed:
                return
            use = self._uses[visit.table]
            setattr(use, what, getattr(use, what) + 1)
        if what == "requests" and (key := (visit.step, visit.table)) not in self.called:
            self.called.add(key)
            self._loop.wake()

    def delivered(self, visit: Visit, secrets: Collection[str]) -> None:
        if visit.table and secrets:
            with self._lock:
                use = self._uses[visit.table]
                use.secrets = sorted({*use.secrets, *secrets})

    def contact(
        self,
        visit: Visit,
        outcome: str,
        secrets: Collection[str] = (),
        request: str = "",
        excerpt: str = "",
    ) -> None:
        who = (visit.actor, visit.step, visit.program, visit.host, visit.port)
        entry = Contact(*who, request, outcome, tuple(sorted(secrets)), excerpt)
        with self._lock:
            if entry not in self._contacts and len(self._contacts) >= MAX_DETAILED:
                entry = entry._replace(request="", excerpt="")
            if not self._closed and (entry in self._contacts or len(self._contacts) < MAX_CONTACTS):
                self._contacts[entry] += 1

    def close(self) -> None:
        """Call it on the main thread. What a straggling thread says after this is dropped."""
        with self._lock:
            self._closed = True
        self._loop.run_posted()

    def _on_main_thread(self, work: Callable[[], None]) -> None:
        if threading.current_thread() is threading.main_thread():
            work()
        elif not self._closed:
            self._loop.post(work)
