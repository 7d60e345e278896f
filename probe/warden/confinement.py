"""The kernel rules of one run, built once and entered by every child and by the canary."""

import os
import socket
from collections.abc import Iterable

from probe.kernel import bpf, landlock, privileges, seccomp
from probe.observe.noise import DEVICES
from probe.observe.paths import PathRules


class Confinement:
    def __init__(self, rules: PathRules, trusted: Iterable[int]) -> None:
        writable = [rules.root, *(path for path, _ in rules.writable)]
        self.ruleset = landlock.build_ruleset(writable, DEVICES)
        # Landlock's signal scope covers these too, on kernels that have it.
        unsignallable = [-1, *(sign * pid for pid in trusted for sign in (1, -1))]
        self._program = bpf.assemble(bool(rules.protected), unsignallable)

    def enter(self, status: socket.socket) -> None:
        """Confine the calling process, and send its listener to the warden."""
        privileges.renounce()
        landlock.restrict_self(self.ruleset)
        # The observer must be able to read this process before execve makes it readable.
        privileges.set_dumpable(True)
        listener = seccomp.install(self._program)
        handle = (socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.to_bytes(4, "little"))
        status.sendmsg([b"listener 0\n"], [handle], bpf.HANDOVER_FLAGS)
        os.close(listener)
