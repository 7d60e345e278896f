"""Takes a step that talks MCP to a child: tests its refusal of strangers, its tools, or a call."""

import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from probe.clients.session import Session, nothing
from probe.clients.sessions import Sessions, server_of
from probe.plan.model import Step
from probe.runtime.faults import Fault, Halt, failed, out_of_time
from probe.runtime.feature import Feature, Taker
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from probe.secrets.finder import Finder
from probe.steps.expect import excerpt, satisfied
from probe.steps.failure import blame
from receipts.codes import Code

if TYPE_CHECKING:
    from mcp import Client

    from probe.clients.streamable import HttpServer

T = TypeVar("T")
OLDER, NEWER = "2025-03-26", "2026-07-28"


class McpSteps(Feature):
    @property
    def steps(self) -> dict[str, Taker]:
        return {"mcp": partial(take, self.use(Sessions))}


def take(sessions: Sessions, run: Run, gate: OpenGate, step: Step) -> None:
    from probe.clients import tools  # The SDK is slow to import, so the children start first.

    name = str(step.mcp)
    url = gate.expand(str(run.plan.children[name].mcp))
    session = sessions.of(gate, name, url)
    if step.expect_refusal:
        _check_refusal(run, server_of(run, gate, name, url, None), step)
        if run.plan.children[name].bearer:  # Refusing everyone would prove nothing.
            _ask(run, step, session, nothing)
    if isinstance(step.tools, list):
        listed = _ask(run, step, session, lambda c: tools.list_names(c, session.exchange))
        if detail := _difference(run.tracked.finder, Counter(listed), Counter(step.tools)):
            raise Halt(Fault(Code.TOOL_PROFILE_MISMATCH, name, detail=detail))
        run.receipt.tools = list(dict.fromkeys([*run.receipt.tools, *step.tools]))
    if tool := step.call:
        given = gate.expand(step.arguments)
        answer = _ask(run, step, session, lambda c: tools.call(c, session.exchange, tool, given))
        message = step.expect_error if isinstance(step.expect_error, str) else None
        if (
            answer.is_error != bool(step.expect_error)
            or not satisfied(message, answer.texts)
            or not satisfied(gate.expand(step.expect), answer.texts, answer.structured)
        ):
            text = "\n".join(answer.texts) or orjson.dumps(answer.structured).decode()
            kind = "the error" if answer.is_error else "the result"
            raise Halt(failed(name, f"{step.call} gave {kind} {excerpt(run.tracked.finder, text)}"))


def _difference(finder: Finder, listed: Counter[str], expected: Counter[str]) -> str:
    parts = {"it also lists": listed - expected, "it does not list": expected - listed}
    return "; ".join(
        f"{what} {excerpt(finder, ', '.join(sorted(names.elements())))}"
        for what, names in parts.items()
        if names
    )


def _ask(run: Run, step: Step, session: Session, work: Callable[["Client"], Awaitable[T]]) -> T:
    def ask() -> list[T]:
        try:
            return [session.use(work)] if session.connect() else []
        except Exception:
            return []

    late = out_of_time(Code.STEP_FAILED, step.mcp, "time ran out before its reply")
    for result in run.waiting.call(ask, late, step.timeout):
        return result
    raise blame(run.processes, run.waiting, step.mcp, session.problem)


def _check_refusal(run: Run, server: "HttpServer", step: Step) -> None:
    """The handshake must be refused. So must the newer protocol's request that needs none."""
    from probe.clients import http

    name, url = str(step.mcp), server.url
    late = out_of_time(Code.STEP_FAILED, name, "time ran out before it refused a stranger")
    wrong = {"Authorization": f"Bearer {secrets.token_urlsafe(32)}"}
    for what, bearer in (("no bearer", {}), ("a wrong bearer", wrong)):
        for method, headers, body in _openings():
            request = partial(
                http.fetch,
                "POST",
                url,
                headers | bearer,
                body,
                server.objection,
                lambda status: status >= 400,
            )
            response = run.waiting.call(request, late, step.timeout)
            if isinstance(response, str):
                raise blame(run.processes, run.waiting, name, response)
            response.scan(server.secrets)
            run.waiting.loop.run_posted()
            # A server of the older protocol may reject the newer request before it looks further.
            unspoken = method != "initialize" and response.status in range(400, 500)
            if response.status not in http.REFUSALS and not unspoken:
                got = f"got HTTP {response.status}, not 401 or 403"
                raise Halt(failed(name, f"`{method}` with {what} {got}"))


def _openings() -> list[tuple[str, dict[str, str], bytes]]:
    def request(method: str, params: dict[str, Any]) -> bytes:
        return orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    client = {"name": "genesis-probe", "version": "0"}
    hello = {"protocolVersion": OLDER, "capabilities": {}, "clientInfo": client}
    about = {"protocolVersion": NEWER, "clientCapabilities": {}, "clientInfo": client}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}
    plain = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    routed = plain | {"MCP-Protocol-Version": NEWER, "Mcp-Method": "tools/list"}
    return [
        ("initialize", plain, request("initialize", hello)),
        ("tools/list", routed, request("tools/list", {"_meta": meta})),
    ]
