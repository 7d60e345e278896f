"""Reading a child's output on a thread: scan it, mask it, keep its tail, pass it on."""

import errno
import os
import select
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from probe.engine.faults import Fault, unexpected
from probe.engine.process import Process
from probe.engine.run import Run
from probe.secrets.stream import Scanner
from receipts.codes import Code
from receipts.model import Place

CHUNK, PAUSE_MS = 256 * 1024, 50


class Sink(NamedTuple):
    """Callbacks for one stream. They run on its thread; `raw` gets b"" at the end.

    If `masked` raises OSError the stream is closed, as a pipe with no reader would be.
    """

    raw: Callable[[bytes], object] | None = None
    masked: Callable[[bytes], object] | None = None
    place: Place = "output"


def follow(run: Run, process: Process, descriptor: int, sink: Sink) -> None:
    """Take over `descriptor` and read it to its end."""

    def finished() -> None:
        process.open_streams -= 1

    def read() -> None:
        try:
            _pump(run, process, descriptor, sink)
        except BaseException as error:
            run.loop.post(partial(run.halt, unexpected(error)))
        finally:
            os.close(descriptor)
            run.loop.post(finished)

    process.open_streams += 1
    threading.Thread(target=read, daemon=True).start()


def _pump(run: Run, process: Process, descriptor: int, sink: Sink) -> None:
    scanner, poller = Scanner(lambda: run.finder), select.poll()
    poller.register(descriptor, select.POLLIN)
    chunk: bytes | None = None
    while chunk != b"":
        chunk = _read(descriptor) if not scanner.may_flush or poller.poll(PAUSE_MS) else None
        shown = scanner.feed(chunk) if chunk else scanner.flush()
        for secret, times in scanner.leaks.items():
            run.loop.post(partial(run.leak, process.name, sink.place, secret, times))
        scanner.leaks.clear()
        process.keep_tail(shown)
        if sink.raw and chunk is not None:
            sink.raw(chunk)
        if sink.masked and shown:
            process.relaying.add(descriptor)
            try:
                sink.masked(shown)
            except OSError as error:
                if error.errno not in (errno.EPIPE, errno.EIO):  # The reader or terminal has gone.
                    advice = f"Its output could not be passed on: {error.strerror}."
                    fault = Fault(Code.STEP_FAILED, process.name, advice=advice)
                    run.loop.post(partial(run.report, fault))
                return
            finally:
                process.relaying.remove(descriptor)


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, CHUNK)
    except OSError:  # A pseudo-terminal ends with EIO.
        return b""
