"""Limits how much unpacking one file may cause, and says why a search stopped short."""

import time
from collections.abc import Callable

from probe.secrets.stream import UNPACKED_BYTES, UNPACKED_RATIO

MAX_MEMBERS = 100_000
MAX_LAYERS = 6
MAX_PAGES = 16 * 1024 * 1024
#: A database inside an archive is read in memory, because its pages come in any order.
MAX_PACKED_DATABASE = 64 * 1024 * 1024

TOO_LARGE = "it unpacks to more than the limit"
TOO_MANY = f"it has more than {MAX_MEMBERS:,} parts"
TOO_DEEP = f"it is packed in more than {MAX_LAYERS} layers"
TOO_SLOW = "the time for unpacking ran out"
DAMAGED = "its compressed data is damaged"
ENCRYPTED = "it is encrypted"


class PastBound(Exception):
    """Ends the unpacking of a file. `Bounds.incomplete` says why."""


class Bounds:
    """Counts the bytes, parts and time left for one file and all that is packed in it."""

    def __init__(self, size: int, deadline: float, check: Callable[[], None]) -> None:
        #: The first reason why some of the file was not searched.
        self.incomplete = ""
        self._bytes = UNPACKED_BYTES + UNPACKED_RATIO * size
        self._members = MAX_MEMBERS
        self._deadline = deadline
        self._check = check

    def skip(self, reason: str) -> None:
        """Note that a part cannot be searched. The other parts still are."""
        self.incomplete = self.incomplete or reason

    def spend(self, size: int = 0, members: int = 0) -> None:
        """Count work, and raise `PastBound` once there has been too much."""
        self._check()
        self._bytes -= size
        self._members -= members
        if self._bytes < 0:
            self.skip(TOO_LARGE)
        elif self._members < 0:
            self.skip(TOO_MANY)
        elif time.monotonic() > self._deadline:
            self.skip(TOO_SLOW)
        else:
            return
        raise PastBound
