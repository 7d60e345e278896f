"""Sends requests to the bridge's agent side, for the MCP server and for the runner's oracle."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

AGENT_PATH = "/agent"
#: A tree that is not lean reaches several MiB.
MAX_MESSAGE = 16 * 1024 * 1024
REPLY_SECONDS = 30


class BridgeError(Exception):
    """The bridge gave no result. The message is safe to show to a client."""


class Link(NamedTuple):
    port: int
    token: str

    async def ask(self, method: str, params: Mapping[str, object] | None = None) -> Any:
        """One request on a connection of its own, so that there is no state to recover."""
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        try:
            async with (
                asyncio.timeout(REPLY_SECONDS),
                connect(
                    f"ws://127.0.0.1:{self.port}{AGENT_PATH}",
                    additional_headers={"Authorization": f"Bearer {self.token}"},
                    proxy=None,
                    compression=None,
                    max_size=MAX_MESSAGE,
                ) as bridge,
            ):
                await bridge.send(orjson.dumps(request), text=True)
                reply = orjson.loads(await bridge.recv())
        except (OSError, WebSocketException, orjson.JSONDecodeError):
            raise BridgeError("The bridge did not answer.") from None
        if "error" in reply:
            raise BridgeError(reply["error"]["message"])
        return reply["result"]
