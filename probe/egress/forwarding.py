"""Sends one request upstream while its answer comes back, holding little of either."""

import re
from collections.abc import Callable
from typing import NamedTuple

from probe.egress import http1, streams
from probe.egress.answers import Relay
from probe.egress.custody import Custody
from probe.egress.http1 import End, Head, Requests, Unreadable
from probe.egress.inspection import Inspection
from probe.egress.streams import HANG_UP, READ, Ending, Stream

# RFC 9110 section 7.6.1, and those that the gateway answers or sets itself. With no extensions,
# a WebSocket's frames are not compressed, and can be searched.
_DROPPED = frozenset(
    {
        *(b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"http2-settings"),
        *(b"proxy-authorization", b"proxy-connection", b"expect", b"host"),
        *(b"sec-websocket-extensions", http1.DECLINED),
    }
)


class Client:
    """The child's end of a connection, with the requests that have been read from it."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.requests = stream, Requests()
        #: Nothing more will be read: it has closed, or `flaw` says what it did.
        self.finished = False
        self.flaw = ""
        self.has_spoken = False

    def receive(self) -> None:
        if (data := self.stream.read()) is None:
            return
        self.finished, self.has_spoken = not data, self.has_spoken or bool(data)
        try:
            self.requests.feed(data)
        except Unreadable as error:
            self.finished, self.flaw = True, str(error)

    def pass_body_to(self, inspection: Inspection) -> None:
        """Give it all of its request that has been read so far."""
        events, pieces = self.requests.events, []
        while events and not inspection.ended and isinstance(piece := events[0], bytes):
            pieces.append(piece)
            events.popleft()
        if pieces:
            inspection.add(b"".join(pieces))
        if events and not inspection.ended:
            end = events.popleft()
            assert isinstance(end, End)
            inspection.end(end.trailers)


class Destination(NamedTuple):
    #: The name that was looked up, with its port unless that is the usual one.
    authority: bytes
    #: What a stand-in's URL puts before each path.
    base: bytes
    custody: Custody | None


def origin_form(target: bytes) -> bytes:
    """A target without the scheme and host that a client may put before it."""
    if target.startswith((b"/", b"*")):
        return target
    return b"/" + re.sub(rb"\A[^/]*//[^/?]*/?", b"", target)


def rewritten(head: Head, to: Destination) -> bytes:
    """The head as the upstream gets it. Its `Host` is the name that was looked up."""
    target = to.base + origin_form(head.rest)
    headers = [(name, value) for name, value in head.headers if name.lower() not in _DROPPED]
    if custody := to.custody:
        target = custody.in_target(target)
        kept = (header for header in headers if header[0].lower() != b"accept-encoding")
        headers = [(name, custody.in_header(value)) for name, value in kept]
        headers.append((b"Accept-Encoding", b"identity"))
    if head.is_websocket:
        headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    elif not head.keep_alive:
        headers.append((b"Connection", b"close"))
    return http1.request_head(head.word, target, [(b"Host", to.authority), *headers], head.version)


def forward(
    client: Client,
    head: Head,
    inspection: Inspection,
    relay: Relay,
    start: Callable[[], Stream],
    ending: Ending,
) -> None:
    """Return when the answer is whole, the request is stopped, or either side has gone.

    `start` is called once the head may leave. It sends that, and gives the upstream.
    """
    upstream, chunked, complete, hung_up = None, head.is_chunked, False, False
    while not relay.done and not ending.is_set:
        client.pass_body_to(inspection)
        if not complete and (data := inspection.release()) is not None:
            upstream, complete = upstream or start(), inspection.ended
            upstream.write(http1.chunk(data) + http1.LAST_CHUNK * complete if chunked else data)
        if inspection.stopped or (client.finished and not complete) or client.stream.broken:
            return
        listens = not complete and not (upstream and upstream.unsent)
        all_sent = complete and upstream is not None and not upstream.unsent
        wanted = {client.stream: READ if listens else HANG_UP * (all_sent and not hung_up)}
        if upstream:
            wanted[upstream] = 0 if client.stream.unsent else READ
        ready = streams.wait(wanted, ending, inspection.due if listens else None)
        if upstream and ready.get(upstream.descriptor, 0) & ~streams.WRITE:
            if (data := upstream.read()) == b"":
                client.stream.write(relay.at_end())
                return
            for piece in relay.feed(data) if data else ():
                streams.flush(client.stream, ending)  # A packed answer can give many pieces.
                client.stream.write(piece)
        if not ready.get(client.stream.descriptor, 0) & ~streams.WRITE:
            continue
        if listens:
            client.receive()
        else:
            # A child that hangs up must not leave a paid stream running. It may have closed one
            # direction only, so the upstream is told just that.
            assert upstream is not None
            upstream.finish_writing()
            hung_up = True
