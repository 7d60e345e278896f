"""Scanning and masking a stream in bounded memory."""

from collections import Counter
from collections.abc import Callable

from probe.secrets.finder import MARGIN, Finder, blank

#: A beginning of a secret this short may be shown when the stream pauses, so that a prompt
#: that happens to end like one still appears.
HARMLESS = 3


class Scanner:
    """`finder` is asked for each piece, because secrets come into being at the gate."""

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
        shown = blank(data, hits, len(self._context), cut)
        self._context = data[max(0, cut - 2 * finder.longest - 8 * MARGIN) : cut]
        self._held = data[cut:]
        return shown

    def flush(self) -> bytes:
        """Release what was held back in case it began a secret."""
        data, start = self._context + self._held, len(self._context)
        shown = blank(data, self._finder().hits(data), start, len(data)) if self._held else b""
        self._context, self._held, self.may_flush = data, b"", False
        return shown
