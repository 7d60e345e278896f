"""Starts the warden, and carries the runner's requests to it."""

import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from probe.rules.traffic import AnswerChannel, Connection
from probe.warden import server
from probe.warden.lease import Lease
from probe.warden.messages import Answer, Messenger, Mounted, Request


class WardenLost(Exception):
    """The warden has died."""


def _forking() -> Any:
    """multiprocess without dill, which is optional to it and a tenth of a short run's time.

    Nothing is pickled here: the warden is forked, and its channel carries bytes.
    """
    with ExitStack() as undo:
        if "dill" not in sys.modules:
            sys.modules["dill"] = None  # type: ignore[assignment]
            undo.callback(sys.modules.pop, "dill")
        import multiprocess

    return multiprocess.get_context("fork")


class WardenClient:
    """Fork it before any thread or generated secret exists."""

    def __init__(self, lease: Lease, root: str, on_event: Callable[[Any], None]) -> None:
        ours, theirs = socket.socketpair()
        self._process = _forking().Process(
            target=server.main, args=(theirs, lease, root), name="warden"
        )
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, server.ENDING_SIGNALS)
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        self.channel = Messenger(ours)
        self.lost = False
        self._on_event = on_event

    def ask(self, request: Request, descriptors: Sequence[int] = ()) -> Any:
        """Send a request and return its reply. Events that come first are handled first."""
        with suppress(ConnectionError):  # What a dead warden said is still to be read.
            self.channel.send(request, descriptors)
        while not isinstance(message := self.hear(), Answer):
            pass
        return message.value

    def hear(self) -> object:
        try:
            message, descriptors = self.channel.receive()
        except EOFError:
            self.lost = True
            raise WardenLost from None
        if descriptors and isinstance(message, AnswerChannel | Connection | Mounted):
            message = message._replace(descriptor=descriptors[0])
        if not isinstance(message, Answer):
            self._on_event(message)
        return message

    def close(self) -> None:
        """Unless the lease has been released, the warden now cleans up by itself."""
        self.channel.end.close()
        self._process.join()
