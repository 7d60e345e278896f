"""Receives requests on the run's control socket. Each ends where its sender stops writing.

The run sends TAKEN before it acts on a request, and drops the request if that fails. So a sender
that has stopped reading, and finds no TAKEN, knows that its request will never take effect.
"""

import os
import selectors
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

import orjson
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from probe.control.address import control_folder, require_private, short_address
from receipts.errors import InputError

#: Room for the largest JSON input in base64.
MAX_REQUEST = 24 * 1024 * 1024
REPLY_SECONDS = 2
#: White space, so that it can stand before the JSON of the reply.
TAKEN = b" "


class Request(NamedTuple):
    """One request. Its sender waits for `reply`, which works even after the channel closes."""

    message: dict[str, Any]
    reply: Callable[[Mapping[str, Any]], None]


class Channel:
    """Makes a run of this `kind`, such as "live", discoverable until it is closed."""

    def __init__(self, kind: str, run_id: str) -> None:
        self._path = control_folder() / f"{kind}.{run_id}"
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            self._publish()
        except OSError as error:
            self._listener.close()
            raise InputError(
                f"cannot open a control socket in {self._path.parent}: {error.strerror}; "
                "set GENESIS_PROBE_STORE to a local folder"
            ) from None
        self._listener.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._unread: dict[socket.socket, bytearray] = {}

    # Another run that ends removes the folder while it is empty.
    @retry(
        retry=retry_if_exception_type(FileNotFoundError), stop=stop_after_attempt(5), reraise=True
    )
    def _publish(self) -> None:
        """Listen under a hidden name, then rename it, so a listed socket that refuses is dead."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        require_private(self._path.parent)
        unlisted = self._path.with_name(f".{self._path.name}")
        with short_address(unlisted) as address:
            self._listener.bind(address)
        self._listener.listen(socket.SOMAXCONN)
        os.rename(unlisted, self._path)

    def fileno(self) -> int:
        """Readable whenever `take` has work."""
        return self._selector.fileno()

    def take(self) -> list[Request]:
        """The requests that are complete, and whose senders still wait. Never blocks."""
        requests = []
        while ready := self._selector.select(0):
            for key, _ in ready:
                assert isinstance(key.fileobj, socket.socket)
                if key.fileobj is self._listener:
                    self._accept()
                elif request := self._read(key.fileobj):
                    requests.append(request)
        return requests

    def _accept(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            connection = self._listener.accept()[0]
            connection.settimeout(REPLY_SECONDS)
            self._unread[connection] = bytearray()
            self._selector.register(connection, selectors.EVENT_READ)

    def _read(self, connection: socket.socket) -> Request | None:
        chunk, message = b"", None
        with suppress(OSError):
            chunk = connection.recv(1 << 20)
        self._unread[connection] += chunk
        if chunk and len(self._unread[connection]) <= MAX_REQUEST:
            return None
        self._selector.unregister(connection)
        data = self._unread.pop(connection)
        with suppress(orjson.JSONDecodeError):
            message = None if chunk else orjson.loads(data)
        if not isinstance(message, dict) or not _confirm(connection):
            connection.close()
            return None

        def reply(answer: Mapping[str, Any]) -> None:
            with connection, suppress(OSError):
                connection.sendall(orjson.dumps(dict(answer)))

        return Request(message, reply)

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
            self._path.parent.rmdir()
        for connection in [self._listener, *self._unread]:
            connection.close()
        self._selector.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _confirm(connection: socket.socket) -> bool:
    try:
        connection.sendall(TAKEN)
    except OSError:
        return False
    return True
