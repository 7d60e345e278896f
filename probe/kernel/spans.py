"""Reads the number with which a program marks one part of its work, such as one test.

Linux ignores RLIMIT_RSS, so that limit can carry it (getrlimit(2)). A subprocess keeps the number
that it started with, even if it clears its environment or loses its parent.
"""

import resource
import sys
from contextlib import suppress

#: No real limit on memory is this high.
FIRST = 1 << 56


def of(pid: int) -> int:
    """The span that a process or thread is in; 0 if none."""
    if sys.platform == "linux":
        with suppress(OSError):
            if (soft := resource.prlimit(pid, resource.RLIMIT_RSS)[0]) >= FIRST:
                return soft
    return 0
