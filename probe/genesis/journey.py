"""Makes the Genesis profile's MCP calls, the journey, for the runner and for `live answer`."""

import asyncio
import logging
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, MCPError
from pydantic import ValidationError

from children import profile
from probe.clients import tools
from probe.clients.exchange import Exchange
from probe.clients.http import NotSent
from probe.clients.session import Broken
from probe.clients.streamable import HttpServer, connect
from probe.genesis.oracle import quoted
from receipts.codes import Code
from receipts.proof import TOOLS

SDK_VERSION = version("mcp")
SHOWN_TOOLS = 6

# The SDK logs peers' payloads and tracebacks, which Python would print on stderr.
for _library in ("mcp", "client", "httpx2", "httpcore2"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class JourneyError(Exception):
    """The server broke the profile. `str()` says how, and holds nothing of a tree."""

    def __init__(self, code: Code, detail: str, step: str) -> None:
        super().__init__(detail)
        self.code = code
        self.step = step


def take(server: HttpServer, client_name: str, seconds: float | None = None) -> list[str]:
    """Check the tools, health and topology, and return the outline of the tree."""
    walk = _Walk()
    try:
        return asyncio.run(asyncio.wait_for(walk.run(server, client_name), seconds))
    except Exception as error:
        raise walk.explain(error) from None


class _Walk:
    def __init__(self) -> None:
        self._step = "connect"
        self._exchange = Exchange()

    async def run(self, server: HttpServer, client_name: str) -> list[str]:
        async with connect(server, self._exchange, client_name) as client:
            await self._check_tools(client)
            if (await self._call(client, "healthcheck", {})).get("status") != "healthy":
                raise self._error(Code.STEP_FAILED, "the status is not healthy")
            worker = self._only_worker(await self._call(client, "get_worker_topology", {}))
            arguments = {"sessionId": worker, **profile.TREE_ARGUMENTS}
            result = await self._call(client, "get_component_tree", arguments)
            if not (outline := profile.outline(result.get("tree"))):
                raise self._error(Code.STEP_FAILED, "the result holds no tree")
            return outline

    async def _check_tools(self, client: Client) -> None:
        self._step = "list_tools"
        names = tuple(await tools.list_names(client, self._exchange))
        if names != TOOLS:
            shown = ", ".join(map(quoted, names[:SHOWN_TOOLS]))
            shown += " and more" * (len(names) > SHOWN_TOOLS)
            detail = f"the profile has {', '.join(TOOLS)}; the server lists {shown or 'nothing'}"
            raise self._error(Code.TOOL_PROFILE_MISMATCH, detail)

    async def _call(self, client: Client, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._step = tool
        result = await tools.call(client, self._exchange, tool, arguments)
        if result.is_error or not isinstance(result.structured, dict):
            raise self._error(Code.STEP_FAILED, "the call gave an error or no structured result")
        return result.structured

    def _only_worker(self, topology: Mapping[str, Any]) -> str:
        match topology.get("result"):
            case [{"appName": profile.APP_NAME, "appWorkerId": str(worker)}]:
                return worker
            case list(rows) if len(rows) != 1:
                raise self._error(Code.TOPOLOGY_MISMATCH, f"{len(rows)} workers, not one")
        raise self._error(Code.TOPOLOGY_MISMATCH, f"no worker of {profile.APP_NAME}")

    def _error(self, code: Code, detail: str) -> JourneyError:
        return JourneyError(code, f"{self._step}: {detail}", self._step)

    def explain(self, error: BaseException) -> BaseException:
        """The server's fault as a `JourneyError`. Anything else is a bug here, and stays as is."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return self._error(Code.STEP_FAILED, "the server did not answer in time")
        if isinstance(error, httpx2.TransportError):
            return self._error(Code.STEP_FAILED, "the server cannot be reached")
        if isinstance(error, NotSent | Broken | MCPError | ValidationError | httpx2.HTTPError):
            if self._exchange.status == 401:  # The SDK reports it as a generic error.
                return self._error(Code.STEP_FAILED, "the server refused the bearer")
            reason = self._exchange.problem or "the server gave an MCP error"
            return self._error(Code.STEP_FAILED, reason)
        return error
