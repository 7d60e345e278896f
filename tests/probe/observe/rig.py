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

from probe.kernel import support
from probe.kernel.architecture import NATIVE
from probe.kernel.offer import terms_of
from probe.root import layout
from probe.rules.paths import PathRules
from probe.warden.jobs import Jobs
from probe.warden.keeper import Streams
from probe.warden.messages import Seen, Used

libc = ctypes.CDLL(None, use_errno=True)


def syscall(name, *words):
    """The errno of a raw call, or 0."""
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in words]
    return 0 if libc.syscall(NATIVE.numbers[name], *words) >= 0 else ctypes.get_errno()


def error_of(function, *arguments, **keywords):
    """The errno of a call, or 0."""
    try:
        function(*arguments, **keywords)
    except OSError as error:
        return error.errno
    return 0


def failing(number):
    """A stand-in for a function, which fails with this errno."""
    return Mock(side_effect=OSError(number, os.strerror(number)))


def in_python_alone(monkeypatch):
    """Observe without the compiled fast path, which no stand-in for a function can reach."""
    monkeypatch.setattr("probe.observe.compiled.library", lambda: None)


def unreadable(monkeypatch):
    """Have every process hide its memory. A real one could not hide it from root."""
    monkeypatch.setattr("probe.kernel.memory.read", failing(errno.EPERM))
    monkeypatch.setattr("probe.kernel.memory.peek_path", lambda *_: b"")
    in_python_alone(monkeypatch)


def as_on_6_1(world):
    """The environment in which a real run uses no more than Landlock 2."""
    older = "from probe.kernel import landlock\nlandlock.abi = lambda: 2\n"
    site = world.write("site/sitecustomize.py", older).parent
    return {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}


class Rig:
    def __init__(self, world):
        self.root, self.outside = world.tmp, world.outside
        layout.furnish(str(self.root))
        self.events = []
        self.jobs = Jobs(Mock(), self.events.append)
        self._undo = ExitStack()

    def confine(self, secret=None, permits=(), without=(), **rules):
        """Call it before `run`, for other path rules than the default. The gate is open.

        The kernel is used as if it were `without` these fields of its `Offer`.
        """
        from probe.sandbox.sandbox import Sandbox

        rules = PathRules(str(self.root), track_secrets=bool(secret), **rules)
        terms = terms_of(support.offer()._replace(**dict.fromkeys(without, False)))
        sandbox = self.jobs.sandbox = Sandbox(rules, terms, [os.getpid()], lambda *_: None)
        self._undo.callback(os.close, sandbox.confinement.ruleset.descriptor)
        os.close(sandbox._observer.files.shm._folder)  # No canary runs under this first observer.
        sandbox.trust()
        self.observer = sandbox._observer
        self._undo.callback(os.close, self.observer.files.shm._folder)
        sandbox.open_gate(permits)
        if secret:
            sandbox.track("key", secret)

    def run(self, function):
        """Run `function` in the root's `work`. It must not raise. Returns the codes seen so far."""
        if not self.jobs.sandbox:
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
