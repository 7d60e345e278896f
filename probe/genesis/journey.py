"""The journey through the official SDK's client. The runner and `live answer` both take it."""

import asyncio
import logging
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation
from pydantic import ValidationError

from children import profile
from probe.genesis.oracle import quoted
from receipts.codes import Code
from receipts.proof import TOOLS
from receipts.version import VERSION

SDK_VERSION = version("mcp")

# The SDK logs peers' payloads and tracebacks, which Python would print on stderr.
for _library in ("mcp", "client", "httpx2", "httpcore2"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class JourneyError(Exception):
    """The server broke the profile. `str()` says how, and holds nothing of a tree."""

    def __init__(self, code: Code, detail: str, step: str) -> None:
        super().__init__(detail)
        self.code = code
        self.step = step


def take(url: str, bearer: str, client_name: str, seconds: float) -> list[str]:
    """Check the tools, health and topology, and return the outline of the tree."""
    walk = _Walk()
    try:
        return asyncio.run(asyncio.wait_for(walk.run(url, bearer, client_name), seconds))
    except Exception as error:
        raise walk.explain(error) from None


class _Walk:
    def __init__(self) -> None:
        self._step = "connect"
        self._refused: int | None = None

    async def run(self, url: str, bearer: str, client_name: str) -> list[str]:
        # With `trust_env`, a proxy variable would receive the bearer. Loopback HTTP needs no
        # certificates, and loading them takes longer than the journey.
        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {bearer}"},
            trust_env=False,
            verify=False,
            timeout=None,
            event_hooks={"response": [self._note_refusal]},
        )
        identity = Implementation(name=client_name, version=VERSION)
        transport = streamable_http_client(url, http_client=http)
        async with http, Client(transport, client_info=identity, cache=None) as client:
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
        listed = await client.list_tools()
        names = tuple(tool.name for tool in listed.tools)
        if names != TOOLS or listed.next_cursor is not None:
            shown = ", ".join(map(quoted, names[:20])) + (" and more" if listed.next_cursor else "")
            detail = f"the profile has {', '.join(TOOLS)}; the server lists {shown or 'nothing'}"
            raise self._error(Code.TOOL_PROFILE_MISMATCH, detail)

    async def _call(self, client: Client, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._step = tool
        result = await client.call_tool(tool, arguments)
        if result.is_error or not isinstance(result.structured_content, dict):
            raise self._error(Code.STEP_FAILED, "the call gave an error or no structured result")
        return result.structured_content

    def _only_worker(self, topology: Mapping[str, Any]) -> str:
        match topology.get("result"):
            case [{"appName": profile.APP_NAME, "appWorkerId": str(worker)}]:
                return worker
            case list(rows) if len(rows) != 1:
                raise self._error(Code.TOPOLOGY_MISMATCH, f"{len(rows)} workers, not one")
        raise self._error(Code.TOPOLOGY_MISMATCH, f"no worker of {profile.APP_NAME}")

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The SDK reports a 401 as a generic error."""
        if response.status_code in (401, 403, 404):
            self._refused = response.status_code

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
        if isinstance(error, MCPError | ValidationError | httpx2.HTTPError):
            reasons = {401: "the server refused the bearer", None: "the server gave an MCP error"}
            reason = reasons.get(self._refused, f"the server answered HTTP {self._refused}")
            return self._error(Code.STEP_FAILED, reason)
        return error
