"""Reads and writes a socket, plain or TLS, without ever blocking in one direction alone."""

import os
import select
import socket
import ssl
from contextlib import suppress

#: The most that one TLS record holds, and the most that one `read` gives.
_RECORD, MAX_READ = 16 * 1024, 256 * 1024
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
READ, WRITE, HANG_UP = select.POLLIN, select.POLLOUT, select.POLLRDHUP


class Ending:
    """Wakes every waiting connection when the run ends."""

    def __init__(self) -> None:
        self.descriptor = os.eventfd(0)
        self.is_set = False

    def set(self) -> None:
        self.is_set = True
        os.eventfd_write(self.descriptor, 1)


class Stream:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self.socket, self.descriptor = end, end.fileno()
        #: What has been given to `write`, and not yet taken by the kernel.
        self.unsent = bytearray()
        #: The other side takes nothing more.
        self.broken = False

    def read(self) -> bytes | None:
        """What has arrived. None if nothing has yet, and empty at the end."""
        data = b""
        try:
            while True:
                data += (piece := self.socket.recv(MAX_READ // 4))
                if len(piece) < _RECORD or len(data) >= MAX_READ:
                    return data
        except _WOULD_BLOCK:
            return data or None
        except OSError:
            return data

    def write(self, data: bytes = b"") -> None:
        """Send as much as the kernel takes now, and keep the rest in `unsent`."""
        self.unsent += data
        try:
            while self.unsent and not self.broken:
                del self.unsent[: self.socket.send(self.unsent)]
        except _WOULD_BLOCK:
            pass
        except OSError:
            self.broken = True
        if self.broken:
            self.unsent.clear()

    def finish_writing(self) -> None:
        """Tell the peer that nothing more will come."""
        with suppress(OSError):  # A TLS socket's own method would stop the decrypting too.
            socket.socket.shutdown(self.socket, socket.SHUT_WR)

    def close(self) -> None:
        if isinstance(self.socket, ssl.SSLSocket):
            with suppress(OSError, ValueError):  # It says goodbye, and does not wait for the same.
                self.socket.unwrap()
        self.socket.close()


def wait(
    wanted: dict[Stream, int], ending: Ending | None, seconds: float | None = None
) -> dict[int, int]:
    """Wait for events, send what can be sent, and return the events by descriptor."""
    poller = select.poll()
    for stream, events in wanted.items():
        if events := events | (WRITE if stream.unsent else 0):
            poller.register(stream.descriptor, events)
    if ending:
        poller.register(ending.descriptor, READ)
    ready = dict(poller.poll(None if seconds is None else max(0, seconds) * 1000))
    for stream in wanted:
        if stream.unsent and stream.descriptor in ready:
            stream.write()
    return ready


def flush(stream: Stream, ending: Ending) -> None:
    while stream.unsent and not ending.is_set:
        wait({stream: 0}, ending)
