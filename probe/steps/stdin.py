"""Gives a wrapped command a read-only view of a stdin that is writable, such as a socket."""

import fcntl
import os
import select
import signal
import socket
import stat
import sys
import termios
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from probe.runtime.loop import MAIN_THREAD_SIGNALS
from probe.steps.inherited import access_of

PAGE = 4096


@contextmanager
def read_only_stdin() -> Iterator[int]:
    """Yields a descriptor to give away. What the command leaves unread stays for the caller."""
    mode = os.fstat(0).st_mode
    with ExitStack() as undo:
        if access_of(0) == os.O_WRONLY:
            reading = undo.enter_context(open(os.devnull, "rb")).fileno()
        elif stat.S_ISSOCK(mode):
            source = undo.enter_context(socket.socket(fileno=os.dup(0)))
            reading = undo.enter_context(_through_pipe(partial(source.recv, PAGE, socket.MSG_PEEK)))
        else:
            try:
                reading = undo.enter_context(_reopened())
            except OSError:  # As when another user opened it for us.
                reading = undo.enter_context(_through_pipe(_peek_at_file))
        yield os.dup(reading)


@contextmanager
def _reopened() -> Iterator[int]:
    with open("/dev/fd/0", "rb", buffering=0) as copy:
        if copy.seekable():
            copy.seek(os.lseek(0, 0, os.SEEK_CUR))
        try:
            yield copy.fileno()
        finally:
            if copy.seekable():
                os.lseek(0, copy.tell(), os.SEEK_SET)


def _peek_at_file() -> bytes:
    return os.pread(0, PAGE, os.lseek(0, 0, os.SEEK_CUR))


@contextmanager
def _through_pipe(peek: Callable[[], bytes]) -> Iterator[int]:
    """Feed stdin through a pipe. `peek` returns its next piece without consuming it."""
    (reading, writing), (stop, stopper) = os.pipe(), os.pipe()
    if sys.platform == "linux":  # A pipe of one page is writable only while it is empty.
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, PAGE)
    feeder = threading.Thread(target=_feed, args=(peek, writing, stop), daemon=True)
    feeder.start()
    try:
        yield reading
    finally:
        os.close(stopper)
        feeder.join()
        os.close(stop)
        os.close(reading)


def _feed(peek: Callable[[], bytes], writing: int, stop: int) -> None:
    """Copy each piece to the pipe, and take from stdin only what was read from there."""
    signal.pthread_sigmask(signal.SIG_BLOCK, MAIN_THREAD_SIGNALS)
    with suppress(OSError), open(writing, "wb", buffering=0) as pipe:
        while _ready(0, select.POLLIN, stop) and (piece := peek()):
            pipe.write(piece)
            _ready(writing, select.POLLOUT, stop)
            unread = int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
            os.read(0, max(0, len(piece) - unread))


def _ready(descriptor: int, event: int, stop: int) -> bool:
    """Wait for the event. False once `stop` has been closed at its other end."""
    poller = select.poll()
    poller.register(descriptor, event)
    poller.register(stop, select.POLLIN)
    return stop not in dict(poller.poll())
