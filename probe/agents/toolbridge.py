"""Offer a stdio MCP child's tools to agents over loopback HTTP.

The child has one pipe and the runner holds it. An agent that started its own copy would talk to
another process than the plan's steps do.
"""

import hmac
import secrets
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import orjson
from mcp import Client, MCPError

from probe.agents.adapter import Endpoint
from probe.steps.session import Broken, Session
from receipts.jsonio import MAX_BYTES
from receipts.version import VERSION

PROTOCOL = "2025-06-18"
_NO_SUCH_METHOD, _INTERNAL_ERROR = -32601, -32603


class ToolBridge(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, name: str, session: Session) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._name, self._session = name, session
        token = f"placeholder-{secrets.token_hex(16)}"
        self.endpoint = Endpoint(f"http://127.0.0.1:{self.server_address[1]}/mcp", token)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A traceback could quote a payload."""

    def answer(self, method: object, params: dict[str, Any]) -> dict[str, Any]:
        if method == "initialize":
            server = {"name": self._name, "version": VERSION}
            hello = {"protocolVersion": PROTOCOL, "capabilities": {"tools": {}}}
            return {"result": hello | {"serverInfo": server}}
        if method == "ping":
            return {"result": {}}
        if method not in ("tools/list", "tools/call"):
            return {"error": {"code": _NO_SUCH_METHOD, "message": "only tools are offered"}}
        try:
            return {"result": self._session.use(partial(_ask, method, params))}
        except MCPError as refusal:
            return {"error": {"code": refusal.error.code, "message": refusal.error.message}}
        except (Broken, LookupError, ValueError, RuntimeError):
            return {"error": {"code": _INTERNAL_ERROR, "message": "the child gave no valid reply"}}


async def _ask(method: str, params: dict[str, Any], client: Client) -> dict[str, Any]:
    result = await (
        client.list_tools(cursor=params.get("cursor"))
        if method == "tools/list"
        else client.call_tool(params["name"], params.get("arguments"))
    )
    fields = {"tools", "next_cursor", "content", "structured_content", "is_error"}
    return result.model_dump(mode="json", by_alias=True, exclude_none=True, include=fields)


class _Handler(BaseHTTPRequestHandler):
    server: ToolBridge

    def do_POST(self) -> None:
        data = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), MAX_BYTES))
        given = self.headers.get("Authorization", "").encode()
        if not hmac.compare_digest(given, f"Bearer {self.server.endpoint.token}".encode()):
            return self._send(401)
        request = orjson.loads(data)
        if "id" not in request:
            return self._send(202)
        answer = self.server.answer(request.get("method"), request.get("params") or {})
        return self._send(200, orjson.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer))

    def do_GET(self) -> None:
        self._send(405)

    def _send(self, status: int, data: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass
