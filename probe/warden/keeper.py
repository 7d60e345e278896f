"""Starts a job. Its keeper adopts every orphan, so each process can be traced to its job.

The keeper writes lines of a word and a number to the warden: `listener`, `pid`, `exit`, and
`empty` once it has no descendant left, or `failed` with an errno. The job's own process adds
`error` if it cannot start.
"""

import errno
import fcntl
import os
import signal
import socket
import sys
import termios
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from probe.kernel import privileges
from probe.warden import mark
from probe.warden.messages import Spawn

if TYPE_CHECKING:
    from probe.sandbox.confinement import Confinement

_CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
#: Without close_range(2), each number below the bound is closed in turn.
_COUNTABLE = 2**20


class Streams(NamedTuple):
    #: Our descriptors, by the number that each gets in the job.
    by_number: dict[int, int]
    #: Which of those numbers is the job's controlling terminal.
    terminal: int | None = None


def start(
    body: Callable[[], int], streams: Streams, confinement: "Confinement | None"
) -> tuple[int, socket.socket]:
    """Run `body` under a new keeper. Returns the keeper's pid and the socket that it reports on."""
    ours, theirs = socket.socketpair()
    if confinement:
        confinement.before_job()
    with theirs:
        if pid := os.fork():
            return pid, ours
        try:
            signal.set_wakeup_fd(-1)
            signal.pthread_sigmask(signal.SIG_SETMASK, _CATCHABLE)
            ruleset = [confinement.ruleset.descriptor] if confinement else []
            close_all_but([theirs.fileno(), *streams.by_number.values(), *ruleset])
            _keep(body, streams, confinement, theirs)
        except OSError as error:
            _say(theirs, "failed", error.errno or errno.EINVAL)
        finally:
            os._exit(0)


def execute(request: Spawn, root: str) -> int:
    """The body of an ordinary job."""
    mark.apply(root)
    os.chdir(request.cwd)
    try:
        os.execvpe(request.argv[0], request.argv, request.env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script without `#!` goes to the shell, as under execvp(3).
    os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *request.argv], request.env)


def close_all_but(kept: Collection[int]) -> None:
    low = 3
    for high in (*sorted(fd for fd in set(kept) if fd > 2), _descriptor_bound()):
        if low < high:
            os.closerange(low, high)
        low = high + 1


def _descriptor_bound() -> int:
    """A number above every open descriptor's. `ulimit -n` may be unlimited, or a billion."""
    if 0 < (limit := os.sysconf("SC_OPEN_MAX")) <= _COUNTABLE:
        return limit
    return max(map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd"))) + 1


def _keep(
    body: Callable[[], int],
    streams: Streams,
    confinement: "Confinement | None",
    status: socket.socket,
) -> None:
    privileges.adopt_orphans()
    if streams.terminal is not None:
        # The keeper leads the session, as a shell would: Ctrl-Z cannot stop a session's leader.
        os.setsid()
        fcntl.ioctl(streams.by_number[streams.terminal], termios.TIOCSCTTY, 0)
    if confinement:
        confinement.observe(status)
    if not (first := os.fork()):
        _become(body, streams, confinement, status)
    _say(status, "pid", first)
    close_all_but([status.fileno()])
    with suppress(ChildProcessError):
        while True:
            pid, outcome = os.wait()
            if pid == first:
                _say(status, "exit", os.waitstatus_to_exitcode(outcome))
    if confinement:
        confinement.finish()
    _say(status, "empty", 0)


def _become(
    body: Callable[[], int],
    streams: Streams,
    confinement: "Confinement | None",
    status: socket.socket,
) -> None:
    code = 127
    try:
        if streams.terminal is None:
            os.setsid()
        else:
            os.setpgid(0, 0)
            os.tcsetpgrp(streams.by_number[streams.terminal], os.getpid())
        for number in _CATCHABLE:
            with suppress(OSError, ValueError):
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if confinement:
            confinement.restrict()
        status = socket.socket(fileno=_clear_of(streams.by_number, status.detach()))
        _place(streams.by_number)
        code = body()
    except (OSError, ValueError) as error:
        _say(status, "error", getattr(error, "errno", None) or errno.EINVAL)
    finally:
        os._exit(code)


def _place(by_number: dict[int, int]) -> None:
    sources = {number: _clear_of(by_number, source) for number, source in by_number.items()}
    for number, source in sources.items():
        os.dup2(source, number)


def _clear_of(numbers: Collection[int], descriptor: int) -> int:
    """The descriptor, or a copy that has none of these numbers. Every copy closes on exec."""
    while descriptor in numbers:
        descriptor = os.dup(descriptor)
    return descriptor


def _say(status: socket.socket, word: str, number: int) -> None:
    with suppress(OSError):  # With the warden dead, the keeper still holds its job for `gc`.
        os.write(status.fileno(), f"{word} {number}\n".encode())
