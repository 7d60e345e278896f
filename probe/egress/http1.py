"""Splits an HTTP/1.1 stream into heads, pieces of body and ends, with llhttp. No I/O."""

from collections import deque
from http import HTTPStatus
from typing import NamedTuple

import httptools

#: The most bytes in a request's or answer's head, or between two pieces of its body.
MAX_HEAD = 64 * 1024
NOT_HTTP = "it spoke a protocol other than HTTP/1.1"
TOO_LARGE = f"its headers are larger than {MAX_HEAD // 1024} KiB"
LAST_CHUNK = b"0\r\n\r\n"
#: What an `Upgrade` header that we do not honour is renamed to. It is searched, and not sent on.
DECLINED = b"declined-upgrade"

Headers = list[tuple[bytes, bytes]]


class Unreadable(Exception):
    """Its text says why, in our own words."""


class Head(NamedTuple):
    #: A request's method and target, or an answer's status and reason.
    word: bytes
    rest: bytes
    headers: Headers
    keep_alive: bool
    version: bytes

    def tokens(self, name: bytes) -> list[bytes]:
        """The items of a header that holds a list, in lower case."""
        values = [value for key, value in self.headers if key.lower() == name]
        return [t for value in values for part in value.lower().split(b",") if (t := part.strip())]

    @property
    def is_chunked(self) -> bool:
        return b"chunked" in self.tokens(b"transfer-encoding")

    @property
    def codings(self) -> list[bytes]:
        """What has been applied to the body, in order."""
        given = self.tokens(b"content-encoding") + self.tokens(b"transfer-encoding")
        return [coding for coding in given if coding not in (b"identity", b"chunked")]

    @property
    def is_websocket(self) -> bool:
        return self.word == b"GET" and self.tokens(b"upgrade") == [b"websocket"]


class End(NamedTuple):
    trailers: Headers


Event = Head | bytes | End


class _Reader:
    """Its `on_` methods are llhttp's callbacks."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        #: What has arrived since the last event, and so is part of none.
        self.loose = b""
        #: What followed a message that changed the protocol; None until one does.
        self.upgraded: bytes | None = None
        self.in_message = False
        self._line, self._headers = b"", Headers()

    def on_message_begin(self) -> None:
        self.in_message, self._line, self._headers = True, b"", []

    def on_url(self, piece: bytes) -> None:
        self._line += piece

    on_status = on_url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_body(self, piece: bytes) -> None:
        self._add(piece)

    def on_message_complete(self) -> None:
        self.in_message = False
        self._add(End(self._headers))

    def _add_head(self, word: bytes, keep_alive: bool, version: bytes) -> None:
        if len(self._line) + sum(len(a) + len(b) + 4 for a, b in self._headers) > MAX_HEAD:
            raise Unreadable(TOO_LARGE)
        self._add(Head(word, self._line, self._headers, keep_alive, version))
        self._headers = []

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self.loose = b""

    def _feed(
        self, parser: httptools.HttpRequestParser | httptools.HttpResponseParser, data: bytes
    ) -> None:
        self.loose += data
        try:
            parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.upgraded = data[upgrade.args[0] :]
        except httptools.HttpParserError as error:
            self.loose = self.loose or data
            too_large = isinstance(error.__context__, Unreadable)
            raise Unreadable(TOO_LARGE if too_large else NOT_HTTP) from None
        if len(self.loose) > MAX_HEAD:
            raise Unreadable(TOO_LARGE)
        if self.in_message and not self.loose:
            self.loose = data[-MAX_HEAD // 64 :]  # The next head may have begun in it.


class Requests(_Reader):
    def __init__(self) -> None:
        super().__init__()
        self._parser = httptools.HttpRequestParser(self)

    def feed(self, data: bytes) -> None:
        """Raises Unreadable. The events before the flaw are still given."""
        self._feed(self._parser, data)
        while self.upgraded is not None and not self._is_bodiless_websocket():
            # llhttp stops at any offer to upgrade, before the body. Java offers HTTP/2 each time.
            self.events.pop()
            head = self.events.pop()
            assert isinstance(head, Head)
            if head.word == b"CONNECT":
                self.loose = request_head(head.word, head.rest, head.headers) + self.upgraded
                raise Unreadable("it took the host for a proxy")
            kept = [(DECLINED if k.lower() == b"upgrade" else k, v) for k, v in head.headers]
            again = request_head(head.word, head.rest, kept, head.version) + self.upgraded
            self._parser, self.upgraded = httptools.HttpRequestParser(self), None
            self._feed(self._parser, again)

    def on_headers_complete(self) -> None:
        version = b"1.1" if self._parser.get_http_version() == "1.1" else b"1.0"
        keep_alive = self._parser.should_keep_alive() and version == b"1.1"
        self._add_head(self._parser.get_method(), keep_alive, version)

    def _is_bodiless_websocket(self) -> bool:
        head = self.events[-2]
        assert isinstance(head, Head)
        length = head.tokens(b"content-length")
        return head.is_websocket and not head.is_chunked and length in ([], [b"0"])


class Answers(_Reader):
    def __init__(self) -> None:
        super().__init__()
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        """Raises Unreadable."""
        self._feed(self._parser, data)

    def on_headers_complete(self) -> None:
        status, version = self._parser.get_status_code(), self._parser.get_http_version()
        self._add_head(b"%d" % status, self._parser.should_keep_alive(), version.encode())


def lines(headers: Headers) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers])


def request_head(method: bytes, target: bytes, headers: Headers, version: bytes = b"1.1") -> bytes:
    return b"%b %b HTTP/%b\r\n%b\r\n" % (method, target, version, lines(headers))


def answer_head(status: int, headers: Headers) -> bytes:
    return b"HTTP/1.1 %d %b\r\n%b\r\n" % (status, _REASONS.get(status, b""), lines(headers))


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


_REASONS = {status.value: status.phrase.encode() for status in HTTPStatus}
