"""Ends every job, and proves that nothing is left."""

import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from probe.kernel import spans
from probe.warden import listeners, processes
from probe.warden.jobs import Job, Jobs
from probe.warden.listeners import Listening
from probe.warden.messages import Left

if TYPE_CHECKING:
    from psutil import Process

#: Seconds for a child to obey SIGTERM, and then for its helpers to notice that it has gone.
CHILD_GRACE, HELPER_GRACE = 3.0, 2.0


def stop(
    jobs: Jobs, root: str, judged: Collection[int], lingering: Collection[int]
) -> tuple[bool, bool]:
    """Returns whether the processes, and whether the listeners, are shown to be gone."""
    everyone = list(jobs.all.values())
    jobs.pump(lambda: all(job.pid or job.empty for job in everyone), CHILD_GRACE)
    known = _listeners(jobs)
    jobs.pump(lambda: False, 0)  # An exit that has already happened was not our doing.
    for job in everyone:
        if job.exited_at is None:
            job.stopped = True
            # Only the first process, as a supervisor would do: what it orphans is a finding.
            # The process that attested is the child itself, even behind a launcher.
            send(job, signal.SIGTERM, group=job.number not in judged or job.wire is not None)
    if not jobs.pump(lambda: all(job.exited_at for job in everyone), CHILD_GRACE):
        for job in everyone:  # With its group, so that only true daemons are left to report.
            send(job, signal.SIGKILL)
        jobs.pump(lambda: all(job.exited_at for job in everyone), CHILD_GRACE)
    for job in everyone:
        if job.number in judged and job.exited_at:
            _report_leftovers(jobs, job, 0 if job.number in lingering else HELPER_GRACE)
    terminated = _end_all(jobs, root)
    if terminated:
        jobs.conclude()
    jobs.flush()
    return terminated, not listeners.any_open(known)


def send(job: Job, number: int, group: bool = True) -> None:
    if job.pid and job.exited_at is None:
        with suppress(OSError):
            (os.killpg if group else os.kill)(job.pid, number)


def _listeners(jobs: Jobs) -> set[Listening]:
    if jobs.sandbox:
        return {Listening("", 0, inode) for inode in jobs.sandbox.listening}
    keepers = [job.keeper for job in jobs.all.values() if not job.empty]
    return listeners.of_tree(*keepers) if keepers else set()


def _report_leftovers(jobs: Jobs, job: Job, grace: float) -> None:
    assert job.exited_at is not None
    if jobs.pump(lambda: job.empty, max(0, job.exited_at + grace - time.monotonic())):
        return
    by_span: dict[int, list[Process]] = {}
    for process in processes.descendants(job.keeper):
        by_span.setdefault(spans.of(process.pid), []).append(process)
    for span, left in by_span.items():
        if programs := processes.names(left):
            jobs.tell(Left(job.number, programs, span))


def _end_all(jobs: Jobs, root: str) -> bool:
    def find() -> list["Process"]:
        keepers = {job.keeper for job in jobs.all.values() if not job.empty}
        found = [p for p in processes.descendants(os.getpid()) if p.pid not in keepers]
        return found if sys.platform == "linux" else found + processes.marked(root)

    def gone() -> bool:
        # Reap first: before Linux 6.11, a listener hangs up only once its last zombie has gone.
        reaped = all(job.empty for job in jobs.all.values()) and _childless()
        return reaped and not any(job.watched for job in jobs.all.values())

    deadline = time.monotonic() + processes.KILL_LIMIT
    if sys.platform == "linux" and jobs.pump(gone, 0.02):
        return True
    while processes.end(find, lambda seconds: jobs.pump(gone, seconds)):
        if jobs.pump(gone, 0.05):
            return True
        if time.monotonic() > deadline:
            break
    return False


def _childless() -> bool:
    """The warden adopts what a killed keeper held, so with no child it has no descendant."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return True
    return False
