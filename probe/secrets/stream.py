"""Scans and masks a stream in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterator

from probe.secrets.finder import Finder, blank

#: A beginning of a secret this short may be shown when the stream pauses, so that a prompt
#: that happens to end like one still appears.
HARMLESS = 3
CHUNK = 1024 * 1024
GZIP = b"\x1f\x8b\x08"
#: A file or stream is unpacked up to this many bytes, plus this many times its own size.
UNPACKED_BYTES, UNPACKED_RATIO = 128 * 1024 * 1024, 20


class TextScanner:
    """Counts and masks the secrets in bytes that arrive in pieces.

    `finder` is asked for each piece, because secrets come into being at the gate.
    """

    def __init__(self, finder: Callable[[], Finder]) -> None:
        self.leaks: Counter[str] = Counter()
        #: Whether `flush` would release text that reveals nothing.
        self.may_flush = False
        self._finder = finder
        self._context = b""
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """Return the masked text that is safe to show so far."""
        finder = self._finder()
        if not finder.longest:
            return chunk
        data = self._context + self._held + chunk
        hits = finder.hits(data)
        known = len(data) - len(chunk)
        self.leaks.update(hit.secret for hit in hits if hit.secret and hit.spans[-1][1] > known)
        start, length = finder.unfinished(data)
        cut = max(start, len(self._context))
        self.may_flush = cut < len(data) and length <= HARMLESS
        shown = blank(data, hits, len(self._context), cut, finder.label)
        self._context = data[max(0, cut - finder.reach(data)) : cut]
        self._held = data[cut:]
        return shown

    def flush(self) -> bytes:
        """Release what was held back in case it began a secret."""
        data, start = self._context + self._held, len(self._context)
        finder = self._finder()
        shown = (
            blank(data, finder.hits(data), start, len(data), finder.label) if self._held else b""
        )
        self._context, self._held, self.may_flush = data, b"", False
        return shown


class Scanner(TextScanner):
    """Also counts the secrets in a stream that is gzip from its start. It cannot mask those."""

    def __init__(self, finder: Callable[[], Finder]) -> None:
        super().__init__(finder)
        self._head = b""
        self._gunzip: _Gunzip | None = None
        self._unpacked = TextScanner(finder)
        self._unpacked.leaks = self.leaks

    @property
    def incomplete(self) -> str:
        """Why the unpacking stopped short; "" if it has not."""
        return self._gunzip.incomplete if self._gunzip else ""

    def feed(self, chunk: bytes) -> bytes:
        packed = chunk
        if len(self._head) < len(GZIP):
            packed = self._head + chunk
            self._head = packed[: len(GZIP)]
            self._gunzip = _Gunzip() if self._head == GZIP else None
        if self._gunzip and self._finder().longest:
            for text in self._gunzip.unpack(packed):
                self._unpacked.feed(text)
        return super().feed(chunk)


class _Gunzip:
    """Unpacks gzip as it arrives, until it turns out to be damaged or passes the bound."""

    def __init__(self) -> None:
        import zlib

        self._member = zlib.decompressobj(wbits=31)
        self._room = UNPACKED_BYTES
        #: The last bytes since a member ended, which may begin the next.
        self._between = b""
        self.incomplete = ""

    def unpack(self, packed: bytes) -> Iterator[bytes]:
        import zlib

        self._room += UNPACKED_RATIO * len(packed)
        text = b""
        while (packed or len(text) == CHUNK) and not self.incomplete:
            if self._member.eof:
                packed = self._between + packed
                if (start := packed.find(GZIP)) < 0:
                    self._between = packed[1 - len(GZIP) :]
                    return
                packed, self._between = packed[start:], b""
                self._member = zlib.decompressobj(wbits=31)
            try:
                text = self._member.decompress(packed, CHUNK)
            except zlib.error:
                self.incomplete = "its compressed data is damaged"
                return
            yield text
            self._room -= len(text)
            if self._room < 0:
                self.incomplete = "it unpacks to more than the limit"
            packed = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
