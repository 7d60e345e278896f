"""Trades a child's placeholder for the real key, in a proxy on loopback.

It runs in the runner, outside the confinement. Only a request with a placeholder is forwarded,
only to the one upstream, and the key is taken out of whatever comes back.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from urllib.parse import unquote_to_bytes

import httpx2
import orjson

from probe.egress import usage
from probe.egress.budget import Meter, Reading
from probe.egress.custody import Custody
from probe.egress.loopback import LoopbackServer, Message, Receive, Send

Headers = list[tuple[bytes, bytes]]

#: The headers that carry a key, each with the text that comes before it.
CREDENTIALS = {
    b"authorization": b"Bearer ",
    b"x-api-key": b"",
    b"api-key": b"",
    b"x-goog-api-key": b"",
}
# RFC 9110 section 7.6.1, and those that this proxy sets itself.
_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"),
    *(b"proxy-authorization", b"proxy-connection", b"expect", b"host", b"accept-encoding"),
}
# A model may think for minutes, so only connecting has a limit; the step's own ends the rest.
_TIMEOUT = {"connect": 30.0, "read": None, "write": None, "pool": None}


class Proxy(LoopbackServer):
    """Its address is fixed at once; it listens only from `open`, which needs the key."""

    def __init__(self, meter: Meter | None = None) -> None:
        super().__init__()
        self.meter = meter
        #: Called on a thread, with the placeholder's holder, before each request. It may block.
        self.on_request: Callable[[str], None] = lambda _: None
        self.forwarded: Counter[str] = Counter()
        self.refused = 0
        #: Why the last request got no answer from the upstream, for the private report.
        self.trouble: str | None = None
        self._custody = Custody()
        self.placeholder = self._custody.placeholder

    def open(self, locate: Callable[[], str | None], key: str) -> None:
        """`locate` gives the upstream's URL before each request, or None if it is not there."""
        self._locate = locate
        self._custody.hold(key)
        # A bare transport has no redirects, cookies or proxy variables.
        self._transport = httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_connections=None))
        self.start(self._serve, self._transport)

    async def _serve(self, scope: Message, receive: Receive, send: Send) -> None:
        holder, headers = self._exchange(scope["headers"])
        if holder is None:
            self.refused += 1
            return await _answer(send, 401, "this is not the placeholder of this run")
        async with self.meter.queue() if self.meter else nullcontext():
            return await self._pass_on(holder, headers, scope, receive, send)

    def _prepare(self, holder: str) -> str | None:
        self.on_request(holder)
        return self._locate()

    async def _pass_on(
        self, holder: str, headers: Headers, scope: Message, receive: Receive, send: Send
    ) -> None:
        if (upstream := await asyncio.to_thread(self._prepare, holder)) is None:
            self.refused += 1
            self.trouble = "the upstream's child does not hold its port"
            return await _answer(send, 502, self.trouble)
        if (url := _target(httpx2.URL(upstream), scope["raw_path"], scope["query_string"])) is None:
            self.refused += 1
            return await _answer(send, 400, "the path must stay under the upstream's")
        if self.meter and (refusal := self.meter.admit()):
            self.refused += 1
            self.trouble = refusal
            return await _answer(send, 402, refusal)
        reading = None
        if self.meter and scope["method"] not in usage.FREE_METHODS:
            reading = Reading(self.meter, not scope["raw_path"].endswith(usage.COUNTING_PATHS))
        self.forwarded[holder] += 1
        sent = asyncio.Event()
        framed = {b"content-length", b"transfer-encoding"} & dict(scope["headers"]).keys()
        if not framed:
            sent.set()
        request = httpx2.Request(
            scope["method"],
            url,
            headers=headers,
            content=_body(receive, sent) if framed else None,
            extensions={"timeout": _TIMEOUT},
        )
        # A child that hangs up must not leave a paid stream running.
        jobs = [self._forward(request, send, reading), _hang_up(receive, sent)]
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            if reading and sent.is_set():
                reading.close()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _exchange(self, given: Headers) -> tuple[str | None, Headers]:
        """The placeholder's holder, and the headers with the key in its place."""
        holder, headers = None, [(b"accept-encoding", b"identity")]
        for name, value in given:
            if (lead := CREDENTIALS.get(name)) is None:
                if name not in _HOP_BY_HOP:
                    headers.append((name, value))
            elif value[: len(lead)].lower() == lead.lower():
                given_key = value[len(lead) :]
                if (found := self._custody.holder_of(given_key)) is not None:
                    holder = found
                    headers.append((name, self._custody.in_header(lead + given_key)))
        return holder, headers

    async def _forward(self, request: httpx2.Request, send: Send, reading: Reading | None) -> None:
        try:
            response = await self._transport.handle_async_request(request)
        except httpx2.HTTPError as error:
            if reading:
                reading.declined = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            self.trouble = f"the upstream could not be reached ({type(error).__name__})"
            return await _answer(send, 502, self.trouble)
        try:
            if reading:
                reading.declined = not response.is_success
            if response.has_redirect_location:
                self.trouble = "the upstream redirected, and redirects are not followed"
                return await _answer(send, 502, self.trouble)
            dropped = _HOP_BY_HOP | {b"content-length", b"content-encoding"}
            headers = [
                (name, self._custody.withhold(value))
                for name, value in response.headers.raw
                if name.lower() not in dropped
            ]
            status = response.status_code
            await send({"type": "http.response.start", "status": status, "headers": headers})
            scanner = self._custody.withholding()

            async def passing() -> AsyncIterator[bytes]:
                async for chunk in response.aiter_bytes():
                    yield chunk  # To the meter first: a child may end as soon as it has this.
                    data = scanner.feed(chunk)
                    await send({"type": "http.response.body", "body": data, "more_body": True})

            if reading:
                await reading.follow(request, response, passing())
            else:
                async for _ in passing():
                    pass
            await send({"type": "http.response.body", "body": scanner.flush()})
        finally:
            await response.aclose()


def _target(upstream: httpx2.URL, path: bytes, query: bytes) -> httpx2.URL | None:
    segments = unquote_to_bytes(path).replace(b"\\", b"/").split(b"/")
    if not path.startswith(b"/") or any(s.partition(b";")[0] == b".." for s in segments):
        return None
    target = upstream.raw_path.rstrip(b"/") + path + (b"?" + query if query else b"")
    try:
        return upstream.copy_with(raw_path=target)
    except (httpx2.InvalidURL, ValueError):
        return None


async def _body(receive: Receive, sent: asyncio.Event) -> AsyncIterator[bytes]:
    while not sent.is_set():
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        if not message.get("more_body"):
            sent.set()
        yield message["body"]


async def _hang_up(receive: Receive, sent: asyncio.Event) -> None:
    await sent.wait()
    while (await receive())["type"] != "http.disconnect":
        pass


async def _answer(send: Send, status: int, reason: str) -> None:
    error = {"type": "error", "error": {"type": "proxy_error", "message": f"custody: {reason}"}}
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": orjson.dumps(error)})
