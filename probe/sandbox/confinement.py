"""Builds the kernel rules of one run, which every child and the canary enter."""

import os
import socket
from collections.abc import Iterable

from probe.kernel import bpf, landlock, privileges, procfs, seccomp
from probe.kernel.offer import Terms
from probe.observe.noise import DEVICES
from probe.rules.paths import PathRules


class Confinement:
    def __init__(self, rules: PathRules, terms: Terms, trusted: Iterable[int]) -> None:
        self.ruleset = landlock.Ruleset(terms.rights, terms.scopes)
        for path in (rules.root, *(path for path, _ in rules.writable)):
            self.ruleset.grant(path)
        for path in filter(os.path.exists, DEVICES):
            self.ruleset.grant(path, landlock.FILE_RIGHTS)
        self._rules = rules
        self._trusted = list(trusted)
        self._older: set[int] | None = None

    def grant(self, folder: str) -> None:
        """Let later jobs write in a folder that has just been mounted. Raises OSError."""
        self.ruleset.grant(folder)

    def before_job(self) -> None:
        """Note which processes exist, since none of them can be the next job's.

        An audit leaves them unknown, so that it sees every signal.
        """
        if not self._rules.audits:
            self._older = procfs.ids_in_use()

    def observe(self, status: socket.socket) -> None:
        """In a keeper: filter it and all that it starts, and send the listener to the warden."""
        keeper, rules = os.getpid(), self._rules
        # Landlock's signal scope covers these too, on kernels that have it.
        unsignallable = [sign * pid for pid in (*self._trusted, keeper) for sign in (1, -1)]
        # In a container the runner may be process 1, and -1 means everyone, which gets a warning.
        unsignallable = [pid for pid in unsignallable if pid != -1]
        trap_reads = bool(rules.protected or rules.hidden or rules.linked)
        program = bpf.assemble(trap_reads, unsignallable, rules.track_secrets, self._older)
        privileges.renounce()
        listener = seccomp.install(program)
        handle = (socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.to_bytes(4, "little"))
        status.sendmsg([b"listener 0\n"], [handle], bpf.HANDOVER_FLAGS)
        os.close(listener)
        seccomp.mark_position()

    def restrict(self) -> None:
        """In a job's first process: deny its writes outside the root."""
        self.ruleset.enter()
        # The observer must be able to read this process before execve makes it readable.
        privileges.set_dumpable(True)

    def finish(self) -> None:
        """In a keeper whose job has no process left."""
        seccomp.mark_position()
