"""Notes the tools that each MCP child offers, so that a changed description shows in a receipt."""

import hashlib
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from probe.clients.session import Session
from probe.clients.sessions import Sessions
from probe.report.portable import Portable
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run

#: Seconds for all the lists together. A child that gives none in time has no digest.
SECONDS = 5.0


class Surfaces(Feature):
    def prepare(self, run: Run) -> None:
        self._run = run

    def journey(self, gate: OpenGate) -> None:
        run, tasks = self._run, {}
        for name, child in run.plan.children.items():
            if child.mcp and run.options.mode == "run" and not run.processes.named(name).exited:
                session = self.use(Sessions).of(gate, name, gate.expand(child.mcp))
                tasks[name] = run.waiting.loop.submit(partial(_listed, session))
        run.waiting.until(lambda: all(task.done for task in tasks.values()), SECONDS)
        for name, task in tasks.items():
            if task.done and (tools := task.result()) is not None:
                note(run, name, tools)


def note(run: Run, child: str, tools: list[dict[str, Any]]) -> None:
    """The digest goes among the programs' versions, where every release reads it."""
    tools = run.ledger.surfaces[child] = Portable(run).value(tools)
    entries = sorted(orjson.dumps(tool, option=orjson.OPT_SORT_KEYS) for tool in tools)
    digest = hashlib.sha256(b"\n".join(entries)).hexdigest()
    run.receipt.versions.programs[f"{child[:58]}.tools"] = digest


def _listed(session: Session) -> list[dict[str, Any]] | None:
    from probe.clients import tools

    async def ask(client: Any) -> list[dict[str, Any]]:
        has_tools = client.server_capabilities.tools is not None
        return await tools.list_all(client, session.exchange) if has_tools else []

    with suppress(Exception):
        return session.use(ask) if session.connect() else None
    return None
