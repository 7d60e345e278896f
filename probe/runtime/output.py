"""Reads a child's output on a thread: scans it, masks it, keeps its tail and passes it on."""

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
from probe.runtime.findings import Findings
from probe.runtime.loop import MAIN_THREAD_SIGNALS, Loop
from probe.runtime.process import Process
from probe.runtime.tracked import Tracked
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
    """What else to do with one stream. These run on its thread; `raw` gets b"" at the end.

    If `masked` raises OSError it gets no more, and the stream is still scanned.
    """

    raw: Callable[[bytes], object] | None = None
    masked: Callable[[bytes], object] | None = None
    place: Place = "output"
    ended: Callable[[], object] | None = None


class Reader:
    """Reads the streams of a run's processes, each on a thread of its own."""

    def __init__(self, loop: Loop, findings: Findings, tracked: Tracked) -> None:
        self._post, self._findings, self._tracked = loop.post, findings, tracked

    def follow(self, process: Process, descriptor: int, callbacks: Callbacks) -> None:
        """Take over `descriptor` and read it to its end."""

        def finished() -> None:
            process.open_streams -= 1

        def read() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, MAIN_THREAD_SIGNALS)
            try:
                self._pump(process, descriptor, callbacks)
            except BaseException as error:
                self._post(partial(self._findings.halt, unexpected(error)))
            finally:
                os.close(descriptor)
                if callbacks.ended:
                    callbacks.ended()
                self._post(finished)

        process.open_streams += 1
        threading.Thread(target=read, daemon=True).start()

    def _pump(self, process: Process, descriptor: int, callbacks: Callbacks) -> None:
        scanner, poller = Scanner(lambda: self._tracked.finder), select.poll()
        poller.register(descriptor, select.POLLIN)
        chunk: bytes | None = None
        unread: _Unread | None = None
        warned = False
        while chunk != b"":
            chunk = (
                _read(descriptor) if poller.poll(PAUSE_MS if scanner.may_flush else None) else None
            )
            if chunk is None and not scanner.may_flush:
                continue
            shown = scanner.feed(chunk) if chunk else scanner.flush()
            for secret, times in scanner.leaks.items():
                self._post(
                    partial(self._findings.leak, process.name, callbacks.place, secret, times)
                )
            scanner.leaks.clear()
            if scanner.incomplete and not warned:
                warned = True
                detail = f"its gzip output: {scanner.incomplete}"
                self._post(partial(self._findings.unsearched, process.name, detail))
            process.keep_tail(shown)
            if callbacks.raw and chunk is not None:
                callbacks.raw(chunk)
            if unread:
                if chunk and unread.is_endless(chunk):
                    self._post(partial(self._note_cut, process))
                    return
            elif (
                callbacks.masked
                and shown
                and not self._pass_on(process, descriptor, callbacks.masked, shown)
            ):
                unread = _Unread()

    def _pass_on(
        self, process: Process, descriptor: int, write: Callable[[bytes], object], text: bytes
    ) -> bool:
        process.relaying.add(descriptor)
        try:
            write(text)
        except OSError as error:
            if error.errno not in _READER_GONE:
                advice = f"Its output could not be passed on: {error.strerror}."
                self._post(
                    partial(
                        self._findings.report, Fault(Code.STEP_FAILED, process.name, advice=advice)
                    )
                )
            return False
        finally:
            process.relaying.remove(descriptor)
        return True

    def _note_cut(self, process: Process) -> None:
        process.output_cut = True
        if process.exit_code == 0:  # Otherwise its step says so, together with the exit status.
            self._findings.report(output_cut(process))


def output_cut(process: Process) -> Fault:
    """The fault for a program that ended well although we had closed its output."""
    return Fault(Code.EVIDENCE_UNAVAILABLE, process.name, advice=CUT_ADVICE)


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


def _read(descriptor: int) -> bytes | None:
    try:
        return os.read(descriptor, CHUNK)
    except BlockingIOError:  # Ctrl-C or Ctrl-Z has emptied a pseudo-terminal.
        return None
    except OSError:  # A pseudo-terminal ends with EIO.
        return b""
