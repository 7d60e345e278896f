"""Runs the warden's event loop, which hears its jobs' keepers and serves their trapped calls."""

import errno
import os
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from probe.warden import keeper
from probe.warden.lease import Lease
from probe.warden.messages import Emptied, Event, Exited, Started
from probe.warden.sightings import Sightings

if TYPE_CHECKING:
    from probe.sandbox.sandbox import Sandbox


class Job:
    def __init__(self, number: int, keeper_pid: int, owner: str, wire: str | None) -> None:
        self.number = number
        self.keeper = keeper_pid
        self.owner = owner
        self.wire = wire
        self.pid: int | None = None
        self.code: int | None = None
        self.error = 0
        #: The errno with which its keeper gave up, if it did.
        self.failure = 0
        self.exited_at: float | None = None
        self.empty = False
        self.stopped = False
        self.watched = False


class Jobs:
    def __init__(self, lease: Lease, tell: Callable[[Event], None]) -> None:
        self.all: dict[int, Job] = {}
        self.tell = tell
        self.sightings = Sightings(tell)
        #: None at level `attested`.
        self.sandbox: Sandbox | None = None
        self._lease = lease
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[int], None]] = {}
        #: The event in hand is the only one, and no time limit is running.
        self._unhurried = False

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
            now, due = time.monotonic(), self._decide()
            wake = min(due, deadline) if due and deadline else due or deadline
            ready = self._poll.poll(wake and max(0, wake - now) * 1000)
            self._unhurried = wake is None and len(ready) == 1
            for descriptor, events in ready:
                if handler := self._handlers.get(descriptor):
                    handler(events)
            if deadline is not None and now >= deadline:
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
        pid, status = keeper.start(
            body, streams, self.sandbox.confinement if self.sandbox else None
        )
        job = self.all[number] = Job(number, pid, owner, wire)
        self.watch(status.fileno(), lambda _: self._hear(job, status))
        self._lease.note_process("keeper", pid)
        return job

    def flush(self) -> None:
        """Tell all that has been seen so far."""
        if self.sandbox and self._decide():
            self.pump(lambda: not self._decide(), max(0, self.sandbox.settled - time.monotonic()))
        if self.sandbox:
            self.sandbox.flush()
        self.sightings.flush()

    def conclude(self) -> None:
        """Tell the observer's totals, once every process has ended."""
        if self.sandbox:
            self.tell(self.sandbox.conclude(self.sightings.harmless))

    def _hear(self, job: Job, status: socket.socket) -> None:
        data, descriptors, flags, _ = socket.recv_fds(status, 4096, 1)
        if flags & socket.MSG_CTRUNC:  # The job's listener did not fit.
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        for descriptor in descriptors:
            self._observe(job, descriptor)
        for word, number in map(str.split, data.decode().splitlines()):
            if word == "pid":
                job.pid = int(number)
                self._lease.note_process("leader", job.pid)
                self.tell(Started(job.number, job.pid))
            elif word == "error":
                job.error = int(number)
            elif word == "failed":
                job.failure = int(number)
            elif word == "exit":
                job.code, job.exited_at = int(number), time.monotonic()
                self._decide(job.number)  # The cause must come before the failure.
                self.tell(Exited(job.number, job.code, job.error, job.stopped))
            elif word == "empty":
                job.empty = True
                self.tell(Emptied(job.number))
        if not data:
            self.unwatch(status.fileno())
            status.close()
            with suppress(ChildProcessError):
                os.waitpid(job.keeper, 0)
            if job.failure in (errno.EMFILE, errno.ETOOMANYREFS):
                raise OSError(job.failure, os.strerror(job.failure))
            if not job.empty:
                self.sightings.lose_keeper(job.number, job.failure)
                job.empty, job.exited_at = True, time.monotonic()

    def _observe(self, job: Job, descriptor: int) -> None:
        assert self.sandbox is not None
        record = partial(self.sightings.record, job.number)
        serve = self.sandbox.observe(
            descriptor, job.number, job.owner, job.keeper, job.wire, record
        )

        def handle(events: int) -> None:
            if events & select.POLLIN:
                serve(self._handlers if self._unhurried else ())
            elif events & select.POLLHUP:  # No process is left under this filter.
                self.unwatch(descriptor)
                os.close(descriptor)
                job.watched = False

        job.watched = True
        self.watch(descriptor, handle)

    def _decide(self, ended_job: int | None = None) -> float | None:
        return self.sandbox.decide(ended_job) if self.sandbox else None
