"""Serves one child's attestation socket: checks who speaks, and passes each line to the gate."""

import os
import socket
import stat
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import orjson

from probe import gate
from probe.containment import within
from probe.root import layout
from probe.runtime.faults import Fault
from probe.runtime.feature import Feature
from probe.runtime.process import Process
from probe.runtime.run import Run
from probe.warden import processes
from receipts.codes import Code

SOL_LOCAL, LOCAL_PEERPID = 0, 2  # <sys/un.h> on macOS


class Wire:
    def __init__(self, run: Run, number: int, name: str, features: Sequence[Feature]) -> None:
        self.path = f"{run.root}/{layout.WIRES}/{number}"
        #: Set once an attestation has passed.
        self.sinks: list[gate.Sink] | None = None
        self._name, self._roles, self._features = (
            name,
            run.plan.children[name].sinks or [],
            features,
        )
        self._root, self._protected, self._receipt = run.root, run.binding.protected, run.receipt
        self._loop, self._findings = run.waiting.loop, run.findings
        self._released = self._rejected = False
        self._speaker: socket.socket | None = None
        self._unread: dict[socket.socket, bytes] = {}
        self._unproven: set[socket.socket] = set()
        self._door = socket.socket(socket.AF_UNIX)
        self._door.bind(self.path)
        self._door.listen()
        self._door.setblocking(False)

    def serve(self, process: Process) -> None:
        """Listen to the child, which has just been started."""
        self._process, process.judge_exit = process, self._judge_exit
        self._loop.watch(self._door, self._accept)

    def release(self, secrets: dict[str, str], ports: dict[str, int]) -> None:
        assert self._speaker is not None
        self._released = True
        message = {"type": "release", "secrets": secrets, "ports": ports}
        with suppress(OSError):  # A child that has gone, or reads nothing, never becomes ready.
            self._speaker.settimeout(5)
            self._speaker.sendall(orjson.dumps(message) + b"\n")
            self._speaker.setblocking(False)

    def drain(self) -> None:
        """Read what has been sent so far. A child that never stops sending cannot hold us."""
        self._accept()
        for peer in list(self._unread):
            for _ in range(64):
                if peer not in self._unread or not self._read(peer):
                    break

    def recheck(self) -> None:
        """Resolve the sinks again: a link may have been laid since."""
        if self.sinks is not None and not self._rejected:
            try:
                self._check_places(self.sinks)
            except gate.Rejected as rejection:
                self._reject(rejection)

    def close(self) -> None:
        for end in (self._door, *self._unread):
            self._loop.unwatch(end)
            end.close()

    def _judge_exit(self) -> Fault | None:
        self.drain()
        if self.sinks is None:
            return self._process.ending(Code.ATTESTATION_MISSING, "before it attested")
        if not self._process.said_ready:
            return self._process.ending(Code.CHILD_FAILED, "before it was ready")
        return self._process.crash()

    def _accept(self) -> None:
        with suppress(BlockingIOError, ConnectionAbortedError):
            while True:
                peer, _ = self._door.accept()
                ours = self._is_the_childs(_peer_pid(peer))
                if ours is False:
                    peer.close()
                    continue
                if ours is None:
                    self._unproven.add(peer)
                peer.setblocking(False)
                self._unread[peer] = b""
                self._loop.watch(peer, partial(self._read, peer))

    def _is_the_childs(self, pid: int | None) -> bool | None:
        if pid is None:
            return None
        return pid == self._process.pid or processes.descends(pid, self._process.keeper)

    def _read(self, peer: socket.socket) -> bool:
        try:
            data = peer.recv(gate.MAX_LINE)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        *lines, rest = (self._unread[peer] + data).split(b"\n")
        if rest and (not data or len(rest) > gate.MAX_LINE):
            lines, rest = [*lines, rest], b""
        self._unread[peer] = rest
        if not data:
            self._loop.unwatch(peer)
            del self._unread[peer]
            peer.close()
        try:
            for line in lines:
                if not self._rejected:
                    self._take(line, peer)
        except gate.Rejected as rejection:
            self._reject(rejection)
        return bool(data)

    def _take(self, line: bytes, peer: socket.socket) -> None:
        message = gate.parse(line)
        gate.check_order(message, self.sinks is not None, self._released)
        if isinstance(message, gate.Attest):
            gate.check_claims(message.sinks, self._roles)
            self._check_places(message.sinks)
        if peer in self._unproven:  # A speaker that ended unidentified can fail a run, not pass it.
            return
        if isinstance(message, gate.Attest):
            self.sinks, self._speaker = message.sinks, peer
            record = next(c for c in self._receipt.children if c.name == self._name)
            record.evidence = "both" if self._receipt.level == "confined" else "attested"
        elif isinstance(message, gate.ReadyMessage):
            self._process.reported_port = self._process.reported_port or message.port
            self._process.said_ready = True
        else:
            for feature in self._features:
                feature.hear(self._name, message)

    def _check_places(self, sinks: list[gate.Sink]) -> None:
        root, shared = self._root, self._protected
        twins = [twin for path in shared for twin in layout.twins(path, root)]
        protected = {*twins, *map(os.path.realpath, (*shared, *twins))}
        gate.check_places(sinks, root, protected, self._resolve)

    def _resolve(self, path: str) -> gate.Resolved:
        """What stands in for a real folder is not the root itself."""
        resolved = _resolve(self._root, path)
        stands_in = within(resolved.path, f"{self._root}/{layout.WORKSPACE}")
        return (
            resolved._replace(escapes=True) if stands_in and self._receipt.workspace else resolved
        )

    def _reject(self, rejection: gate.Rejected) -> None:
        self._rejected = True
        self._findings.halt(Fault(rejection.code, self._name, rejection.role, detail=rejection.why))


def _peer_pid(peer: socket.socket) -> int | None:
    """None if the system does not tell, as macOS does not once the peer has closed."""
    if sys.platform == "linux":
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int(struct.unpack_from("i", credentials)[0])
    with suppress(OSError):
        return peer.getsockopt(SOL_LOCAL, LOCAL_PEERPID)
    return None


def _resolve(root: str, path: str) -> gate.Resolved:
    try:
        real = os.path.realpath(path)
    except RecursionError:
        return gate.Resolved(root, escapes=True)
    try:
        status = os.stat(real)
    except (FileNotFoundError, NotADirectoryError):
        return gate.Resolved(real)
    except OSError:
        return gate.Resolved(real, escapes=True)
    shared = not stat.S_ISDIR(status.st_mode) and status.st_nlink > 1
    return gate.Resolved(real, shared and _names_in(root, status) < status.st_nlink)


def _names_in(root: str, file: os.stat_result) -> int:
    count = 0
    for folder, _, names in os.walk(root):
        for name in names:
            with suppress(OSError):
                count += os.path.samestat(os.lstat(f"{folder}/{name}"), file)
    return count
