"""Names and loads the compiled fast path, which an installation may lack.

The build uses this module too, before any dependency is installed.
"""

import ctypes
import os
import zlib
from functools import cache

SOURCE = os.path.join(os.path.dirname(__file__), "fast_path.c")


def file_name() -> str:
    """It differs for each architecture and source, so a foreign or stale binary is never found."""
    with open(SOURCE, "rb") as source:
        return f"fast_path-{os.uname().machine}-{zlib.crc32(source.read()):08x}.so"


@cache
def library() -> ctypes.CDLL | None:
    """None if it was not built, or does not load here."""
    try:
        return ctypes.CDLL(os.path.join(os.path.dirname(SOURCE), file_name()))
    except OSError:
        return None
