"""Tell genesis-probe where this program will write, and wait until it may go on.

One file with no dependencies: copy it into your project. Outside a probe it does nothing.

    probe = attest({"database": config.database, "logs": config.logs})
    token = probe.secrets.get("bearer") or config.token
    server = listen(config)
    probe.ready(server.port)

Pass the very values that the program will open, and open no sink or listener before the call.
"""

from __future__ import annotations

import json
import os
import socket
import threading
from collections.abc import Mapping

_joined: Probe | None = None


class Probe:
    """What the runner released to this program. Outside a probe it is empty and sends nothing."""

    def __init__(self, wire: socket.socket | None = None) -> None:
        self.active = wire is not None
        self.secrets: dict[str, str] = {}
        self.ports: dict[str, int] = {}
        self._wire = wire
        self._lock = threading.Lock()

    def ready(self, port: int | None = None) -> None:
        """Report that the program is serving, on `port` if it listens."""
        self.send({"type": "ready"} if port is None else {"type": "ready", "port": port})

    def send(self, message: Mapping[str, object]) -> None:
        """Send one line to the runner. `message` needs a `type`."""
        if self._wire is not None:
            with self._lock:
                self._wire.sendall(json.dumps(dict(message)).encode() + b"\n")

    def _await_release(self) -> None:
        assert self._wire is not None
        with self._wire.makefile("rb") as lines:
            line = lines.readline()
        release = json.loads(line) if line.endswith(b"\n") else {}
        if release.get("type") != "release":
            raise SystemExit("genesis-probe did not release this program")
        self.secrets = release.get("secrets", {})
        self.ports = release.get("ports", {})


def attest(sinks: Mapping[str, str | os.PathLike[str]]) -> Probe:
    """Attest each role's path and block until the release. Without one, the program exits."""
    global _joined
    try:
        # A second call uses the same wire, so that the runner sees it instead of missing sinks.
        if _joined is None:
            address = os.environ.pop("PROBE_SOCKET", None)
            if not address:
                return Probe()
            wire = socket.socket(socket.AF_UNIX)
            wire.settimeout(None)
            wire.connect(address)
            _joined = Probe(wire)
        root = os.path.realpath(os.environ["PROBE_ROOT"])
        claims = [
            {"role": role, "path": "{root}/" + os.path.relpath(os.path.realpath(path), root)}
            for role, path in sinks.items()
        ]
        _joined.send({"type": "attest", "sinks": claims})
        _joined._await_release()
    except OSError as error:
        raise SystemExit(f"cannot reach genesis-probe: {error.strerror}") from None
    return _joined
