"""Finds the descendants of a process, from one scan of every process.

A scan costs as much as there are processes, and each child's readiness asks for one on its own
thread. So callers that wait together share a scan, as long as it began after they asked.
"""

import sys
import threading
from collections import defaultdict
from contextlib import suppress

from probe.kernel.procfs import stat_fields

#: For each parent, the pid and start time of its children.
Families = dict[int, list[tuple[int, float]]]

_lock = threading.Lock()
_begun = 0
_latest: tuple[int, Families] = (0, {})


def descendants(ancestors: tuple[int, ...]) -> dict[int, float]:
    """The start time of each descendant, by pid."""
    families, found = _families(), {}
    pending = [(pid, 0.0) for pid in ancestors]
    while pending:
        parent, since = pending.pop()
        for pid, started in families.get(parent, ()):
            # A child older than its parent had another, whose pid was reused while we looked.
            if pid not in found and started >= since:
                found[pid] = started
                pending.append((pid, started))
    return found


def origin(pid: int) -> tuple[int, float] | None:
    """A process's parent and start time; None if it has gone."""
    if sys.platform == "linux":
        with suppress(OSError, IndexError):
            fields = stat_fields(pid)
            return int(fields[1]), int(fields[19])
        return None
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.ppid(), process.create_time()
    return None


def _families() -> Families:
    global _begun, _latest
    import psutil

    asked_after = _begun
    with _lock:
        if _latest[0] <= asked_after:
            _begun += 1
            families: Families = defaultdict(list)
            for pid in psutil.pids():
                if known := origin(pid):
                    families[known[0]].append((pid, known[1]))
            _latest = (_begun, families)
        return _latest[1]
