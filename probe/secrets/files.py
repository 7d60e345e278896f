"""Searching one file for secrets, in bounded memory."""

import errno
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from probe.secrets.finder import Finder
from probe.secrets.stream import Scanner

CHUNK = 1024 * 1024


class Scanned(NamedTuple):
    secrets: set[str]
    #: Why the search stopped short, in our own fixed words; "" if it did not.
    incomplete: str


def scan_file(
    descriptor: int, finder: Finder, start: int = 0, check: Callable[[], None] = lambda: None
) -> Scanned:
    """Search a regular file from offset `start`, and leave the descriptor open where it was.

    `check` is called between chunks, and may raise to stop the search.
    """
    scanner = Scanner(lambda: finder)
    for chunk in _written_chunks(descriptor, start):
        scanner.feed(chunk)
        check()
    return Scanned(set(scanner.leaks), "")


def _written_chunks(descriptor: int, at: int) -> Iterator[bytes]:
    """The file's content without its holes, which may be terabytes."""
    while chunk := os.pread(descriptor, CHUNK, at):
        yield chunk
        at += len(chunk)
        if len(chunk) == CHUNK:
            position = os.lseek(descriptor, 0, os.SEEK_CUR)
            try:
                at = os.lseek(descriptor, at, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
            finally:
                os.lseek(descriptor, position, os.SEEK_SET)
