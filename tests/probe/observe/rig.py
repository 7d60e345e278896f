"""Runs a function under the real filter and observer, with the test's process as the warden.

That takes milliseconds, and shows each sighting as it was recorded.
"""

import ctypes
import errno
import gc
import os
import signal
import traceback
from contextlib import ExitStack, suppress
from unittest.mock import Mock

from probe.root import layout
from probe.warden.jobs import Jobs
from probe.warden.keeper import Streams
from probe.warden.messages import Seen, Used

libc = ctypes.CDLL(None, use_errno=True)


def syscall(*words):
    """The errno of a raw call, or 0."""
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in words]
    return 0 if libc.syscall(*words) >= 0 else ctypes.get_errno()


def error_of(function, *arguments, **keywords):
    """The errno of a call, or 0."""
    try:
        function(*arguments, **keywords)
    except OSError as error:
        return error.errno
    return 0


def unreadable(monkeypatch):
    """Have every process hide its memory. A real one could not hide it from root."""

    def read(*_):
        raise OSError(errno.EPERM, "hidden")

    monkeypatch.setattr("probe.kernel.memory.read", read)
    monkeypatch.setattr("probe.kernel.memory.peek_path", lambda *_: b"")


class Rig:
    def __init__(self, world):
        self.root, self.outside = world.tmp, world.outside
        layout.furnish(str(self.root))
        self.events = []
        self.jobs = Jobs(Mock(), self.events.append)
        self._undo = ExitStack()

    def confine(self, secret=None, permits=(), **rules):
        """Call it before `run`, for other path rules than the default. The gate is open."""
        from probe.observe.observer import Observer
        from probe.observe.paths import PathRules
        from probe.sandbox.confinement import Confinement

        rules = PathRules(str(self.root), track_secrets=bool(secret), **rules)
        self.jobs.confinement = Confinement(rules, [os.getpid()])
        self.observer = self.jobs.observer = Observer(rules, lambda *_: None)
        self._undo.callback(os.close, self.jobs.confinement.ruleset)
        self._undo.callback(os.close, self.observer.files.shm._folder)
        self.observer.network.gate_open, self.observer.network.permits = True, permits
        if secret:
            self.observer.contents.leaks.track("key", secret)

    def run(self, function):
        """Run `function` in the root's `work`. It must not raise. Returns the codes seen so far."""
        if not self.jobs.observer:
            self.confine()

        def body():
            gc.disable()  # The test's objects own descriptors whose numbers are free here.
            os.chdir(self.root / layout.WORK)
            try:
                function()
            except BaseException:
                os.write(2, traceback.format_exc().encode())
                return 1
            return 0

        with open(os.memfd_create("errors")) as errors:
            streams = Streams({2: errors.fileno()})
            job = self.jobs.start(len(self.jobs.all), "job", None, body, streams)
            self.jobs.pump(lambda: job.empty and not self.jobs._handlers)
            errors.seek(0)
            assert job.code == 0, errors.read()
        self.jobs.conclude()
        self.jobs.flush()
        return [seen.code for seen in self.seen]

    @property
    def seen(self):
        """Each distinct sighting, in order."""
        return list({e._replace(times=1): e for e in self.events if isinstance(e, Seen)})

    @property
    def used(self):
        """The positions of the allowances that were used."""
        return sorted(event.allowance for event in self.events if isinstance(event, Used))

    def close(self):
        for job in self.jobs.all.values():
            if not job.empty:
                for pid in filter(None, (job.pid, job.keeper)):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                os.waitpid(job.keeper, 0)
        self._undo.close()
