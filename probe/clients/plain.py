"""Speaks MCP over a server's pipes without the SDK, for an audit.

An audit must record what the server sent, even where the SDK would refuse it, and the SDK's
import alone takes as long as most audits.
"""

import json
from itertools import count
from typing import Any

from probe.clients.exchange import Message, is_reply
from probe.clients.session import CLIENT_NAME, Broken
from probe.clients.stdio import StdioSession
from receipts.version import VERSION

WITH_HANDSHAKE, WITHOUT_HANDSHAKE = "2025-11-25", "2026-07-28"
METHOD_NOT_FOUND, MAX_PAGES = -32601, 1_000
_CLIENT = {"name": CLIENT_NAME, "version": VERSION}


class PlainSession(StdioSession):
    """Each method blocks, and raises `Broken` if the session ends first."""

    _meta: dict[str, Any] = {}
    _numbers = count(1)

    def greet(self) -> Message:
        """What the server says of itself."""
        hello = {"protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": _CLIENT}
        if isinstance(result := self.request("initialize", hello).get("result"), dict):
            self._write({"method": "notifications/initialized"})
            return result
        about = {"protocolVersion": WITHOUT_HANDSHAKE, "clientCapabilities": {}}
        about["clientInfo"] = _CLIENT
        self._meta = {"_meta": {f"io.modelcontextprotocol/{k}": v for k, v in about.items()}}
        if isinstance(result := self.request("server/discover", {}).get("result"), dict):
            meta = result.get("_meta")
            named = meta.get("io.modelcontextprotocol/serverInfo") if isinstance(meta, dict) else {}
            return {"serverInfo": named, **result}
        raise self._broken("it refused the handshake")

    def listed(self, method: str, key: str, limit: int) -> list[Message] | None:
        """The entries on every page; None if the server has no such method."""
        entries: list[Message] = []
        cursor: object = None
        for _ in range(MAX_PAGES):
            answer = self.request(method, {} if cursor is None else {"cursor": cursor})
            if cursor is None and "result" not in answer:
                return None
            page = answer["result"].get(key) if isinstance(answer.get("result"), dict) else None
            if not isinstance(page, list) or not all(isinstance(entry, dict) for entry in page):
                raise self._broken(f"its answer to {method} is no list of {key}")
            entries += page
            if len(entries) > limit:
                raise self._broken(f"it lists more than the limit of {limit:,} {key}")
            if not (cursor := answer["result"].get("nextCursor")):
                return entries
        raise self._broken(f"its {key} take more than the limit of {MAX_PAGES:,} pages")

    def request(self, method: str, params: Message) -> Message:
        """The whole answer, which holds a `result` or an `error`."""
        number = next(self._numbers)
        self._write({"id": number, "method": method, "params": params | self._meta})
        while message := self._next_message():
            if is_reply(message):
                return message
            # We offer no capability, so only a ping has an answer.
            error = {"code": METHOD_NOT_FOUND, "message": "Method not found"}
            reply = {"result": {}} if message["method"] == "ping" else {"error": error}
            self._write({"id": message["id"], **reply})
        raise Broken

    def _write(self, message: Message) -> None:
        try:
            self._send(json.dumps({"jsonrpc": "2.0", **message}))
        except BrokenPipeError:
            raise self._broken("it closed its input") from None

    def _broken(self, problem: str) -> Broken:
        self._end(problem)
        return Broken()
