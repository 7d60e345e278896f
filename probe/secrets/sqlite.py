"""Joins the values that SQLite has split over pages, in a database or its write-ahead log.

A row that does not fit its page goes on in a chain of overflow pages. The pages are read
directly, as the "Database File Format" document describes them: the library would need a path,
would write to the file, and would show neither old rows nor a log without its database.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import compress

from probe.secrets.bounds import MAX_PAGES, TOO_LARGE, Bounds, PastBound
from probe.secrets.stream import CHUNK

_DATABASE, _LOGS = b"SQLite format 3\0", (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")
_DATABASE_HEADER, _LOG_HEADER, _FRAME_HEADER = 100, 32, 24
_INDEX_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 10, 13
#: Stands between two rows. No UTF-8 text holds this byte.
_BETWEEN = b"\xff" * 4

#: Takes a size and an offset, as `os.pread` does.
Read = Callable[[int, int], bytes]


def page_size(head: bytes) -> int:
    """The page size of a database or log that begins with `head`; 0 for anything else."""
    size = 0
    if head.startswith(_DATABASE) and len(head) >= _DATABASE_HEADER:
        size = 65536 if head[16:18] == b"\0\1" else int.from_bytes(head[16:18])
    elif head.startswith(_LOGS):
        size = int.from_bytes(head[8:12])
    return size if 512 <= size <= 65536 and size.bit_count() == 1 else 0


def split_rows(read: Read, size: int, bounds: Bounds) -> Iterator[bytes]:
    """The rows that cross pages, each in one piece, gathered into large chunks."""
    head = read(_DATABASE_HEADER, 0)
    if not page_size(head):
        return
    pages = (_Log if head.startswith(_LOGS) else _Pages)(read, head, size, bounds)
    gathered = bytearray()
    try:
        for piece in pages.rows():
            gathered += piece
            if len(gathered) >= CHUNK:
                yield bytes(gathered)
                gathered.clear()
    except PastBound:
        yield bytes(gathered)
        raise
    yield bytes(gathered)


class _Pages:
    """A database. A slot is a page's place in the file, counted from 0."""

    def __init__(self, read: Read, head: bytes, size: int, bounds: Bounds) -> None:
        self._read, self._bounds = read, bounds
        self._start, self._stride = 0, page_size(head)
        self._usable = self._stride - head[20]
        self._slots = size // self._stride

    def rows(self) -> Iterator[bytes]:
        if self._slots > MAX_PAGES:
            self._bounds.skip(TOO_LARGE)
            return
        followed, continued = bytearray(self._slots), bytearray(self._slots)
        for slot in range(self._slots):
            page = self._page(slot)
            # An overflow page begins with the number of the next one, whose top byte is 0.
            continued[slot] = page[:1] == b"\0" and any(page[1:4])
            for beginning, number in _split_cells(page, self._usable):
                self._bounds.spend(len(beginning))
                yield _BETWEEN + beginning
                yield from self._chain(self._find(number, slot), slot, followed)
        for slot in compress(range(self._slots), continued):
            if not followed[slot]:  # Its row was deleted, or begins in the other file.
                yield _BETWEEN
                yield from self._chain(slot, slot, followed)

    def _chain(self, slot: int | None, origin: int, followed: bytearray) -> Iterator[bytes]:
        """Follow overflow pages. It stops at one that was followed before, in case of a loop."""
        while slot is not None:
            page = self._page(slot)
            yield page[4:]
            if followed[slot]:
                return
            followed[slot] = True
            slot = self._find(int.from_bytes(page[:4]), origin)

    def _page(self, slot: int) -> bytes:
        self._bounds.spend(self._usable)
        return self._read(self._usable, self._start + slot * self._stride)

    def _find(self, number: int, origin: int) -> int | None:
        """The slot of page `number`, as the page in slot `origin` knew it."""
        return number - 1 if 0 < number <= self._slots else None


class _Log(_Pages):
    """A write-ahead log, which may hold many versions of a page, each in a frame."""

    def __init__(self, read: Read, head: bytes, size: int, bounds: Bounds) -> None:
        self._read, self._bounds = read, bounds
        self._usable = page_size(head)
        self._start, self._stride = _LOG_HEADER + _FRAME_HEADER, _FRAME_HEADER + self._usable
        self._slots = max(0, size - _LOG_HEADER) // self._stride
        self._versions: dict[int, list[int]] = {}
        self._commits: list[int] = []
        for slot in range(self._slots):
            bounds.spend(members=1)
            frame = read(8, _LOG_HEADER + slot * self._stride)
            self._versions.setdefault(int.from_bytes(frame[:4]), []).append(slot)
            if any(frame[4:]):
                self._commits.append(slot)
        self._commits.append(self._slots)

    def _find(self, number: int, origin: int) -> int | None:
        commit = self._commits[bisect_left(self._commits, origin)]
        versions = self._versions.get(number, []) if number else []
        known = bisect_right(versions, commit)
        return versions[known - 1] if known else None


def _split_cells(page: bytes, usable: int) -> Iterator[tuple[bytes, int]]:
    """For each row of a b-tree page that overflows: its part here, and its next page."""
    header = _DATABASE_HEADER if page.startswith(_DATABASE) else 0
    with suppress(IndexError, struct.error):  # A free page may hold anything.
        if (kind := page[header]) not in (_INDEX_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
            return
        most = usable - 35 if kind == _TABLE_LEAF else (usable - 12) * 64 // 255 - 23
        least = (usable - 12) * 32 // 255 - 23
        child = 4 if kind == _INDEX_INTERIOR else 0
        count = int.from_bytes(page[header + 3 : header + 5])
        for cell in struct.unpack_from(f">{count}H", page, header + 8 + child):
            if page[cell + child] <= min(most, 127):  # A short row, as most are.
                continue
            size, at = _varint(page, cell + child)
            if size > most:
                at = _varint(page, at)[1] if kind == _TABLE_LEAF else at
                here = least + (size - least) % (usable - 4)
                end = at + (here if here <= most else least)
                yield page[at:end], int.from_bytes(page[end : end + 4])


def _varint(page: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | page[end] & 127
        if page[end] < 128:
            return value, end + 1
    return value << 8 | page[at + 8], at + 9
