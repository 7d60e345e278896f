"""Offers a stdio MCP child's tools to agents over loopback HTTP.

The child has one pipe and the runner holds it. An agent that started its own copy would talk to
another process than the plan's steps do.
"""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio.to_thread
from mcp import Client, MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from probe.agents.vendors.adapter import Endpoint
from probe.clients.session import Session
from probe.egress.loopback import LoopbackServer
from receipts.jsonio import MAX_BYTES
from receipts.version import VERSION

T = TypeVar("T")


class ToolBridge(LoopbackServer):
    def __init__(self, name: str, session: Session) -> None:
        super().__init__()
        self._session = session
        self.endpoint = Endpoint(f"{self.url}/mcp", f"placeholder-{secrets.token_hex(16)}")
        server = Server(name, version=VERSION, on_list_tools=self._list, on_call_tool=self._call)
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=MAX_BYTES
        )
        self.start(self._serve, self._manager.run())

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        if scope["method"] != "POST":  # It has nothing to say on a stream of its own.
            await Response(status_code=405)(scope, receive, send)
        elif not hmac.compare_digest(given, f"Bearer {self.endpoint.token}".encode()):
            await Response(status_code=401)(scope, receive, send)
        else:
            await self._manager.handle_request(scope, receive, send)

    async def _list(
        self, _: object, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        cursor = params.cursor if params else None
        page = await self._ask(lambda client: client.list_tools(cursor=cursor))
        return types.ListToolsResult(tools=page.tools, next_cursor=page.next_cursor)

    async def _call(self, _: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await self._ask(lambda client: client.call_tool(params.name, params.arguments))
        return types.CallToolResult(
            content=result.content,
            structured_content=result.structured_content,
            is_error=result.is_error,
        )

    async def _ask(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """Pass on the child's own errors, and no other, since its text could quote a payload."""
        try:
            return await anyio.to_thread.run_sync(self._session.use, work, abandon_on_cancel=True)
        except MCPError:
            raise
        except Exception:
            raise MCPError(types.INTERNAL_ERROR, "the child gave no valid reply") from None
