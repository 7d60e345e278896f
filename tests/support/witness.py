"""A listener of the test's own, which counts what reaches it."""

import socket
from contextlib import suppress


class Witness:
    def __init__(self, address=("127.0.0.1", 0), kind=socket.SOCK_STREAM):
        unix = isinstance(address, str)
        family = (
            socket.AF_UNIX if unix else socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        )
        self.socket = socket.socket(family, kind)
        self.socket.bind(address)
        self.socket.setblocking(False)
        if kind == socket.SOCK_STREAM:
            self.socket.listen(64)
        self.port = None if unix else self.socket.getsockname()[1]
        self._count = 0

    @property
    def count(self):
        with suppress(BlockingIOError):
            while True:
                if self.socket.type == socket.SOCK_STREAM:
                    self.socket.accept()[0].close()
                else:
                    self.socket.recv(4096)
                self._count += 1
        return self._count

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
