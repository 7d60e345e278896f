"""An operator who takes one step whenever a run in the test's own process waits."""

import socket
from contextlib import suppress
from itertools import count

import orjson

from probe.control.address import control_folder, short_address

#: Readings of the run's clock that a phase may take.
TIMEOUT = 1000


class Scripted:
    """The run's clock moves a second with each reading, so time runs out after the last step."""

    def __init__(self, run):
        #: Each is a request, or a function that may return one.
        self.steps = []
        self._run, self._heard = run, {}
        loop = run.waiting.loop
        self._turn = loop.turn
        loop.now, loop.turn = count(loop.now()).__next__, self._step

    def send(self, request):
        [path] = control_folder().glob(f"*.{self._run.receipt.run_id}")
        sender = socket.socket(socket.AF_UNIX)
        self._heard[sender] = b""
        with short_address(path) as address:
            sender.connect(address)
        sender.sendall(orjson.dumps(request))
        sender.shutdown(socket.SHUT_WR)
        self._turn(0)
        return self.replies[-1]

    @property
    def replies(self):
        """One for each request, and empty until the run has given it."""
        for sender in self._heard:
            with suppress(BlockingIOError):
                self._heard[sender] += sender.recv(1 << 16, socket.MSG_DONTWAIT)
        return [orjson.loads(text.strip() or b"{}") for text in self._heard.values()]

    def close(self):
        for sender in self._heard:
            sender.close()

    def _step(self, _timeout):
        step = self.steps.pop(0) if self.steps else None
        if request := step() if callable(step) else step:
            self.send(request)
