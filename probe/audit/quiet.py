"""Waits until a server has finished what a call set going, so that it is charged to that call."""

import os
from contextlib import suppress

from probe.kernel import procfs
from probe.runtime.run import Run
from probe.warden import census

#: Seconds between two looks, and for which a server that keeps busy is waited.
GLANCE, PATIENCE = 0.005, 1.0


def await_quiet(run: Run, keeper: int) -> list[int]:
    """Return the server's processes, once two looks in a row find every thread asleep."""
    deadline, before = run.waiting.loop.now() + PATIENCE, None
    while True:
        pids = list(census.descendants((keeper,)))
        now = _threads(pids)
        run.waiting.drain()
        if (now is not None and now == before) or run.waiting.loop.now() > deadline:
            return pids
        before = now
        run.waiting.until(lambda: False, GLANCE)


def _threads(pids: list[int]) -> dict[str, bytes] | None:
    """How long each thread has run, after proc_pid_schedstat; None if one is at work."""
    found = {}
    for pid in pids:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                if procfs.stat_fields(int(thread))[0] in (b"R", b"D"):
                    return None
                found[thread] = b""
                with suppress(OSError), open(f"/proc/{thread}/schedstat", "rb", 0) as times:
                    found[thread] = times.read()
    return found
