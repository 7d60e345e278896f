"""Starts one server, records what it offers, and calls each of its tools in a period of its own."""

import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from probe.audit import arguments, decoys
from probe.audit.model import Calls, Outcome, Tool
from probe.audit.quiet import await_quiet
from probe.clients.closing import judge_stdio_servers
from probe.clients.exchange import Message
from probe.clients.plain import PlainSession
from probe.clients.session import Broken
from probe.clients.sessions import attach
from probe.kernel import procfs
from probe.runtime.faults import Fault, Halt, blocked
from probe.runtime.feature import Feature
from probe.runtime.launch import Stdio
from probe.runtime.open_gate import OpenGate
from probe.runtime.options import DEFAULT_WAIT
from probe.runtime.output import Callbacks
from probe.runtime.process import Process
from probe.runtime.run import Run
from probe.runtime.watch import LAST_WORDS, Watch
from probe.steps import surfaces
from probe.warden import census
from receipts.codes import Code

T = TypeVar("T")

#: For one server: entries in each of its lists, restarts, and seconds for all its calls.
MAX_LISTED, MAX_RESTARTS, MAX_SECONDS = 2_000, 10, 600.0
MAX_FAULTS, MAX_ERROR = 20_000, 300
#: How often, and for how many seconds, a server that limits its own rate is waited for.
MAX_PAUSES, PAUSE = 30, 1.1
_RATE_LIMITED = re.compile(r"(?i)rate.?limit")
_LISTS = (("resources/list", "resources"), ("resources/templates/list", "resourceTemplates"))
#: What makes things goes first and what removes them last, so that more calls find something.
_ORDER = (
    "create|add|write|new|open|init",
    "",
    "delete|move|rename|drop|clear|reset|close|stop|kill",
)


class Settings(NamedTuple):
    calls: Calls = "all"
    #: Seconds for one call.
    timeout: float = 10.0


