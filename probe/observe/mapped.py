"""Notices a write through a memory map, by the file's content.

On tmpfs such a write may move none of the file's times. It needs a descriptor that was opened
with O_RDWR, so the content is noted at each such open.
"""

import errno
import os
import stat
from contextlib import suppress

from probe.kernel import mounts

CHUNK = 1024 * 1024


def hides_writes(path: str) -> bool:
    """Whether a file at or under `path` can be written with no change to its times."""
    try:
        return mounts.is_in_memory(path)
    except OSError:
        return True


def digest(path: str) -> bytes:
    """Of a regular file's content; empty if it cannot be read, and so cannot be mapped."""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                return _of_data(descriptor)
            finally:
                os.close(descriptor)
    return b""


def _of_data(descriptor: int) -> bytes:
    """Holes are skipped, since a database may have a terabyte of them.

    Reading a hole through a map fills it, so a chunk of zeros counts as a hole too.
    """
    import hashlib

    total, offset = hashlib.sha256(), 0
    while True:
        try:
            offset = os.lseek(descriptor, offset, os.SEEK_DATA) // CHUNK * CHUNK
        except OSError as error:
            if error.errno == errno.ENXIO:  # No data follows.
                return total.digest()
            raise
        if (data := os.pread(descriptor, CHUNK, offset)) != bytes(len(data)):
            total.update(offset.to_bytes(8) + data)
        offset += CHUNK
