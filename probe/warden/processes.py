"""Finds and ends processes. It imports psutil only when some process has to be looked for."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from probe.kernel import procfs
from probe.warden import census, mark

if TYPE_CHECKING:
    from psutil import Process

TERM_GRACE, KILL_LIMIT = 0.5, 10.0


def birth(pid: int) -> str | None:
    """A process's start time, which tells it from others with its pid; None if it is dead."""
    if sys.platform == "linux":
        try:
            fields = [field.decode() for field in procfs.stat_fields(pid)]
            with open("/proc/sys/kernel/random/boot_id") as boot:
                return None if fields[0] == "Z" else f"{boot.read().strip()}/{fields[19]}"
        except OSError:
            return None
    import psutil

    try:
        return str(psutil.Process(pid).create_time())
    except psutil.Error:
        return None


def alive(known: Iterable[tuple[int, str | None]]) -> list[int]:
    """The pids whose process still has its recorded `birth`."""
    return [pid for pid, born in known if born and birth(pid) == born]


def descends(pid: int, ancestor: int) -> bool | None:
    """Whether `pid` is `ancestor` or below it; None if it has ended."""
    for _ in range(3):  # An ancestor may exit while we climb; its children then have a new one.
        step: int | None = pid
        while step and step != ancestor:
            step = known[0] if (known := census.origin(step)) else None
        if step is not None:
            return step == ancestor
    return None


def descendants(*ancestors: int) -> list["Process"]:
    """The living descendants."""
    import psutil

    found = []
    for pid, started in census.descendants(ancestors).items():
        with suppress(psutil.Error):
            process = psutil.Process(pid)  # From here on, psutil notices if the pid is reused.
            if (now := census.origin(pid)) and now[1] == started:
                found.append(process)
    return [process for process in found if _lives(process)]


def marked(root: str) -> list["Process"]:
    """The living processes that carry this root's mark, even if their keeper has died."""
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if mark.is_on(process, root) and process.pid != os.getpid():
                found.append(process)
    return [process for process in found if _lives(process)]


def names(processes: Iterable["Process"]) -> list[str]:
    import psutil

    found = []
    for process in processes:
        with suppress(psutil.Error):
            found.append(process.name())
    return found


def end(find: Callable[[], list["Process"]], pause: Callable[[float], object] = time.sleep) -> bool:
    """TERM, then KILL, until `find` comes back empty. False if it does not within the limit."""
    import psutil

    start = time.monotonic()
    asked: set[Process] = set()
    while remaining := find():
        elapsed = time.monotonic() - start
        if elapsed > KILL_LIMIT:
            return False
        for process in remaining:
            with suppress(psutil.Error):
                if elapsed > TERM_GRACE:
                    process.send_signal(signal.SIGKILL)
                elif process not in asked:
                    process.send_signal(signal.SIGTERM)
        asked.update(remaining)
        pause(0.01)
    return True


def _lives(process: "Process") -> bool:
    import psutil

    try:
        # A leader that has exited reads as a zombie while its other threads still run.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return True
