"""Follows the agents' turns as they go, for the --transcript file and for a watched terminal.

The observer knows nothing of tool calls. So the footprint is cut when a call is allowed, and again
when the agent next turns to its model or has another call allowed. That stretch is the call's.
"""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from probe.agents.masking import masked
from probe.agents.progress import progress
from probe.agents.tools.hookserver import Call
from probe.agents.tools.paths import FileUse
from probe.agents.tools.toolgate import Decision
from probe.agents.vendors.adapter import Adapter
from probe.agents.vendors.record import parse
from probe.egress.proxy import Proxy
from probe.report import footprint
from probe.report.private import describe
from probe.runtime.console import write_all
from probe.runtime.contacts import Contact
from probe.runtime.faults import Fault
from probe.runtime.run import Run
from receipts import agents, jsonio
from receipts import transcript as lines
from receipts.codes import Code

#: Seconds that a request to the model waits for the cut. Past that, the cut only comes late.
CUT_PATIENCE = 2.0


class Agent(Protocol):
    """What a recorder needs to know of one."""

    name: str
    home: Path
    adapter: Adapter
    proxy: Proxy
    record: agents.Agent


class _Turn(NamedTuple):
    number: int
    agent: Agent


class Recorder:
    """Use it on the main thread only. With no file and nobody watching, it does nothing."""

    def __init__(self, run: Run) -> None:
        self._run, self._file = run, None
        self._is_on = bool(run.options.transcript) or run.console.watched
        self._turn: _Turn | None = None
        self._turns = self._calls = 0
        #: The calls that were allowed since the agent last turned to its model.
        self._running: list[int] = []
        self._problems: list[lines.Problem] = []
        self._contacts: Counter[Contact] = Counter()
        self._unread = bytearray()
        if not self._is_on:
            return
        if target := run.options.transcript:
            try:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                self._file = os.open(os.path.realpath(target), flags, 0o600)
            except OSError as error:
                run.findings.halt(_unwritten(error))
        self._write(lines.Start(lines.SCHEMA, run.receipt.run_id, run.plan.name))
        run.findings.listeners.append(self._hear)
        run.after_receipt.append(self._end)

    @contextmanager
    def turn(self, agent: Agent, prompt: str) -> Iterator[None]:
        if not self._is_on:
            yield
            return
        run, completed = self._run, False
        self._turns += 1
        self._turn, names = _Turn(self._turns, agent), (self._turns, agent.name)
        self._unread.clear()
        run.processes.end_period(run.findings.step)
        self._contacts = run.ledger.contacts.copy()
        self._write(lines.Prompt(*names, agent.record.agent, run.findings.step, prompt))
        usual, agent.proxy.on_request = agent.proxy.on_request, self._before_request
        try:
            yield
            completed = True
        finally:
            agent.proxy.on_request = usual
            self.rest()
            self._turn = None
            self._write(lines.Done(*names, completed))

    def output(self, chunk: bytes) -> None:
        """A piece of the agent's stdout, which has its replies."""
        if not self._turn:
            return
        self._unread += chunk
        if b"\n" in chunk:
            *whole, self._unread = self._unread.split(b"\n")
            number, agent = self._turn
            for row in parse(map(bytes, whole)):
                for text in agent.adapter.replies(row):
                    self._write(lines.Reply(number, agent.name, text))

    def call(self, call: Call, decision: Decision, files: FileUse | None) -> None:
        """Before the agent hears the decision."""
        if not self._turn:
            return
        self._calls += 1
        if decision.allowed:
            self._cut()
            self._running.append(self._calls)
        self._write(
            lines.Call(
                turn=self._turn.number,
                agent=self._turn.agent.name,
                call=self._calls,
                tool=call.tool,
                arguments=call.arguments,
                paths=(files and files.paths) or [],
                decision="allowed" if decision.allowed else "denied",
                reason=decision.reason,
                asked=decision.asks,
            )
        )

    def rest(self) -> None:
        """No call is running any more."""
        try:
            self._cut()
        finally:
            self._running = []

    def _before_request(self, holder: str) -> None:
        """On a thread of the proxy."""
        done, turn = threading.Event(), self._turn

        def cut() -> None:
            if self._turn is turn:
                self.rest()
            done.set()

        if turn and holder == turn.agent.name and self._running:
            self._run.waiting.loop.post(cut)
            done.wait(CUT_PATIENCE)

    def _cut(self) -> None:
        if not self._turn:
            return
        run, (number, agent) = self._run, self._turn
        known = len(run.processes.periods)
        if not run.processes.warden.lost:
            run.processes.end_period(run.findings.step)
            run.processes.sync()
        contacts, self._contacts = run.ledger.contacts - self._contacts, run.ledger.contacts.copy()
        done = footprint.of([traces for _, traces in run.processes.periods[known:]], [*contacts])
        own = re.compile(rf"\{{root\}}/{re.escape(agent.home.name)}(/.*)?|{agent.adapter.SCRATCH}")
        files = [lines.File(f.path, f.change) for f in done.files if not own.fullmatch(f.path)]
        hosts = [lines.Host(host.host, host.port, host.secrets) for host in done.hosts]
        problems, self._problems = self._problems, []
        if self._running:
            *others, call = self._running
            found = lines.Effects(
                number, agent.name, call, others, problems, files, hosts, done.programs
            )
            self._write(found)
        elif files or hosts:  # Its programs are those of the agent's start, and of the hook.
            self._write(lines.Effects(number, agent.name, None, [], [], files, hosts, []))

    def _hear(self, fault: Fault) -> None:
        is_warning, detail = self._run.findings.only_warns(fault), describe(fault) or fault.advice
        problem = lines.Problem(fault.code.value, is_warning, fault.child, detail)
        if not self._running or fault.code in (Code.PROBE_INTERRUPTED, Code.BUDGET_EXCEEDED):
            self._write(lines.Finding(problem))
        elif problem not in self._problems:
            self._problems.append(problem)

    def _end(self) -> None:
        receipt, file = self._run.receipt, self._file
        if file is None:
            return
        self._file = None
        try:
            end = lines.End(receipt.status, receipt.error.code.value if receipt.error else None)
            write_all(file, msgspec.json.encode(end) + b"\n")
            os.close(file)
        except OSError as error:  # The receipt is written, so this can be no finding.
            self._run.console.say(f"genesis-probe: {_unwritten(error).advice}")

    def _write(self, line: lines.AnyLine) -> None:
        run = self._run
        fields = msgspec.structs.asdict(line)
        for name in fields.keys() - {"at", "schema", "run_id", "decision"}:
            setattr(line, name, _masked_field(fields[name], run))
        if run.console.watched:
            for text in progress(line, self._turn is not None):
                run.console.say(text)
        if (file := self._file) is not None:
            try:
                write_all(file, jsonio.visible(msgspec.json.encode(line)) + b"\n")
            except OSError as error:
                self._file = None
                with suppress(OSError):
                    os.close(file)
                run.findings.halt(_unwritten(error))


def _masked_field(value: object, run: Run) -> object:
    if isinstance(value, msgspec.Struct):
        return type(value)(*(_masked_field(v, run) for v in msgspec.structs.astuple(value)))
    if isinstance(value, list) and value and isinstance(value[0], msgspec.Struct):
        return [_masked_field(item, run) for item in value]
    return value if isinstance(value, int | None) else masked(value, run.tracked.finder)


def _unwritten(error: OSError) -> Fault:
    advice = f"The --transcript could not be written: {error.strerror}."
    return Fault(Code.CLEANUP_FAILED, advice=advice)
