"""The warden's event loop: its jobs, their keepers' reports, and their trapped calls."""

import os
import select
import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from probe.warden import keeper
from probe.warden.lease import Lease
from probe.warden.messages import Emptied, Event, Exited, Seen, Started, Used
from receipts.codes import Code

if TYPE_CHECKING:
    from probe.observe.observer import Observer
    from probe.observe.verdict import Verdict
    from probe.warden.confinement import Confinement

#: Distinct targets kept for one job and code. Further ones are only counted.
MAX_TARGETS = 20


class Job:
    def __init__(self, number: int, keeper_pid: int, owner: str, wire: str | None) -> None:
        self.number = number
        self.keeper = keeper_pid
        self.owner = owner
        self.wire = wire
        self.pid: int | None = None
        self.code: int | None = None
        self.error = 0
        self.exited_at: float | None = None
        self.empty = False
        self.stopped = False
        self.watched = False


class Jobs:
    def __init__(self, lease: Lease, tell: Callable[[Event], None]) -> None:
        self.all: dict[int, Job] = {}
        self.tell = tell
        self.confinement: Confinement | None = None
        self.observer: Observer | None = None
        self._lease = lease
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[int], None]] = {}
        self._untold: dict[Seen, int] = {}
        self._targets: Counter[tuple[int, str]] = Counter()
        self._used: set[int] = set()

    @property
    def saw_anything(self) -> bool:
        return bool(self._untold)

    def watch(self, descriptor: int, handler: Callable[[int], None]) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, select.POLLIN)

    def unwatch(self, descriptor: int) -> None:
        del self._handlers[descriptor]
        self._poll.unregister(descriptor)

    def pump(self, until: Callable[[], object], seconds: float | None = None) -> bool:
        """Serve events until `until` holds. False if the time ran out first."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while not until():
            left = None if deadline is None else max(0, deadline - time.monotonic()) * 1000
            for descriptor, events in self._poll.poll(left):
                if handler := self._handlers.get(descriptor):
                    handler(events)
            if left == 0:
                return bool(until())
        return True

    def start(
        self,
        number: int,
        owner: str,
        wire: str | None,
        body: Callable[[], int],
        streams: keeper.Streams,
    ) -> Job:
        pid, status = keeper.start(body, streams, self.confinement)
        job = self.all[number] = Job(number, pid, owner, wire)
        self.watch(status.fileno(), lambda _: self._hear(job, status))
        self._lease.note_process("keeper", pid)
        return job

    def flush(self) -> None:
        """Tell the repeats. A first occurrence was told before its call returned."""
        for seen, times in self._untold.items():
            if times:
                self.tell(seen._replace(times=times))
                self._untold[seen] = 0

    def forget_sightings(self) -> None:
        self._untold.clear()
        self._targets.clear()

    def _hear(self, job: Job, status: socket.socket) -> None:
        data, descriptors, _, _ = socket.recv_fds(status, 4096, 1)
        for descriptor in descriptors:
            self._observe(job, descriptor)
        for word, number in map(str.split, data.decode().splitlines()):
            if word == "pid":
                job.pid = int(number)
                self._lease.note_process("leader", job.pid)
                self.tell(Started(job.number, job.pid))
            elif word == "error":
                job.error = int(number)
            elif word == "exit":
                job.code, job.exited_at = int(number), time.monotonic()
                self.tell(Exited(job.number, job.code, job.error, job.stopped))
            elif word == "empty":
                job.empty = True
                self.tell(Emptied(job.number))
        if not data:
            self.unwatch(status.fileno())
            status.close()
            with suppress(ChildProcessError):
                os.waitpid(job.keeper, 0)
            if not job.empty:
                self._see(Seen(job.number, Code.EVIDENCE_UNAVAILABLE.value, None, "", "", "", 1))
                job.empty, job.exited_at = True, time.monotonic()

    def _observe(self, job: Job, descriptor: int) -> None:
        from probe.kernel.seccomp import Listener

        listener, observer = Listener(descriptor), self.observer
        assert observer is not None

        def record(verdict: "Verdict", operation: str, program: str) -> None:
            if verdict.code:
                what = (verdict.code.value, verdict.place, verdict.target, operation, program)
                self._see(Seen(job.number, *what, 1))
            elif verdict.allowance is not None and verdict.allowance not in self._used:
                self._used.add(verdict.allowance)
                self.tell(Used(verdict.allowance))

        def serve(events: int) -> None:
            if events & select.POLLIN:
                observer.serve(listener, job.owner, job.wire, record)
            elif events & select.POLLHUP:  # No process is left under this filter.
                self.unwatch(descriptor)
                os.close(descriptor)
                job.watched = False

        job.watched = True
        self.watch(descriptor, serve)

    def _see(self, seen: Seen) -> None:
        if seen not in self._untold and self._targets[seen.job, seen.code] >= MAX_TARGETS:
            seen = seen._replace(target="", operation="", program="")
        if seen in self._untold:
            self._untold[seen] += 1
        else:
            self._untold[seen] = 0
            self._targets[seen.job, seen.code] += 1
            self.tell(seen)
