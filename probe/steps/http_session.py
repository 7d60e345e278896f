"""An MCP session over HTTP. Every request goes to the child's own listener, or is not sent."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
import orjson
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from probe.engine.faults import Halt
from probe.engine.open_gate import OpenGate
from probe.secrets.stream import Scanner
from probe.steps.expect import strings_in
from probe.steps.http import CLIENT, CONNECTED, REFUSALS, header_lines
from probe.steps.session import Session, client_of
from receipts.jsonio import MAX_BYTES

_NO_BEARER = "; name the secret that it needs in the child's `bearer`"


def session_of(gate: OpenGate, name: str, url: str) -> Session:
    """A stdio child has had its session since its start."""
    if name not in gate.run.sessions:
        session = gate.run.sessions[name] = HttpSession(gate, name, url)
        gate.run.resources.callback(session.close)
    return gate.run.sessions[name]


class HttpSession(Session):
    def __init__(self, gate: OpenGate, name: str, url: str) -> None:
        super().__init__(gate.run, name)
        self._gate, self._url = gate, url
        self._bearer = gate.run.plan.children[name].bearer
        self._leaked: set[str] = set()
        self._last_call = bytearray()

    def scan(self, reply: Any) -> None:
        self._report(self._run.finder.leaks(strings_in(reply)))

    def was_sent(self, code: int) -> bool:
        return b'"code":%d' % code in self._last_call.translate(None, b" \t\r\n")

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        # Without compression, notifications and error pages can be scanned as they pass.
        headers = {"Accept-Encoding": "identity"}
        if self._bearer:
            headers["Authorization"] = f"Bearer {self._gate.secrets[self._bearer].strip()}"
        hooks: dict[str, list[Any]] = {"request": [self._guard], "response": [self._watch]}
        async with httpx2.AsyncClient(
            headers=headers, timeout=None, event_hooks=hooks, **CLIENT
        ) as http:
            transport = streamable_http_client(
                self._url, http_client=http, max_sse_event_size=MAX_BYTES
            )
            async with client_of(transport) as client:
                self._problem = ""
                yield client

    async def _guard(self, request: httpx2.Request) -> None:
        def check() -> None:
            try:
                self._gate.check_owner(self._url, self._name)
            except Halt as halt:
                self._problem = halt.fault.detail if halt.fault else ""
                raise

        async def trace(event: str, _: object) -> None:
            if event == CONNECTED:
                check()

        check()
        request.extensions["trace"] = trace

    async def _watch(self, response: httpx2.Response) -> None:
        request, status = response.request, response.status_code
        self._report(self._run.finder.leaks(header_lines(response)))
        if request.method == "POST":
            self._problem = f"it answered HTTP {status}" if status >= 300 else ""
            if status in REFUSALS:
                self.hopeless = True
                self._problem += f" to the secret `{self._bearer}`" if self._bearer else _NO_BEARER
        scanner, call, pending = Scanner(lambda: self._run.finder), bytearray(), bytearray()
        is_call = request.method == "POST" and b'"tools/call"' in await request.aread()
        if is_call:
            self._last_call = call
        events = "event-stream" in response.headers.get("content-type", "")

        def see(chunk: bytes) -> None:
            """A message is a line of an event stream, or else the whole body."""
            if chunk:
                scanner.feed(chunk)
                self._report(set(scanner.leaks))
            if is_call and status not in REFUSALS:
                call.extend(chunk)
                del call[:-MAX_BYTES]
            pending.extend(chunk)
            if not chunk:
                self._scan_escaped(bytes(pending))
            elif events and b"\n" in chunk:
                *lines, pending[:] = bytes(pending).split(b"\n")
                for line in lines:
                    self._scan_escaped(line.removeprefix(b"data:"))
            if len(pending) > MAX_BYTES:
                self._problem = "its reply is larger than the limit of 16 MiB"
                raise httpx2.ReadError(self._problem)

        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Tapped(response.stream, see)
        if status >= 300 and not events:  # The SDK would not read most error pages.
            await response.aread()

    def _scan_escaped(self, message: bytes) -> None:
        if b"\\" in message:
            with suppress(orjson.JSONDecodeError):
                self.scan(orjson.loads(message))

    def _report(self, secrets: set[str]) -> None:
        for secret in secrets - self._leaked:
            self._leaked.add(secret)
            self._leak(secret)


class _Tapped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, see: Callable[[bytes], None]) -> None:
        self._stream, self._see = stream, see

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            if chunk:
                self._see(chunk)
                yield chunk
        self._see(b"")

    async def aclose(self) -> None:
        await self._stream.aclose()
