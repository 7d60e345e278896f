"""A step that talks MCP to a child: its refusal of strangers, its tool list, one call."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import orjson
from mcp import Client, MCPError
from mcp.types import CONNECTION_CLOSED

from probe.engine.faults import Fault, Halt
from probe.engine.journey import failed
from probe.engine.open_gate import OpenGate
from probe.plan.model import Step
from probe.plan.placeholders import texts_in
from probe.steps.expect import satisfied
from probe.steps.session import session_of
from receipts.codes import Code

T = TypeVar("T")
MAX_PAGES = 100


class Answer(NamedTuple):
    is_error: bool
    texts: list[str]
    structured: Any
    whole: Any


def take(gate: OpenGate, step: Step) -> None:
    name = str(step.mcp)
    url = gate.expand(str(gate.run.plan.children[name].mcp))
    if step.expect_refusal:
        _check_refusal(gate, step, url)
    if step.tools is not None:
        tools = _ask(gate, step, url, _list_tools)
        _scan(gate, name, tools)
        listed = sorted(tool["name"] for tool in tools)
        if listed != sorted(step.tools):
            detail = f"it lists {listed}, and the plan expects {sorted(step.tools)}"
            raise Halt(Fault(Code.TOOL_PROFILE_MISMATCH, name, detail=detail))
        gate.run.receipt.tools = list(dict.fromkeys([*gate.run.receipt.tools, *step.tools]))
    if step.call:
        answer = _ask(gate, step, url, partial(_call, step.call, gate.expand(step.arguments)))
        _scan(gate, name, answer.whole)
        message = step.expect_error if isinstance(step.expect_error, str) else None
        if (
            answer.is_error != bool(step.expect_error)
            or not satisfied(message, answer.texts)
            or not satisfied(gate.expand(step.expect), answer.texts, answer.structured)
        ):
            shown = gate.run.finder.mask("\n".join(answer.texts) or str(answer.structured))
            kind = "the error" if answer.is_error else "the result"
            raise Halt(failed(name, f"{step.call} gave {kind} {shown[:1000]!r}"))


def _ask(gate: OpenGate, step: Step, url: str, work: Callable[[Client], Awaitable[T]]) -> T:
    name = str(step.mcp)
    session = session_of(gate, name, url)

    def ask() -> T:
        if gate.run.plan.children[name].mcp != "stdio":
            gate.check_owner(url, name)
        if problem := session.connect():
            raise Halt(failed(name, f"no MCP session: {problem}"))
        try:
            return session.use(work)
        except Exception:
            raise Halt(failed(name, "its session ended, or its reply was not valid MCP")) from None

    return gate.run.call(ask, failed(name, "time ran out before its reply"), step.timeout)


async def _list_tools(client: Client) -> list[dict[str, Any]]:
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += [tool.model_dump(mode="json", by_alias=True) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError("the list never ends")


async def _call(tool: str, arguments: dict[str, Any], client: Client) -> Answer:
    try:
        result = await client.call_tool(tool, arguments)
    except MCPError as refusal:
        if refusal.error.code == CONNECTION_CLOSED:  # A crash is not the error that a plan expects.
            raise
        return Answer(True, [refusal.error.message], None, refusal.error.model_dump(mode="json"))
    texts = [block.text for block in result.content if block.type == "text"]
    whole = result.model_dump(mode="json", by_alias=True)
    return Answer(result.is_error, texts, result.structured_content, whole)


def _scan(gate: OpenGate, name: str, value: Any) -> None:
    finder = gate.run.finder
    on_the_wire = finder.leaks(orjson.dumps(value))
    decoded = finder.leaks("\0".join(texts_in(value)).encode(errors="replace"))
    stdio = gate.run.plan.children[name].mcp == "stdio"  # Its stream has been scanned already.
    for secret in decoded - on_the_wire if stdio else decoded | on_the_wire:
        gate.run.leak(name, "result", secret)


def _check_refusal(gate: OpenGate, step: Step, url: str) -> None:
    from probe.steps.http import fetch

    name = str(step.mcp)
    client = {"name": "genesis-probe", "version": "0"}
    hello = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client}
    body = orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    plain = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    wrong = plain | {"Authorization": f"Bearer {os.urandom(22).hex()[:43]}"}
    for what, headers in (("no bearer", plain), ("a wrong bearer", wrong)):
        gate.check_owner(url, name)
        request = partial(fetch, "POST", url, headers, body, read_body=False)
        response = gate.run.call(request, failed(name, "time ran out"), step.timeout)
        if response is None or response.status not in (401, 403):
            got = f"HTTP {response.status}" if response else "no response"
            raise Halt(failed(name, f"a request with {what} got {got}, not 401 or 403"))
