"""Searches one request for secrets, and holds its body back until that is safe to pass on.

The last `HOLD` bytes of a body wait for its end. So a request up to that size is searched whole
before any of it leaves, and a larger one is cut off well before the secret in it.
"""

import time
from collections.abc import Callable

from probe.egress.codings import Decoder
from probe.egress.http1 import Head, Headers, Unreadable, lines
from probe.egress.policy import Policy, secret_of
from probe.secrets.files import scan_packed
from probe.secrets.stream import GZIP, HARMLESS

HOLD = 1024 * 1024
#: Seconds for which a chunked body waits at first, and once it has shown itself to be a stream.
FIRST_PAUSE, LATER_PAUSE = 1.0, 0.02
#: Seconds for opening the archives in one body.
UNPACKING_SECONDS = 5.0
_EXCERPT = 4096


class Search:
    """Finds secrets in text that arrives in pieces, and tells `found`."""

    def __init__(self, policy: Policy, found: Callable[[set[str]], None]) -> None:
        self._policy, self._found = policy, found
        self.recent = b""

    def feed(self, piece: bytes) -> None:
        if self._policy.finder.longest:
            data = self.recent + piece
            self._found(self._policy.in_text(data))
            self.recent = data[-self._policy.finder.reach(data) :]


class Inspection:
    def __init__(self, head: Head, policy: Policy, alarm: Callable[[set[str]], None]) -> None:
        """`alarm` hears at once of each secret that the host may not have."""
        self.secrets: set[str] = set()
        self.wrong: set[str] = set()
        #: Why the body cannot be searched, so that it must not be passed on.
        self.unreadable = ""
        #: Why an archive in the body was searched only in part.
        self.incomplete = ""
        self.ended = False
        self.size = 0
        #: The start of the body, decoded.
        self.start = b""
        self._policy, self._alarm = policy, alarm
        self._guards = bool(policy.forbidden.longest)
        self._raw, self._decoded = Search(policy, self.note), Search(policy, self.note)
        self._codings, self._given_up = head.codings, False
        self._decoder: Decoder | None = None
        self._held, self._released = bytearray(), False
        self._streams, self._held_since = head.is_chunked, 0.0
        self.note(policy.in_text(b"%b %b\r\n%b" % (head.word, head.rest, lines(head.headers))))

    @property
    def stopped(self) -> bool:
        return bool(self.wrong or self.unreadable)

    @property
    def due(self) -> float | None:
        """In how many seconds `release` may give more, though nothing further arrives."""
        if not self._streams or self._codings or not self._held_since:
            return None
        pause = LATER_PAUSE if self._released else FIRST_PAUSE
        return self._held_since + pause - time.monotonic()

    def add(self, piece: bytes) -> None:
        if not self.size and not self._codings and piece.startswith(GZIP):
            self._codings = [b"gzip"]
        self.size += len(piece)
        self._raw.feed(piece)
        if self._codings:
            self._decode(piece)
        elif len(self.start) < _EXCERPT:
            self.start += piece[:_EXCERPT]
        self._held += piece
        self._held_since = self._held_since or time.monotonic()

    def end(self, trailers: Headers) -> None:
        self.ended = True
        if trailers:
            self.note(self._policy.in_text(lines(trailers)))
        if self._decoder:
            self._decode(None)
        if self._policy.finder.longest and 0 < self.size == len(self._held) and not self.unreadable:
            deadline = time.monotonic() + UNPACKING_SECONDS
            found, incomplete = scan_packed(bytes(self._held), self._policy.finder, deadline)
            self.note(set(map(secret_of, found)))
            self.incomplete = incomplete if self._guards and not self._codings else ""

    def release(self) -> bytes | None:
        """The part of the body that may leave now. None while even the head must wait."""
        held = len(self._held)
        if self.stopped:
            self._held.clear()
            return None
        if self.ended or not self._guards:
            count = held
        elif (due := self.due) is not None and due <= 0:
            # What could begin a secret stays, unless it is too short to tell anything.
            recent = self._raw.recent
            start, length = self._policy.forbidden.unfinished(recent)
            count = max(0, held - (len(recent) - start if length > HARMLESS else 0))
            self._held_since = 0.0
        elif held > HOLD:
            count = held - HOLD
        else:
            return b"" if self._released else None
        self._released = True
        data = bytes(self._held[:count])
        del self._held[:count]
        if not self._held:
            self._held_since = 0.0
        return data

    def note(self, found: set[str]) -> None:
        if new := found - self.secrets:
            self.secrets |= new
            if wrong := new - self._policy.welcome:
                self.wrong |= wrong
                self._alarm(wrong)

    def _decode(self, piece: bytes | None) -> None:
        """None is the end. With no secret to look for, only the excerpt is wanted."""
        searches = bool(self._policy.finder.longest)
        if self._given_up or not (searches or len(self.start) < _EXCERPT):
            return
        try:
            self._decoder = self._decoder or Decoder(self._codings)
            if piece is None:
                self._decoder.finish()
            for text in self._decoder.decode(piece) if piece else ():
                self._decoded.feed(text)
                self.start += text[: max(0, _EXCERPT - len(self.start))]
        except Unreadable as error:
            self._given_up = True
            self.unreadable = str(error) if self._guards else ""
