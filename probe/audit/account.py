"""Puts a finished run's evidence together into one server's account, tool by tool."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from probe.audit import concerns
from probe.audit.exercise import Exercise
from probe.audit.model import Concern, Evidence, Server, Tool
from probe.report import footprint
from probe.report.footprint import Actor, File, Host
from probe.report.portable import Portable
from probe.report.private import describe
from probe.report.random_names import steadier, steady
from probe.runtime.faults import Fault
from probe.secrets.finder import without_colour
from receipts.codes import Code

OUTPUT_LINES = 8
#: After one of these, what the run saw may not be all that happened.
_FAILURES = (
    *(Code.CHILD_FAILED, Code.CHILD_NOT_READY, Code.STEP_FAILED, Code.EVIDENCE_UNAVAILABLE),
    *(Code.PROBE_INTERRUPTED, Code.SESSION_LIMIT_EXCEEDED, Code.CHILD_TERMINATION_UNVERIFIED),
    *(Code.CLEANUP_FAILED, Code.UNEXPECTED_FAILURE),
)
_UNCHECKED = (Code.TRAFFIC_UNREAD, Code.SECRET_SCAN_INCOMPLETE, Code.OUTSIDE_SIGNAL)


class Account:
    def __init__(self, done: Exercise, originals: Mapping[str, str]) -> None:
        self._done, self._run, self._portable = done, done.run, Portable(done.run, originals)
        self._names = {step: self._portable.text(name) for step, name in done.tool_of.items()}
        self._by_step = footprint.by_step(done.run, [None, *done.tool_of])
        #: Each fault, with its tool. Its `target` is portable.
        self.faults = [
            (fault._replace(target=self._path(fault.target)), self._names.get(step or ""))
            for fault, step in self._charged()
        ]
        self._of_tool: dict[str | None, list[Fault]] = defaultdict(list)
        for fault, name in self.faults:
            self._of_tool[name].append(fault)

    def server(self) -> Server:
        done, run, clean = self._done, self._run, self._portable.value
        about = done.hello.get("serverInfo")
        said = about.get("version") if isinstance(about, dict) else None
        server = Server(
            "audited",
            receipt=os.fsencode(run.ledger.files[0]).decode(errors="backslashreplace"),
            verdict=run.receipt.status,
            version=None if said is None else self._portable.text(str(said)),
            packages=run.receipt.packages,
            startup=self._actor(None),
            tools=dict(self._tools()),
            prompts=clean(done.prompts),
            resources=clean(done.resources),
        )
        if (instructions := done.hello.get("instructions")) is not None:
            server.instructions = self._portable.text(str(instructions))
        server.evidence = list(dict.fromkeys(self._evidence(server)))
        server.concerns = list(dict.fromkeys(Concern(e.kind, e.tool) for e in server.evidence))
        unchecked = (fault for fault, _ in self.faults if fault.code in _UNCHECKED)
        server.notes = list(dict.fromkeys(self._portable.text(describe(f)) for f in unchecked))[:20]
        if reason := self._why_failed():
            server.status, server.reason, server.output = "failed", reason, self._output()
        return server

    def _charged(self) -> Iterator[tuple[Fault, str | None]]:
        """What is found only at the end is traced back to the step that caused it."""
        for fault, step in self._done.faults:
            steps = [step]
            if fault.code == Code.PROCESS_LEFT_BEHIND:
                left = self._done.leftovers
                steps = [born for name, born in left if name in fault.program] or steps
            elif fault.code == Code.SECRET_LEAK and fault.target and step is None:
                path = self._portable.text(os.path.join(self._run.root, fault.target))
                writers = [
                    s for s, a in self._by_step.items() if any(f.path == path for f in a.files)
                ]
                steps = writers or steps
            if fault.target and fault.code in (Code.SECRET_LEAK, Code.SECRET_IN_TRANSIENT_FILE):
                fault = fault._replace(target=os.path.join(self._run.root, fault.target))
            yield from ((fault, one) for one in dict.fromkeys(steps))

    def _path(self, path: str) -> str:
        return steady(self._portable.text(path), False) if path.startswith("/") else path

    def _actor(self, step: str | None) -> Actor:
        """With what was denied but would have happened: a bare address, and a copy's /tmp."""
        actor = footprint.steadied(self._by_step[step], self._portable.text)
        faults = self._of_tool[self._names.get(step or "")]
        in_tmp = (File(fault.target, "created") for fault in faults if _is_in_tmp(fault))
        actor.files = sorted({File(steadier(f.path), f.change) for f in (*actor.files, *in_tmp)})
        known = {f"{host.host}:{host.port}" for host in actor.hosts}
        for address in sorted({fault.target for fault in faults if _is_bare_call(fault)} - known):
            host, _, port = address.rpartition(":")
            actor.hosts.append(Host(host, int(port), []))
        return actor

    def _tools(self) -> Iterator[tuple[str, Tool]]:
        steps = {name: step for step, name in self._done.tool_of.items()}
        for name, tool in sorted(self._done.tools.items()):
            did = self._actor(steps[name]) if name in steps else Actor()
            shown = self._portable.text(name)
            had_effect = bool(did.hosts or did.programs or self._of_tool[shown])
            had_effect = had_effect or not all(map(concerns.is_incidental, did.files))
            outcome = "erred" if tool.outcome == "refused" and had_effect else tool.outcome
            yield (
                shown,
                Tool(
                    did.files,
                    did.hosts,
                    did.programs,
                    definition=self._portable.value(tool.definition),
                    outcome=outcome,
                    exercised=outcome in ("answered", "erred"),
                    arguments=self._portable.value(tool.arguments),
                    error=self._portable.text(tool.error),
                ),
            )

    def _evidence(self, server: Server) -> Iterator[Evidence]:
        for name, actor in ((None, server.startup), *server.tools.items()):
            yield from concerns.of_footprint(name, actor)
        for fault, name in self.faults:
            if _is_in_tmp(fault):  # It is among the tool's files, as it would be in a view.
                continue
            if found := concerns.of_fault(fault):
                yield Evidence(found[0], name, found[1])
            is_write = fault.code in (Code.OUTSIDE_WRITE, Code.OUTSIDE_ATTEMPT)
            is_read_only = name and server.tools[name].hint("readOnlyHint") is True
            if is_write and is_read_only and not concerns.is_log_or_cache(fault.target):
                yield Evidence("read-only-tool-wrote", name, fault.target)

    def _why_failed(self) -> str:
        for fault, _ in self.faults:
            if fault.code in _FAILURES:
                return self._portable.text(fault.advice or describe(fault) or fault.code.message)
        if self._run.processes.totals.traces.omitted:
            return "it changed more files than a footprint can hold"
        return self._done.cut_short or ("it listed no tools" if self._done.listed is None else "")

    def _output(self) -> list[str]:
        tail = self._run.processes.all[-1].tail if self._run.processes.all else b""
        lines = self._portable.text(without_colour(tail).decode(errors="replace")).splitlines()
        return [line[:300] for line in lines if line.strip()][-OUTPUT_LINES:]


def _is_bare_call(fault: Fault) -> bool:
    """A call to an address with no name, which the gateway never sees."""
    is_call = (fault.code, fault.place) == (Code.NETWORK_DENIED, "remote")
    is_address = re.fullmatch(r"([\d.]+|\[.*\]):\d+", fault.target)
    return bool(is_call and is_address and fault.operation not in ("listen", "bind"))


def _is_in_tmp(fault: Fault) -> bool:
    """Only a view has a private /tmp, and an audit must say the same in a copy."""
    return fault.code == Code.OUTSIDE_WRITE and os.path.dirname(fault.target) == "/tmp"
