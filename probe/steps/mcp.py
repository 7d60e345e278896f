"""A step that talks MCP to a child: its refusal of strangers, its tool list, one call."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import orjson
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from probe.engine.faults import Fault, Halt
from probe.engine.journey import failed
from probe.engine.open_gate import OpenGate
from probe.plan.model import Step
from probe.steps import http
from probe.steps.expect import excerpt, satisfied
from probe.steps.failure import blame
from probe.steps.http_session import session_of
from probe.steps.session import Session, nothing
from receipts.codes import Code

T = TypeVar("T")
MAX_PAGES = 100
OLDER, NEWER = "2025-03-26", "2026-07-28"


class Answer(NamedTuple):
    is_error: bool
    texts: list[str]
    structured: Any
    whole: Any


def take(gate: OpenGate, step: Step) -> None:
    name = str(step.mcp)
    url = gate.expand(str(gate.run.plan.children[name].mcp))
    session = session_of(gate, name, url)
    if step.expect_refusal:
        _check_refusal(gate, step, url)
        if gate.run.plan.children[name].bearer:  # Refusing everyone would prove nothing.
            _ask(gate, step, session, nothing)
    if step.tools is not None:
        tools = _ask(gate, step, session, _list_tools)
        session.scan(tools)
        listed = sorted(tool["name"] for tool in tools)
        if listed != sorted(step.tools):
            detail = f"it lists {listed}, and the plan expects {sorted(step.tools)}"
            raise Halt(Fault(Code.TOOL_PROFILE_MISMATCH, name, detail=detail))
        gate.run.receipt.tools = list(dict.fromkeys([*gate.run.receipt.tools, *step.tools]))
    if step.call:
        call = partial(_call, session, step.call, gate.expand(step.arguments))
        answer = _ask(gate, step, session, call)
        session.scan(answer.whole)
        message = step.expect_error if isinstance(step.expect_error, str) else None
        if (
            answer.is_error != bool(step.expect_error)
            or not satisfied(message, answer.texts)
            or not satisfied(gate.expand(step.expect), answer.texts, answer.structured)
        ):
            text = "\n".join(answer.texts) or orjson.dumps(answer.structured).decode()
            kind = "the error" if answer.is_error else "the result"
            raise Halt(failed(name, f"{step.call} gave {kind} {excerpt(gate.run.finder, text)}"))


def _ask(gate: OpenGate, step: Step, session: Session, work: Callable[[Client], Awaitable[T]]) -> T:
    def ask() -> list[T]:
        try:
            return [session.use(work)] if session.connect() else []
        except Exception:
            return []

    late = failed(step.mcp, "time ran out before its reply")
    for result in gate.run.call(ask, late, step.timeout):
        return result
    raise blame(gate, step.mcp, session.problem)


async def _list_tools(client: Client) -> list[dict[str, Any]]:
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += [tool.model_dump(mode="json", by_alias=True) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError("the list never ends")


async def _call(session: Session, tool: str, arguments: dict[str, Any], client: Client) -> Answer:
    """A crash, a refusal or an error page is not the error that a plan expects."""
    try:
        result = await client.call_tool(tool, arguments)
    except (ConnectionClosedError, RequestTimeoutError, SessionNotFoundError):
        raise
    except MCPError as refusal:
        if not session.was_sent(refusal.error.code):
            raise
        error = refusal.error.model_dump(mode="json")
        return Answer(True, [refusal.error.message], error, error)
    whole = result.model_dump(mode="json", by_alias=True)
    parts = [block.get("resource", block) for block in whole["content"]]
    texts = [part["text"] for part in parts if "text" in part]
    return Answer(result.is_error, texts, result.structured_content, whole)


def _check_refusal(gate: OpenGate, step: Step, url: str) -> None:
    """The handshake must be refused. So must the newer protocol's request that needs none."""
    name = str(step.mcp)
    wrong = {"Authorization": f"Bearer {secrets.token_urlsafe(32)}"}
    for what, bearer in (("no bearer", {}), ("a wrong bearer", wrong)):
        for method, headers, body in _openings():
            request = partial(
                http.fetch,
                "POST",
                url,
                headers | bearer,
                body,
                partial(gate.check_owner, url, name),
                lambda status: status >= 400,
            )
            response = gate.run.call(request, failed(name, "time ran out"), step.timeout)
            if isinstance(response, str):
                raise blame(gate, name, response)
            http.scan(gate, name, response)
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
