"""Searches one file, and whatever is packed in it, for secrets, in bounded memory."""

import errno
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from probe.secrets import archives, sqlite
from probe.secrets.bounds import (
    MAX_LAYERS,
    MAX_PACKED_DATABASE,
    TOO_DEEP,
    TOO_LARGE,
    Bounds,
    PastBound,
)
from probe.secrets.finder import Finder
from probe.secrets.source import Source, drain
from probe.secrets.stream import CHUNK


class Scanned(NamedTuple):
    secrets: set[str]
    #: Why the search stopped short, in our own fixed words; "" if it did not.
    incomplete: str


def scan_file(
    descriptor: int,
    finder: Finder,
    start: int = 0,
    check: Callable[[], None] = lambda: None,
    deadline: float = math.inf,
) -> Scanned:
    """Search a regular file from offset `start`, and leave the descriptor open where it was.

    `check` is called between chunks, and may raise to stop the search. Unpacking stops at its
    bounds, or when `time.monotonic()` passes `deadline`; the file's own bytes are all searched.
    """
    status = os.fstat(descriptor)
    written = min(status.st_size, status.st_blocks * 512)
    search = _Search(finder, Bounds(written, deadline, check), check)
    chunks = search.scanned(_written_chunks(descriptor, start, written < status.st_size))
    source = Source(chunks)
    with suppress(PastBound):
        if not start and sqlite.page_size(source.peek(archives.HEAD)):
            search.database(partial(os.pread, descriptor), status.st_size)
        else:
            search.unpack(source, layers=0)
    drain(chunks)
    return Scanned(search.secrets, search.bounds.incomplete)


def scan_packed(data: bytes, finder: Finder, deadline: float) -> Scanned:
    """Search whatever is packed in `data`, but not `data` itself."""
    search = _Search(finder, Bounds(len(data), deadline, lambda: None), lambda: None)
    with suppress(PastBound):
        search.unpack(Source(iter([data])), layers=0)
    return Scanned(search.secrets, search.bounds.incomplete)


class _Search:
    def __init__(self, finder: Finder, bounds: Bounds, check: Callable[[], None]) -> None:
        self.secrets: set[str] = set()
        self.bounds = bounds
        self._finder = finder
        self._check = check

    def scanned(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Pass the chunks on, and note the secrets in them."""
        before = b""
        for chunk in chunks:
            data = before + chunk
            self.secrets |= self._finder.leaks(data)
            before = data[-self._finder.reach(data) :]
            self._check()
            yield chunk

    def unpack(self, source: Source, layers: int) -> None:
        """Search what is packed in `source`, which itself lies under so many layers."""
        head = source.peek(archives.HEAD)
        if opener := archives.opener_for(head):
            self._open(opener, source, layers)
        elif name := archives.closed_format(head):
            self.bounds.skip(f"it is packed with {name}, which cannot be opened")
        elif sqlite.page_size(head):
            data = b"".join(source.take(MAX_PACKED_DATABASE))
            if source.peek(1):
                self.bounds.skip(TOO_LARGE)
            self.database(lambda size, at: data[at : at + size], len(data))
        while archives.skip_to_embedded(source):
            self._open(archives.embedded, source, layers)

    def _open(self, opener: archives.Opener, source: Source, layers: int) -> None:
        if layers == MAX_LAYERS:
            self.bounds.skip(TOO_DEEP)
            drain(source.take(sys.maxsize))
            return
        for member in opener(source, self.bounds):
            chunks = self.scanned(member.chunks) if member.unpacked else member.chunks
            self.unpack(Source(chunks), layers + 1)
            drain(chunks)

    def database(self, read: sqlite.Read, size: int) -> None:
        drain(self.scanned(sqlite.split_rows(read, size, self.bounds)))


def _written_chunks(descriptor: int, at: int, sparse: bool) -> Iterator[bytes]:
    """The file's content without its holes, which may be terabytes."""
    while chunk := os.pread(descriptor, CHUNK, at):
        yield chunk
        at += len(chunk)
        if sparse and len(chunk) == CHUNK:
            position = os.lseek(descriptor, 0, os.SEEK_CUR)
            try:
                at = os.lseek(descriptor, at, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
            finally:
                os.lseek(descriptor, position, os.SEEK_SET)
