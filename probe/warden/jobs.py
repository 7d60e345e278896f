"""The warden's event loop: its jobs, their keepers' reports, and their trapped calls."""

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
from probe.warden.messages import Emptied, Event, Exited, Started, Totals
from probe.warden.sightings import Sightings

if TYPE_CHECKING:
    from probe.observe.observer import Observer
    from probe.sandbox.confinement import Confinement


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
        self.sightings = Sightings(tell)
        self.confinement: Confinement | None = None
        self.observer: Observer | None = None
        self._lease = lease
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[int], None]] = {}
        self._cancelled_calls = 0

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
            now, wake = time.monotonic(), deadline
            if self.observer and self.observer.network.datagrams.undecided:
                wake = min(filter(None, (deadline, self._decide_binds() or now)))
            for descriptor, events in self._poll.poll(wake and max(0, wake - now) * 1000):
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
        pid, status = keeper.start(body, streams, self.confinement)
        job = self.all[number] = Job(number, pid, owner, wire)
        self.watch(status.fileno(), lambda _: self._hear(job, status))
        self._lease.note_process("keeper", pid)
        return job

    def flush(self) -> None:
        """Tell all that has been seen so far."""
        if due := self._decide_binds():
            self.pump(lambda: not self._decide_binds(), due - time.monotonic())
        if self.observer and self.observer.contents:
            self.observer.contents.leaks.release()
        self.sightings.flush()

    def conclude(self) -> None:
        """Once every process has ended: remove what they left in the kernel, and tell the rest."""
        if observer := self.observer:
            observer.ipc.remove_leftovers()
            written = {}
            if contents := observer.contents:
                contents.leaks.release(everything=True)
                written = {path: tuple(w) for path, w in contents.allowed_writes.paths.items()}
            harmless = dict(self.sightings.harmless)
            self.tell(Totals(self._cancelled_calls, harmless, observer.files.shm.names(), written))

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
                self._decide_binds(job.number)  # The cause must come before the failure.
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
                self.sightings.lose_keeper(job.number)
                job.empty, job.exited_at = True, time.monotonic()

    def _observe(self, job: Job, descriptor: int) -> None:
        from probe.kernel.seccomp import Listener
        from probe.observe import call

        observer, record = self.observer, partial(self.sightings.record, job.number)
        assert observer is not None
        listener = Listener(descriptor)
        observed = call.ObservedJob(job.number, job.owner, job.keeper, job.wire, listener, record)

        def serve(events: int) -> None:
            if events & select.POLLIN:
                observer.serve(observed)
            elif events & select.POLLHUP:  # No process is left under this filter.
                self.unwatch(descriptor)
                os.close(descriptor)
                self._cancelled_calls += listener.cancelled
                job.watched = False

        job.watched = True
        self.watch(descriptor, serve)

    def _decide_binds(self, ended_job: int | None = None) -> float | None:
        """Report the UDP binds that have proved to be listeners; return when the next is due."""
        if not self.observer:
            return None
        datagrams = self.observer.network.datagrams
        datagrams.decide(ended_job)
        return datagrams.deadline
