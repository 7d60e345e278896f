"""Adds what a rehearsal and a live run share to the engine: the journey, oracle and telemetry."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from children import profile
from probe.genesis.app import App
from probe.genesis.oracle import Truth
from probe.genesis.preload import Preload
from probe.runtime.faults import Fault, Halt, blocked, out_of_time
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.options import DEFAULT_WAIT
from probe.runtime.run import Run
from receipts.codes import Code
from receipts.fields import is_name
from receipts.proof import PROFILE, TOOLS

if TYPE_CHECKING:
    from children.link import Link

T = TypeVar("T")

CLIENT_NAME = "genesis-probe"
_SEVERAL = Fault(Code.TOPOLOGY_MISMATCH, "bridge", detail="it has another worker than the app's")


class Stack(Feature):
    """A subclass concludes the run, starting from `read_oracle`."""

    run: Run

    def __init__(self, app: App) -> None:
        self.app = app
        #: The outline that the server gave the runner.
        self.answer: list[str] | None = None
        self._workers = 0
        self._laid_out = False

    def prepare(self, run: Run) -> None:
        self.run = run
        run.receipt.app, run.receipt.profile = self.app.name, PROFILE
        if self.app.missing:
            raise blocked(self.app.missing)
        if self.app.neo_version and is_name(self.app.neo_version):
            run.receipt.versions.programs["neo.mjs"] = self.app.neo_version
        Preload().start()

    def hear(self, child: str, message: dict[str, Any]) -> None:
        if (child, message["type"]) == ("bridge", "workers"):
            self._workers = message["count"]
            if found := re.search(r"Chrome/([0-9.]{1,32})", message["userAgent"]):
                self.run.receipt.versions.programs["chromium"] = found[1]

    def ready(self, gate: OpenGate) -> None:
        from probe.genesis import worker

        late = out_of_time(Code.CHILD_NOT_READY, self.app.child, "the app had no complete tree")
        if not self.wait(lambda: self._workers):
            raise Halt(late._replace(detail="the app never registered with the bridge"))
        link, name, seconds = self._link(gate), self.app.name, self._seconds
        if not self._read(lambda: worker.await_layout(link, name, seconds), late):
            raise Halt(late)
        self._laid_out = True

    def journey(self, gate: OpenGate) -> None:
        from probe.clients.sessions import server_of
        from probe.genesis import journey

        server = server_of(self.run, gate, "server", self.endpoint(gate), "runner_bearer")
        late = out_of_time(Code.STEP_FAILED, "server", "the server did not answer in time")
        try:
            self.answer = self.run.waiting.call(
                lambda: journey.take(server, CLIENT_NAME), late, self._seconds
            )
        except journey.JourneyError as error:
            self.run.waiting.drain()
            self.check_children()
            raise Halt(Fault(error.code, "server", detail=str(error))) from None
        self.run.receipt.tools = list(TOOLS)
        self.run.receipt.versions.programs["mcp"] = journey.SDK_VERSION

    def read_oracle(self, gate: OpenGate) -> Truth:
        from probe.genesis import worker

        link = self._link(gate)
        lost = Fault(Code.CHILD_FAILED, self.app.child, detail="the app no longer gives its tree")
        late = out_of_time(lost.code, lost.child, lost.detail)
        if not (outline := self._read(lambda: worker.read(link), late)):
            raise Halt(lost)
        return Truth(outline)

    def announce(self, gate: OpenGate, truth: Truth) -> None:
        """Publish the commitment, which the receipt must already hold."""
        self.run.ledger.checkpoint()
        self.run.console.emit(
            "GENESIS_PROBE_LOCAL_READY",
            endpoint=self.endpoint(gate),
            appName=profile.APP_NAME,
            profile=PROFILE,
            tools=TOOLS,
            treeArguments=profile.TREE_ARGUMENTS,
        )
        self.run.console.emit("GENESIS_ORACLE_COMMITMENT", commitment=truth.sealed().commitment)

    def announce_reveal(self, truth: Truth) -> None:
        self.run.ledger.checkpoint()
        self.run.console.emit(
            "GENESIS_ORACLE_REVEAL", canonicalJson=truth.canonical_json, saltHex=truth.salt_hex
        )

    def collect(self, run: Run) -> None:
        from probe.genesis import telemetry

        database = Path(
            run.placeholders.expand(run.plan.children["server"].env["GENESIS_STACK_DATABASE"])
        )
        if not run.processes.named("server").said_ready:
            return
        try:
            run.receipt.telemetry = telemetry.read(database)
        except telemetry.Damaged as damage:
            run.findings.report(Fault(Code.CHILD_FAILED, "server", "database", detail=str(damage)))
            return
        recorded = {row.tool for row in run.receipt.telemetry if row.success_count}
        if self.answer and not recorded.issuperset(TOOLS):
            detail = "the attested database lacks the journey's calls, so they went elsewhere"
            run.findings.report(Fault(Code.CHILD_FAILED, "server", "database", detail=detail))

    def endpoint(self, gate: OpenGate) -> str:
        return gate.expand("http://127.0.0.1:{port.server}/mcp")

    def wait(self, until: Callable[[], object]) -> bool:
        """Like `Run.wait`, but the stack must stay whole meanwhile."""

        def whole_and_done() -> object:
            self.check_children()
            return until()

        return self.run.waiting.until(whole_and_done)

    def check_children(self) -> None:
        """The engine lets a child exit with status 0, but none of these has a reason to."""
        if self.run.findings.halted:
            raise Halt
        for process in self.run.processes.all:
            if process.exited:
                raise Halt(process.ending(Code.CHILD_FAILED, "while the run needed it"))
        if self._workers > 1:
            raise Halt(_SEVERAL)
        if self._laid_out and not self._workers:
            raise Halt(Fault(Code.CHILD_FAILED, self.app.child, detail="its App Worker is gone"))

    @property
    def _seconds(self) -> float:
        return self.run.options.timeout or DEFAULT_WAIT

    def _link(self, gate: OpenGate) -> "Link":
        from children.link import Link

        return Link(int(gate.expand("{port.bridge}")), gate.secrets["bridge_token"])

    def _read(self, work: Callable[[], T], late: Fault) -> T:
        from probe.genesis.worker import NotOneWorker

        try:
            return self.run.waiting.call(work, late)
        except NotOneWorker:
            raise Halt(_SEVERAL) from None
