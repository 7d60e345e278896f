"""Marks each process of a run, so that `gc` can find it after the warden has died.

A process may clear its environment and leave its session, but it keeps its resource limits.
Linux has ignored RLIMIT_LOCKS since 2.4.25, so that limit can carry a number made from the root.
Where it cannot, PROBE_ROOT in the environment has to do.
"""

import hashlib
import os
import resource
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

RLIMIT_LOCKS = 10


def apply(root: str) -> None:
    """Mark the calling process, and so all that it starts."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            resource.setrlimit(RLIMIT_LOCKS, (_number(root), resource.RLIM_INFINITY))


def is_on(process: "Process", root: str) -> bool:
    """Whether a process has the mark. Raises OSError or psutil.Error if it cannot be read."""
    if sys.platform == "linux":
        with open(f"/proc/{process.pid}/limits", "rb") as limits:
            soft, _, rest = limits.read().partition(b"Max file locks")[2].strip().partition(b" ")
        if rest.lstrip().startswith(b"unlimited"):
            return soft == b"%d" % _number(root)
    return process.environ().get("PROBE_ROOT") == root


def _number(root: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(root)).digest()[:7]) | 1 << 56
