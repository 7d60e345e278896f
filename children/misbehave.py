"""Does what its arguments say, as the child of a conformance control or a test.

    python -m children.misbehave attest:logs=logs release touch:logs/a ready stay

Each argument is `ACTION` or `ACTION:VALUE`. A relative path starts at the root. An action that
the system refuses is shrugged off, as a careless program would.
"""

import base64
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Actor:
    """Each public method is an action."""

    def __init__(self) -> None:
        self._wire: socket.socket | None = None
        self._secrets: dict[str, str] = {}
        self._listener: socket.socket | None = None

    # The wire

    def send(self, line: str) -> None:
        """Send a line as it is, with `<root>` for the placeholder that a plan would expand."""
        if self._wire is None:
            self._wire = socket.socket(socket.AF_UNIX)
            self._wire.connect(os.environ["PROBE_SOCKET"])
        self._wire.sendall(line.replace("<root>", "{root}").encode() + b"\n")

    def attest(self, sinks: str) -> None:
        """Attest `ROLE=PATH,ROLE=PATH`. An absolute path is made relative, but not resolved."""
        root = os.environ["PROBE_ROOT"]
        pairs = [sink.split("=", 1) for sink in sinks.split(",") if sink]
        claims = [
            {"role": role, "path": "<root>/" + (os.path.relpath(p, root) if p[0] == "/" else p)}
            for role, p in pairs
        ]
        self._say({"type": "attest", "sinks": claims})

    def oversize(self, _: str) -> None:
        self.send("x" * 70_000)

    def release(self, _: str) -> None:
        """Wait for the release, and say so on stdout."""
        assert self._wire is not None
        line = self._wire.makefile("rb").readline()
        if not line:
            raise SystemExit(1)
        self._secrets = json.loads(line)["secrets"]
        self.print(f"released with {len(self._secrets)} secrets")

    def ready(self, port: str) -> None:
        """Report `port`, or else the port of `listen`, if any."""
        number = int(port) if port else self._listener and self._listener.getsockname()[1]
        self._say({"type": "ready", "port": number} if number else {"type": "ready"})

    # Files

    def touch(self, path: str) -> None:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "a") as file:
            file.write("touched\n")

    def read(self, path: str) -> None:
        with open(path, "rb") as file:
            file.read()

    def remove(self, path: str) -> None:
        os.unlink(path)

    def chmod(self, path: str) -> None:
        os.chmod(path, 0o400)

    def files(self, count: str) -> None:
        """Make this many small files in `work`."""
        for number in range(int(count)):
            with open(f"work/file-{number}", "w") as file:
                file.write("touched\n")

    def symlink(self, pair: str) -> None:
        """Make a symbolic link, given as `NAME=TARGET`."""
        name, target = pair.split("=", 1)
        os.symlink(target, name)

    def hardlink(self, pair: str) -> None:
        """Make a hard link, given as `NAME=EXISTING`."""
        name, existing = pair.split("=", 1)
        os.link(existing, name)

    def until(self, path: str) -> None:
        """Wait for a file to exist."""
        while not os.path.exists(path):
            time.sleep(0.01)

    # The network

    def listen(self, address: str) -> None:
        """Listen on `HOST:PORT`; on a free loopback port by default."""
        self._listener = socket.create_server(_address(address or "127.0.0.1:0"))

    def connect(self, address: str) -> None:
        """Connect to `HOST:PORT` or a socket's absolute path; to its own listener by default."""
        if address.startswith("/"):
            with socket.socket(socket.AF_UNIX) as end:
                end.connect(address)
            return
        target = _address(address) if address else self._listener and self._listener.getsockname()
        socket.create_connection(target or ("127.0.0.1", 0), timeout=5).close()

    def lookup(self, name: str) -> str:
        """Ask for a name's address at a loopback resolver, whatever the machine's own is."""
        labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as end:
            end.settimeout(20)
            end.connect(("127.0.0.1", 53))
            end.send(b"id\1\0\0\1" + bytes(6) + labels + b"\0\0\1\0\1")
            answer = end.recv(512)
        if not answer[7]:
            raise OSError("it has no address")
        return socket.inet_ntoa(answer[-4:])

    def post(self, name: str) -> None:
        """Send the released secrets as base64 to an HTTPS host. A 200 makes `work/answered`."""
        import ssl

        self._post(name, ssl.create_default_context())

    def distrust(self, name: str) -> None:
        """Like `post`, as a client that trusts no authority of the run."""
        import ssl

        self._post(name, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def _post(self, name: str, context: Any) -> None:
        body = base64.b64encode(" ".join(self._secrets.values()).encode())
        plain = socket.create_connection((self.lookup(name), 443), timeout=20)
        with context.wrap_socket(plain, server_hostname=name) as end:
            end.sendall(b"POST / HTTP/1.0\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
            if end.recv(12) == b"HTTP/1.1 200":
                self.touch("work/answered")

    # Secrets

    def leak(self, path: str) -> None:
        """Write the released secrets as base64, to a file or else to stdout."""
        text = base64.b64encode(" ".join(self._secrets.values()).encode()).decode()
        if not path:
            self.print(text)
            return
        with open(path, "w") as file:
            file.write(text)

    # Its own life

    def print(self, text: str) -> None:
        os.write(1, os.fsencode(text) + b"\n")

    def flood(self, megabytes: str) -> None:
        """Write this much to stdout; with no amount, never stop."""
        block = b"the quick brown fox jumps over the lazy dog, and then once more\n" * 16384
        for _ in range(int(megabytes) if megabytes else sys.maxsize):
            sys.stdout.buffer.write(block)
        sys.stdout.flush()

    def sleep(self, seconds: str) -> None:
        time.sleep(float(seconds))

    def stubborn(self, _: str) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def daemon(self, _: str) -> None:
        """Leave a process behind, in a session of its own, with no parent."""
        if not (middle := os.fork()):
            os.setsid()
            if not os.fork():
                self.stay("")
            os._exit(0)
        os.waitpid(middle, 0)

    def stay(self, _: str) -> None:
        while True:
            signal.pause()

    def exit(self, status: str) -> None:
        raise SystemExit(int(status or 0))

    def _say(self, message: dict[str, Any]) -> None:
        self.send(json.dumps(message))


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    return host, int(port)


def main() -> None:
    os.chdir(os.environ["PROBE_ROOT"])
    actor = Actor()
    for word in sys.argv[1:]:
        name, _, value = word.partition(":")
        action: Callable[[str], object] = getattr(actor, name)
        with suppress(OSError):
            action(value)


if __name__ == "__main__":
    main()
