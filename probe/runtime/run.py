"""Puts the parts of one run together.

The engine's phases and a feature's hooks get the whole. What they call takes the part it needs.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from probe.plan.binding import Binding
from probe.plan.model import Loaded
from probe.plan.placeholders import Placeholders
from probe.runtime.console import Console
from probe.runtime.faults import Halt
from probe.runtime.findings import Findings
from probe.runtime.launch import Processes
from probe.runtime.ledger import Ledger
from probe.runtime.loop import Loop
from probe.runtime.options import Options
from probe.runtime.waiting import CLEANUP, Waiting
from probe.warden.lease import Lease
from receipts import verdict
from receipts.codes import Phase
from receipts.model import PhaseRecord

if TYPE_CHECKING:
    from probe.workspace.scope import Scope


class Run:
    def __init__(
        self,
        loaded: Loaded,
        binding: Binding,
        options: Options,
        ledger: Ledger,
        loop: Loop,
        lease: Lease,
        root: str,
        scope: "Scope | None" = None,
    ) -> None:
        """This forks the warden, so it comes before any thread or generated secret."""
        self.loaded, self.plan, self.binding, self.options = loaded, loaded.plan, binding, options
        self.ledger, self.receipt, self.lease, self.root = ledger, ledger.receipt, lease, root
        #: What the workspace stands in for, if the plan has one.
        self.scope = scope
        self.placeholders = Placeholders(loaded.folder, loaded.plan.vars, root=root)
        self.console = Console(options.events, loaded.wraps)
        self.findings = Findings(ledger, self.console, loaded.plan.allow)
        self.waiting = Waiting(loop, self.findings, options)
        self.processes = Processes(root, lease, ledger, self.findings, loop, binding.supplied)
        self.tracked = self.processes.tracked
        self.waiting.drains += [self.processes.sync, loop.run_posted]
        #: Closed when termination begins, before any child is signalled.
        self.resources = ExitStack()
        #: Called once the receipt is final, before the summary. None may raise.
        self.after_receipt: list[Callable[[], None]] = []

    @contextmanager
    def phase(self, name: Phase) -> Iterator[None]:
        """Whatever goes wrong inside becomes a finding of this phase, and leaves as `Halt`."""
        record, findings, waiting = PhaseRecord(name, "running", 0), self.findings, self.waiting
        self.receipt.phases.append(record)
        findings.phase, waiting.phase_began = name, waiting.loop.now()
        try:
            with findings.guard():
                self.console.begin(record)
                if name != Phase.ERASURE:
                    self.ledger.checkpoint()
                waiting.check()
                yield
            if self.processes.all and name not in CLEANUP:
                with findings.guard():
                    self.processes.sync()
        finally:
            record.outcome = verdict.outcome_of(name, self.receipt.findings)
            record.duration_ms = round((waiting.loop.now() - waiting.phase_began) * 1000)
            findings.phase = Phase.UNCLASSIFIED
            self.console.finish(record)
        if findings.halted and name not in CLEANUP:
            raise Halt
