"""Holds any run against a lock, for `run --lock`."""

from pathlib import Path

from probe.audit import drift, lock
from probe.audit.lock import Behaviour, Entry
from probe.audit.render.words import drift_title
from probe.report import footprint
from probe.report.portable import Portable
from probe.runtime.faults import Fault, blocked
from probe.runtime.feature import Feature
from probe.runtime.run import Run
from receipts.codes import Code
from receipts.escaping import plain

MAX_DIFF_LINES = 8


class LockedRun(Feature):
    def __init__(self, path: Path, update: bool) -> None:
        """Raises InputError."""
        super().__init__()
        self._path, self._update, self._lock = path, update, lock.read(path, update)

    def prepare(self, run: Run) -> None:
        if run.receipt.level != "confined":
            raise blocked("--lock needs level confined; see `genesis-probe doctor`.")

    def collect(self, run: Run) -> None:
        if run.findings.halted or run.waiting.loop.signal:
            return  # The run has failed, and did not do all that it would have.
        unlisted = [
            n for n, c in run.plan.children.items() if c.mcp and n not in run.ledger.surfaces
        ]
        if unlisted or run.processes.totals.traces.omitted:
            lack = "it listed no tools in time" if unlisted else "its footprint is not whole"
            raise blocked(f"The run cannot be held against --lock: {lack}.", *unlisted[:1])
        locked, now = self._lock.plans.get(run.plan.name, {}), _entries(run)
        if self._update and run.receipt.findings:
            run.console.say("genesis-probe: the --lock was not updated, because the run failed.")
            return
        if self._update:
            self._accept(run, {n: lock.updated(locked.get(n), e, e.tools) for n, e in now.items()})
            return
        for name, entry in now.items():
            for change in drift.between(locked.get(name), entry):
                lines = [drift_title(change, ""), *map(plain, change.diff[:MAX_DIFF_LINES])]
                run.findings.report(Fault(Code.LOCK_DRIFT, name, detail="\n".join(lines)))

    def _accept(self, run: Run, entries: dict[str, Entry]) -> None:
        self._lock.plans[run.plan.name] = entries
        try:
            lock.write(self._path, self._lock)
        except OSError as error:
            advice = f"The --lock could not be written: {error.strerror}."
            run.findings.report(Fault(Code.CLEANUP_FAILED, advice=advice))


def _entries(run: Run) -> dict[str, Entry]:
    """For each child and command step. What happens during another step is its child's."""
    clean, entries = Portable(run).text, {}
    for name, actor in footprint.actors(run).items():
        if any(process.name == name for process in run.processes.all):
            tools = {
                str(tool.get("name")): Behaviour(
                    definition={k: v for k, v in tool.items() if k != "name"}
                )
                for tool in run.ledger.surfaces.get(name, ())
            }
            entries[name] = Entry(
                startup=lock.behaviour_of(footprint.steadied(actor, clean)), tools=tools
            )
    return entries
