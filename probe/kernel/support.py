"""Finds out what this kernel offers, by trying each feature in a process of its own."""

import ctypes
import errno
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from probe.kernel import architecture, landlock, privileges
from probe.kernel.offer import Obstacle, Offer, obstacle_of


def obstacle() -> Obstacle | None:
    """Why `confined` is not available here; None if it is."""
    return obstacle_of(offer())


def cure() -> str | None:
    """What would remove the `obstacle`."""
    from probe.kernel import advice, settings

    return advice.for_level(offer(), settings.read())


@cache
def offer() -> Offer:
    """One survey for the whole process, so that a run's level and its rules agree."""
    return survey()


def survey() -> Offer:
    """This forks, so it comes before any thread."""
    found = Offer(sys.platform, architecture.name())
    if obstacle_of(found) in (Obstacle.SYSTEM, Obstacle.ARCHITECTURE):
        return found
    try:
        found = found._replace(landlock=landlock.abi())
    except OSError as error:
        return found._replace(landlock_error=error.errno or errno.ENOSYS)
    return _try_observing(found)


def _try_observing(found: Offer) -> Offer:
    from probe.kernel import bpf, memory, pidfd, seccomp

    word = ctypes.create_string_buffer(b"readable")
    (status, report), (hold, release) = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        try:
            os.close(release)
            try:
                privileges.set_dumpable(True)
                privileges.renounce()
                found = _try_landlock(found)
                # An outer filter may kill us for the next call, so each result is told at once.
                os.write(report, marshal.dumps(tuple(found)))
                seccomp.install(bpf.assemble(False, ()))
                os.write(report, marshal.dumps(tuple(found._replace(listener_error=0))))
            except OSError as error:
                failed = found._replace(listener_error=error.errno or errno.EINVAL)
                os.write(report, marshal.dumps(tuple(failed)))
            os.close(report)
            os.read(hold, 1)
        finally:
            os._exit(0)
    os.close(report)
    try:
        with open(status, "rb") as results, suppress(EOFError):
            while True:
                found = Offer(*marshal.load(results))
        with suppress(OSError):
            memory.read(pid, ctypes.addressof(word), len(word))
            os.readlink(f"/proc/{pid}/cwd")
            found = found._replace(readable=True)
            os.close(pidfd.borrow(pid, hold))
            found = found._replace(borrows=True)
    finally:
        os.close(hold)
        os.close(release)
        os.waitpid(pid, 0)
    return found


def _try_landlock(found: Offer) -> Offer:
    """Enter one ruleset for each feature. Some kernels report a version and lack part of it."""
    version = found.landlock
    return found._replace(
        moves=version >= landlock.REFER_ABI and _enters(landlock.REFER, 0),
        truncation=version >= landlock.TRUNCATE_ABI
        and _enters(landlock.TRUNCATE, 0)
        # It is a regular file of our own, and truncating it changes nothing.
        and _is_denied(lambda: os.truncate("/proc/self/comm", 0)),
        signal_scope=version >= landlock.SIGNAL_SCOPE_ABI
        and _enters(0, landlock.SCOPE_SIGNAL)
        and _is_denied(lambda: os.kill(os.getppid(), 0)),
    )


def _enters(rights: int, scopes: int) -> bool:
    try:
        landlock.Ruleset(rights, scopes).enter()
    except OSError:
        return False
    return True


def _is_denied(attempt: Callable[[], None]) -> bool:
    try:
        attempt()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
