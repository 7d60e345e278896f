"""Lists and calls an MCP server's tools, and reads the results from what the server sent."""

from typing import Any, NamedTuple

from mcp import Client, MCPError
from mcp.shared.exceptions import SessionNotFoundError
from mcp.types import CallToolResult, ErrorData

from probe.clients.exchange import Exchange
from probe.clients.session import Broken

MAX_PAGES = 100


class Answer(NamedTuple):
    is_error: bool
    texts: list[str]
    structured: Any


async def list_names(client: Client, exchange: Exchange) -> list[str]:
    return [tool["name"] for tool in await list_all(client, exchange)]


async def list_all(client: Client, exchange: Exchange) -> list[dict[str, Any]]:
    """Every tool on every page, as it was sent, in order, with any repeats."""
    pages: list[Any] = []
    cursor = None
    while len(pages) < MAX_PAGES:
        # An empty cursor is a cursor. But some servers mean "no more" by it, and then refuse it
        # or repeat a page.
        try:
            await client.list_tools(cursor=cursor)
        except MCPError:
            if cursor == "" and _answer(exchange, "tools/list", "error"):
                break
            raise
        if not (result := _answer(exchange, "tools/list", "result")):
            raise Broken
        page = result["tools"], result.get("nextCursor")
        if cursor == "" and page in pages:
            break
        pages.append(page)
        if (cursor := page[1]) is None:
            break
    else:
        exchange.problem = f"its tool list has more than the limit of {MAX_PAGES} pages"
        raise Broken
    return [tool for listed, _ in pages for tool in listed]


async def call(client: Client, exchange: Exchange, tool: str, arguments: dict[str, Any]) -> Answer:
    """The server's answer to this very call. A crash, a refusal or an error page raises."""
    exchange.answers.pop("tools/call", None)
    try:
        await client.call_tool(tool, arguments)
    except MCPError as failure:
        if sent := _answer(exchange, "tools/call", "error"):
            error = ErrorData.model_validate(sent)
            return Answer(True, [error.message], error.model_dump(mode="json"))
        # After a result the SDK lists the tools. If the session expires only then, the tool has
        # run, and a new session must not run it again.
        if not (isinstance(failure, SessionNotFoundError) and "tools/call" in exchange.answers):
            raise
    if (sent := _answer(exchange, "tools/call", "result")) is None:
        raise Broken
    result = CallToolResult.model_validate(sent, by_name=False)
    blocks = result.model_dump(mode="json", by_alias=True)["content"]
    parts = [block.get("resource", block) for block in blocks]
    texts = [part["text"] for part in parts if "text" in part]
    return Answer(result.is_error, texts, result.structured_content)


def _answer(exchange: Exchange, method: str, kind: str) -> Any:
    """The `result` or `error` of the latest answer. One that has both is not valid."""
    answer = exchange.answers.get(method, {})
    return None if answer.get("result") and answer.get("error") else answer.get(kind)