class Exercise(Feature):
    def __init__(self, child: str, settings: Settings, given: dict[str, dict[str, Any]]) -> None:
        """`given` has the arguments that a plan supplies, by tool."""
        super().__init__()
        self.hello: Message = {}
        self.listed: list[Message] | None = None
        self.prompts: list[Message] = []
        self.resources: list[Message] = []
        self.tools: dict[str, Tool] = {}
        #: The tool of each step. A tool's name is the server's, so a receipt has only the step.
        self.tool_of: dict[str, str] = {}
        #: Each fault, with the step during which it came.
        self.faults: dict[tuple[Fault, str | None], None] = {}
        #: The name of each process that outlived the server, with the step that started it.
        self.leftovers: list[tuple[str, str | None]] = []
        #: Why some tools were not called, though they should have been.
        self.cut_short = ""
        self._child, self._settings, self._given = child, settings, given
        self._born: dict[int, str | None] = {}
        self._restarts, self._pauses, self._is_up = 0, 0, True

    def prepare(self, run: Run) -> None:
        self.run, run.findings.screen = run, self._note
        self._sessions: list[PlainSession] = []

    def stdio(self, child: str, err: Callbacks) -> Stdio:
        session, stdio = attach(self.run, child, err, PlainSession)
        self._sessions.append(session)
        return stdio

    def open(self, gate: OpenGate) -> None:
        try:
            decoys.plant(self.run.root, gate.secrets)
        except OSError as error:
            raise blocked(f"The decoys could not be planted: {error.strerror}.") from None
        self.run.resources.callback(self._close)

    def await_child(self, gate: OpenGate, watch: Watch) -> None:
        watch.awaited = "an MCP handshake and its lists"
        try:
            self._survey(self._sessions[-1])
        except Broken:
            with suppress(Halt):  # The news of a crash comes a moment later, and says more.
                deadline = self.run.waiting.loop.now() + LAST_WORDS
                watch.until(watch.awaited, lambda: self.run.waiting.loop.now() > deadline)
            raise watch.not_ready(self._sessions[-1].problem) from None

    def journey(self, gate: OpenGate) -> None:
        run = self.run
        self._process.serves = False  # From here on, a crash is a tool's outcome.
        surfaces.note(run, self._child, self.listed or [])
        self._settle(None)
        deadline = run.waiting.loop.now() + MAX_SECONDS
        for number, name in enumerate(self._to_call(), 1):
            if run.waiting.loop.now() > deadline:
                self.cut_short = f"its calls took more than the limit of {MAX_SECONDS:g} s"
            if self.cut_short or not self._revive(gate):
                raise Halt(Fault(Code.STEP_FAILED, self._child, detail=self.cut_short))
            step = run.findings.step = f"tool-{number}"
            self.tool_of[step] = name
            self._exercise(gate, name, self.tools[name])
            self._settle(step)
            run.findings.step = None

    @property
    def _process(self) -> Process:
        return self.run.processes.named(self._child)

    def _note(self, fault: Fault) -> bool:
        if len(self.faults) < MAX_FAULTS:
            self.faults[fault._replace(times=1), self.run.findings.step] = None
        else:
            self.cut_short = f"it gave more than the limit of {MAX_FAULTS:,} findings"
        return False

    def _survey(self, session: PlainSession) -> None:
        self.hello = session.greet()
        offers = self.hello.get("capabilities")
        offers = offers if isinstance(offers, dict) else {}
        listed = session.listed("tools/list", "tools", MAX_LISTED)
        if listed is None and "tools" in offers:
            raise Halt(
                Fault(Code.CHILD_NOT_READY, self._child, detail="it refused to list its tools")
            )
        if "prompts" in offers:
            self.prompts = session.listed("prompts/list", "prompts", MAX_LISTED) or []
        for method, key in _LISTS if "resources" in offers else ():
            self.resources += session.listed(method, key, MAX_LISTED) or []
        for entry in listed or ():
            name, definition = (
                str(entry.get("name")),
                {k: v for k, v in entry.items() if k != "name"},
            )
            if name in self.tools:  # A client may show either, so the lock must hold both.
                self.tools[name].definition.setdefault("listedAgainAs", []).append(definition)
            else:
                definition.pop("listedAgainAs", None)
                self.tools[name] = Tool(definition=definition)
        self.listed = listed or []

    def _to_call(self) -> list[str]:
        def rank(name: str) -> tuple[int, str]:
            fitting = [at for at in (2, 0) if re.search(_ORDER[at], name, re.IGNORECASE)]
            return next(iter(fitting), 1), name

        calls = self._settings.calls
        names = [
            n for n, t in self.tools.items() if calls == "all" or t.hint("readOnlyHint") is True
        ]
        given = [name for name in self._given if name in names]
        return [] if calls == "none" else [*given, *sorted(set(names) - set(given), key=rank)]

    def _exercise(self, gate: OpenGate, name: str, tool: Tool) -> None:
        """A tool that refuses its required arguments may want the optional ones too."""
        schema = tool.definition.get("inputSchema")
        tries = [arguments.make(schema, name, with_optional) for with_optional in (False, True)]
        tries = [self._given[name]] if name in self._given else tries[: 1 + (tries[0] != tries[1])]
        for given in tries:
            params = {
                "name": name,
                "arguments": gate.expand(given) if name in self._given else given,
            }
            outcome, error = self._call(params)
            if _RATE_LIMITED.search(error) and self._pauses < MAX_PAUSES:
                self._pauses += 1  # Otherwise the outcome would depend on the machine's speed.
                self.run.waiting.until(lambda: False, PAUSE)
                outcome, error = self._call(params)
            if tool.arguments is None or outcome != "refused":
                tool.outcome, tool.arguments, tool.error = outcome, given, error[:MAX_ERROR]
            if outcome != "refused":
                return

    def _call(self, params: Message) -> tuple[Outcome, str]:
        session = self._sessions[-1]
        try:
            answer = self._within(
                partial(session.request, "tools/call", params), self._settings.timeout
            )
        except Broken:
            self.run.waiting.until(lambda: self._process.exited, LAST_WORDS)
            ended = self._process.exited and self._process.ending(Code.CHILD_FAILED).detail
            self._end_server()
            return "crashed", ended or session.problem
        if answer is None:
            self._end_server()
            return "timed-out", ""
        result = answer.get("result")
        complete = isinstance(result, dict) and result.get("resultType", "complete") == "complete"
        if complete and not answer.get("error") and not answer["result"].get("isError"):
            return "answered", ""
        return "refused", self.run.tracked.finder.mask(_error_text(answer)[: 100 * MAX_ERROR])

    def _within(self, work: Callable[[], T], seconds: float) -> T | None:
        task = self.run.waiting.loop.submit(work)
        return task.result() if self.run.waiting.until(lambda: task.done, seconds) else None

    def _settle(self, step: str | None) -> None:
        for pid in await_quiet(self.run, self._process.keeper):
            self._born.setdefault(pid, step)
        self.run.processes.end_period(step)

    def _end_server(self) -> None:
        """What a call left half done must not be charged to the next tool."""
        self._is_up, process = False, self._process
        self._sessions[-1].close()
        for pid in () if process.exited else census.descendants((process.keeper,)):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        self.run.waiting.until(lambda: process.exited, DEFAULT_WAIT)

    def _revive(self, gate: OpenGate) -> bool:
        """Start the server again if it has ended. False if that fails, or is past the limit."""
        if self._is_up and not self._process.exited:
            return True
        self._restarts += 1
        if self._restarts > MAX_RESTARTS:
            self.cut_short = f"it hung or crashed more than the limit of {MAX_RESTARTS} times"
            return False
        child = self.run.plan.children[self._child]
        command = gate.expand(child.command or []), gate.expand(child.env), gate.expand(child.cwd)
        gate.launch(self._child, *command, self.stdio(self._child, Callbacks()))
        with suppress(Broken):
            self._is_up = False
            self._is_up = self._within(self._sessions[-1].greet, DEFAULT_WAIT) is not None
        self._settle(None)
        self.cut_short = "" if self._is_up else "it did not start again after a crash"
        return self._is_up

    def _close(self) -> None:
        run = self.run
        for session in self._sessions:
            session.close()
        own = [process for process in run.processes.all if process.name == self._child]
        judge_stdio_servers(own, run.findings, run.waiting)
        for pid in census.descendants(tuple(p.keeper for p in own if not p.empty)):
            with suppress(OSError):
                name = " ".join(procfs.field(f"/proc/{pid}/status", "Name"))
                self.leftovers.append((name, self._born.get(pid)))


def _error_text(answer: Message) -> str:
    error, result = answer.get("error"), answer.get("result")
    if isinstance(error, dict):
        return str(error.get("message"))
    content = result.get("content") if isinstance(result, dict) else None
    blocks = content if isinstance(content, list) else []
    return " ".join(str(block.get("text", "")) for block in blocks if isinstance(block, dict))
