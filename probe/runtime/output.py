"""Reading a child's output on a thread: scan it, mask it, keep its tail, pass it on."""

import errno
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from probe.runtime.faults import Fault, unexpected
from probe.runtime.loop import MAIN_THREAD_SIGNALS
from probe.runtime.process import Process
from probe.runtime.run import Run
from probe.secrets.stream import Scanner
from receipts.codes import Code
from receipts.model import Place

CHUNK, PAUSE_MS = 256 * 1024, 50
#: Once its reader has left, a stream is scanned for this many bytes, and for this many seconds in
#: which something is written. Then it is closed, so that `yes | head` ends, but not as a success.
UNREAD_BYTES, UNREAD_SECONDS = 64 * 1024 * 1024, 10
CUT_ADVICE = (
    "It kept writing after the reader of its output had left, so its output was closed and the "
    "rest was not scanned. Use a reader that takes it all, such as `sed -n 1p` for `head -1`."
)
_READER_GONE = (errno.EPIPE, errno.EIO, errno.ECONNRESET)


class Callbacks(NamedTuple):
    """Callbacks for one stream. They run on its thread; `raw` gets b"" at the end.

    If `masked` raises OSError it gets no more, and the stream is still scanned.
    """

    raw: Callable[[bytes], object] | None = None
    masked: Callable[[bytes], object] | None = None
    place: Place = "output"
    ended: Callable[[], object] | None = None


def follow(run: Run, process: Process, descriptor: int, sink: Callbacks) -> None:
    """Take over `descriptor` and read it to its end."""

    def finished() -> None:
        process.open_streams -= 1

    def read() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, MAIN_THREAD_SIGNALS)
        try:
            _pump(run, process, descriptor, sink)
        except BaseException as error:
            run.loop.post(partial(run.halt, unexpected(error)))
        finally:
            os.close(descriptor)
            if sink.ended:
                sink.ended()
            run.loop.post(finished)

    process.open_streams += 1
    threading.Thread(target=read, daemon=True).start()


def output_cut(process: Process) -> Fault:
    """The fault for a program that ended well although we had closed its output."""
    return Fault(Code.EVIDENCE_UNAVAILABLE, process.name, advice=CUT_ADVICE)


def _pump(run: Run, process: Process, descriptor: int, sink: Callbacks) -> None:
    scanner, poller = Scanner(lambda: run.finder), select.poll()
    poller.register(descriptor, select.POLLIN)
    chunk: bytes | None = None
    unread: _Unread | None = None
    while chunk != b"":
        chunk = _read(descriptor) if poller.poll(PAUSE_MS if scanner.may_flush else None) else None
        if chunk is None and not scanner.may_flush:
            continue
        shown = scanner.feed(chunk) if chunk else scanner.flush()
        for secret, times in scanner.leaks.items():
            run.loop.post(partial(run.leak, process.name, sink.place, secret, times))
        scanner.leaks.clear()
        process.keep_tail(shown)
        if sink.raw and chunk is not None:
            sink.raw(chunk)
        if unread:
            if chunk and unread.is_endless(chunk):
                run.loop.post(partial(_note_cut, run, process))
                return
        elif sink.masked and shown and not _pass_on(run, process, descriptor, sink.masked, shown):
            unread = _Unread()


def _pass_on(
    run: Run, process: Process, descriptor: int, write: Callable[[bytes], object], text: bytes
) -> bool:
    process.relaying.add(descriptor)
    try:
        write(text)
    except OSError as error:
        if error.errno not in _READER_GONE:
            advice = f"Its output could not be passed on: {error.strerror}."
            run.loop.post(partial(run.report, Fault(Code.STEP_FAILED, process.name, advice=advice)))
        return False
    finally:
        process.relaying.remove(descriptor)
    return True


class _Unread:
    """Measures the output that has come since its reader left."""

    def __init__(self) -> None:
        self._bytes = 0
        self._seconds: set[int] = set()

    def is_endless(self, chunk: bytes) -> bool:
        """Count this chunk too, and say whether a limit is passed."""
        self._bytes += len(chunk)
        self._seconds.add(int(time.monotonic()))
        return self._bytes > UNREAD_BYTES or len(self._seconds) > UNREAD_SECONDS


def _note_cut(run: Run, process: Process) -> None:
    process.output_cut = True
    if process.exit_code == 0:  # Otherwise its step says so, together with the exit status.
        run.report(output_cut(process))


def _read(descriptor: int) -> bytes | None:
    try:
        return os.read(descriptor, CHUNK)
    except BlockingIOError:  # Ctrl-C or Ctrl-Z has emptied a pseudo-terminal.
        return None
    except OSError:  # A pseudo-terminal ends with EIO.
        return b""
