"""Answers the profile's three tools through the bridge, and reports each call to the runner."""

import hashlib
import time
from datetime import UTC, datetime
from typing import Any

import mcp_types as types
import orjson
from mcp import MCPError
from mcp.server import Server
from mcp.server.context import ServerRequestContext

from children import profile
from children.attest import Probe
from children.link import BridgeError, Link
from children.server.guard import CALLER
from children.server.telemetry import Telemetry

VERSION = "1.0.0"
#: Longer than any checked name, and short enough for a line on the wire.
MAX_CLIENT_TEXT = 256

Context = ServerRequestContext[Any]


class Tools:
    def __init__(self, link: Link, telemetry: Telemetry, probe: Probe) -> None:
        self._link = link
        self._telemetry = telemetry
        self._probe = probe
        self._started = time.monotonic()

    def server(self) -> Server[Any]:
        return Server(
            "genesis-stack", version=VERSION, on_list_tools=self._list, on_call_tool=self._call
        )

    async def _list(self, _: Context, __: object) -> types.ListToolsResult:
        hints = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
        tools = [
            types.Tool(
                name=name,
                description=description,
                input_schema=profile.input_schema(name),
                annotations=hints,
            )
            for name, description in profile.DESCRIPTIONS.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def _call(
        self, context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = call.arguments or {}
        problem = profile.refusal(call.name, arguments)
        if call.name not in profile.ARGUMENTS:
            raise MCPError(types.INVALID_PARAMS, str(problem))
        started, result = time.monotonic(), None
        try:
            result = None if problem else await self._read(call.name, arguments)
        except BridgeError as error:
            problem = str(error)
        self._report(context, call.name, result, time.monotonic() - started)
        text = types.TextContent(text=problem or orjson.dumps(result).decode())
        if problem:
            return types.CallToolResult(content=[text], is_error=True)
        return types.CallToolResult(content=[text], structured_content=result)

    async def _read(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if tool == "healthcheck":
            return await self._health()
        result = await self._link.ask(tool, arguments)
        if tool == "get_worker_topology":
            return {"result": result}
        return {"tree": result.get("tree") if isinstance(result, dict) else None}

    async def _health(self) -> dict[str, Any]:
        try:
            rows = await self._link.ask("get_worker_topology")
        except BridgeError:
            rows = None
        return {
            "status": "unhealthy" if rows is None else "healthy",
            "timestamp": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "bridge": {"connected": rows is not None, "port": self._link.port},
            "sessions": rows or [],
            "version": VERSION,
            "uptime": round(time.monotonic() - self._started, 3),
        }

    def _report(
        self, context: Context, tool: str, result: dict[str, Any] | None, seconds: float
    ) -> None:
        """Record a call before its reply, so the runner knows of every answer a client has."""
        assert context.request
        caller, success = context.request.scope[CALLER], result is not None
        self._telemetry.record(tool, caller, success, seconds)
        line = {"type": "call", "tool": tool, "caller": caller, "success": success}
        if handshake := context.session.client_params:
            line["clientName"] = handshake.client_info.name[:MAX_CLIENT_TEXT]
            line["clientVersion"] = handshake.client_info.version[:MAX_CLIENT_TEXT]
        if result and (names := profile.outline(result.get("tree"))):
            line["outlineSha256"] = hashlib.sha256(profile.canonical(names).encode()).hexdigest()
        self._probe.send(line)
