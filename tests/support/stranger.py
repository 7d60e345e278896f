import socket

import pytest


class Stranger:
    """A listener of the test itself, and so of no child."""

    def __init__(self):
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)

    def listen(self, port=0):
        self.socket.bind(("127.0.0.1", port))
        self.socket.listen()
        self.socket.setblocking(False)
        return self.socket.getsockname()[1]

    def heard(self):
        """What the first caller sent; None if nobody called."""
        try:
            caller, _ = self.socket.accept()
        except BlockingIOError:
            return None
        with caller:
            caller.settimeout(5)
            return caller.recv(65536)


@pytest.fixture
def stranger():
    made = Stranger()
    yield made
    made.socket.close()
