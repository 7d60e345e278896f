"""Passes an upstream's answer to the child, and notices where it ends. No I/O."""

from collections.abc import Iterator

from probe.egress import http1
from probe.egress.codings import Decoder
from probe.egress.custody import Custody
from probe.egress.http1 import Answers, End, Head

_REFRAMED = (b"content-length", b"transfer-encoding", b"content-encoding")


class Relay:
    """One answer, byte for byte. Its methods raise Unreadable."""

    def __init__(self, method: bytes) -> None:
        #: The final head, once it has come.
        self.head: Head | None = None
        self.done = False
        #: Both connections may carry another request.
        self.reusable = False
        self._method, self._reader = method, Answers()
        self._unfinished = b""

    @property
    def upgraded(self) -> bytes | None:
        """What followed a 101, which `feed` has not passed on."""
        return self._reader.upgraded

    def feed(self, data: bytes) -> Iterator[bytes]:
        """What to send to the child. Nothing is, until a whole head has come."""
        self._reader.feed(data)
        self._unfinished += data.removesuffix(self._reader.upgraded or b"")
        if not self._reader.events and not self.head:
            return
        while self._reader.events and not self.done:
            self._take(self._reader.events.popleft())
        passed, self._unfinished = self._unfinished, b""
        yield passed

    def _take(self, event: http1.Event) -> None:
        if isinstance(event, Head) and (event.word == b"101" or not event.word.startswith(b"1")):
            self.head = event
        # llhttp does not know that the request was HEAD.
        if self.head and (isinstance(event, End) or self._method == b"HEAD"):
            self.done, self.reusable = True, self.head.keep_alive

    def at_end(self) -> bytes:
        """What to send once the upstream has closed its connection."""
        return b""


class GuardedRelay(Relay):
    """One answer, with the key in custody taken out. It is sent on unpacked, and in chunks."""

    def __init__(self, request: Head, custody: Custody) -> None:
        super().__init__(request.word)
        #: An HTTP/1.0 client knows no chunks, and reads until the connection closes.
        self._chunked = request.version == b"1.1"
        self._custody, self._scanner = custody, custody.withholding()
        self._decoder, self._has_body = Decoder([]), False

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._reader.feed(data)
        while self._reader.events and not self.done:
            self._take(event := self._reader.events.popleft())
            if event is self.head:
                yield self._reworded(event)
            elif isinstance(event, bytes):
                for text in self._decoder.decode(event):
                    yield self._framed(self._scanner.feed(text))
            elif self._has_body:
                yield self._last_chunks()

    def at_end(self) -> bytes:
        """A body with no stated length ends like this. Any other has been cut short."""
        head = self.head
        framed = not head or head.is_chunked or head.tokens(b"content-length")
        return b"" if framed else self._last_chunks()

    def _last_chunks(self) -> bytes:
        return self._framed(self._scanner.flush()) + http1.LAST_CHUNK * self._chunked

    def _framed(self, data: bytes) -> bytes:
        return http1.chunk(data) if self._chunked else data

    def _reworded(self, head: Head) -> bytes:
        withhold = self._custody.withhold
        headers = [(withhold(name), withhold(value)) for name, value in head.headers]
        if self._method != b"HEAD" and head.word not in (b"101", b"204", b"304"):
            self._decoder, self._has_body = Decoder(head.codings), True
            headers = [(name, value) for name, value in headers if name.lower() not in _REFRAMED]
            headers += [(b"transfer-encoding", b"chunked")] * self._chunked
        return http1.answer_head(int(head.word), headers)
