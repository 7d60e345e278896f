"""Speaks MCP over streamable HTTP. It checks the listener's owner, and scans every reply."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import NamedTuple, TypeVar

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError

from probe.clients.exchange import Exchange, Message, is_reply, messages_in
from probe.clients.http import (
    CLIENT,
    CONNECTED,
    REFUSALS,
    NotSent,
    Objection,
    check_owner,
    header_lines,
)
from probe.clients.replies import ReplyScanner, Secrets
from probe.clients.session import CLIENT_NAME, Broken, Session, client_of
from receipts.jsonio import MAX_BYTES

T = TypeVar("T")
_EVENTS = "text/event-stream"
#: The SDK fails the waiting request when it meets this, as it does for any text that is not JSON.
_UNREADABLE = "unreadable"


class HttpServer(NamedTuple):
    """Where a server is, and the checks on all traffic with it."""

    url: str
    bearer: str | None
    objection: Objection
    secrets: Secrets


@asynccontextmanager
async def connect(
    server: HttpServer, exchange: Exchange, name: str = CLIENT_NAME
) -> AsyncIterator[Client]:
    """The SDK's client after its handshake. `exchange` records what the server answers."""
    headers = {"Accept-Encoding": "identity"}
    if server.bearer:
        headers["Authorization"] = f"Bearer {server.bearer}"
    checked = _CheckedTransport(server, exchange)
    async with httpx2.AsyncClient(
        headers=headers, timeout=None, transport=checked, **CLIENT
    ) as http:
        streams = streamable_http_client(server.url, http_client=http, max_sse_event_size=None)
        async with client_of(streams, name=name) as client:
            yield client


class HttpSession(Session):
    """A session over HTTP. `refusal_hint` is added to `problem` after a 401 or 403."""

    def __init__(self, server: HttpServer, refusal_hint: str = "") -> None:
        super().__init__()
        self._server, self._refusal_hint = server, refusal_hint

    @property
    def problem(self) -> str:
        return super().problem + ("" if self.may_retry else self._refusal_hint)

    @property
    def may_retry(self) -> bool:
        return self.exchange.status not in REFUSALS

    def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """If the server has forgotten the session, `work` starts again in a new one, once."""
        try:
            return super().use(work)
        except SessionNotFoundError:
            self.close()
        if not self._open():
            raise Broken
        return super().use(work)

    def _client(self) -> AbstractAsyncContextManager[Client]:
        self.exchange = Exchange()
        return connect(self._server, self.exchange)


class _CheckedTransport(httpx2.AsyncHTTPTransport):
    def __init__(self, server: HttpServer, exchange: Exchange) -> None:
        super().__init__(**CLIENT)
        self._server, self._exchange = server, exchange

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        async def trace(event: str, _: object) -> None:
            if event == CONNECTED:
                check_owner(self._server.objection)

        exchange, posts = self._exchange, request.method == "POST"
        if posts:
            exchange.sent(json.loads(await request.aread()))
        request.extensions["trace"] = trace
        try:
            check_owner(self._server.objection)
            response = await super().handle_async_request(request)
        except NotSent as reason:
            exchange.problem = str(reason)
            raise
        response.request, status = request, response.status_code
        if posts:
            exchange.status = status
            exchange.problem = f"it answered HTTP {status}" if status >= 300 else ""
        body = _Body(response, self._server.secrets, exchange)
        headers = response.headers.copy()
        for name in ("content-encoding", "content-length"):  # The body is decoded and rewritten.
            headers.pop(name, None)
        passed_on = httpx2.Response(status, headers=headers, stream=body, request=request)
        if status >= 300 and not body.has_events:  # The SDK would not read most error pages.
            await passed_on.aread()
        return passed_on


class _Body(httpx2.AsyncByteStream):
    """A response's body as the SDK gets it: scanned, recorded, and one message at a time."""

    def __init__(self, response: httpx2.Response, secrets: Secrets, exchange: Exchange) -> None:
        self._response, self._exchange = response, exchange
        self._scanner = ReplyScanner(secrets, header_lines(response))
        self.has_events = response.headers.get("content-type", "").lower().startswith(_EVENTS)
        # The newer protocol has no sessions, and says "no such method" with 404.
        expired = response.status_code == 404 and "mcp-session-id" in response.request.headers
        self._may_answer = not (expired or response.is_redirect or response.status_code in REFUSALS)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self.has_events:
            async for event in self._events():
                yield event.encode()
        else:
            yield (await self._whole()).encode()

    async def aclose(self) -> None:
        self._scanner.feed(b"")
        await self._response.aclose()

    async def _chunks(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_bytes():
            self._scanner.feed(chunk)
            yield chunk

    async def _whole(self) -> str:
        """The answer, or else an error. On any other message the SDK would wait for ever."""
        body = bytearray()
        async for chunk in self._chunks():
            body += chunk
            if len(body) > MAX_BYTES:
                self._exchange.problem = "its reply is larger than the limit of 16 MiB"
                return _UNREADABLE
        messages = messages_in(self._scanner.decode(bytes(body)))
        answers = [message for message in messages if self._record(message)]
        errors = [m for m in messages if is_reply(m) and m.get("error") and "result" not in m]
        return next(map(json.dumps, answers + errors), _UNREADABLE)

    async def _events(self) -> AsyncIterator[str]:
        headers, request = {"content-type": _EVENTS}, self._response.request
        scanned = httpx2.Response(200, headers=headers, content=self._chunks(), request=request)
        async for event in httpx2.EventSource(scanned, max_event_size=MAX_BYTES):
            messages = messages_in(self._scanner.decode(event.data.encode()))
            if event.event != "message":  # No client takes an answer from such an event.
                texts = [_UNREADABLE] * any(map(self._exchange.is_answer, messages))
            elif messages:
                messages.sort(key=self._record)  # The SDK stops at a reply, so the answer is last.
                texts = list(map(json.dumps, messages))
            else:
                texts = [_UNREADABLE] * bool(event.data)
            resume = f"id: {event.id}\n" * bool(event.id)
            resume += f"retry: {event.retry}\n" * (event.retry is not None)
            for text in texts or [""]:
                yield f"{resume}data: {text}\n\n"

    def _record(self, message: Message) -> bool:
        exchange = self._exchange
        if self._may_answer and exchange.received(message):
            return True
        if is_reply(message) and exchange.waiting and not exchange.problem:
            exchange.problem = "it sent a reply whose id is not the request's"
        return False
