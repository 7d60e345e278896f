"""Makes a child's IPC objects on its behalf, so that those it leaves are known and can be removed.

They live in the kernel, not in the root, and nothing else says which process made one.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from probe.kernel import ipc, memory, procfs, spans
from probe.observe.call import Call, ObservedJob
from probe.rules.verdict import PROCEED, Opened, Verdict
from receipts.codes import Code

_QUEUE: ipc.Kind = "POSIX message queue"


class IpcObjects:
    def __init__(self, remember: Callable[[str, str], None]) -> None:
        """`remember` gets the kind and handle of each new object, for whoever cleans up."""
        self._remember = remember
        self._made: dict[tuple[ipc.Kind, str], tuple[ObservedJob, str, int]] = {}

    def judge(self, call: Call) -> Verdict | Opened:
        with suppress(PermissionError):  # An unreadable process is taken to share our namespace.
            if not procfs.shares_namespace(call.thread, "ipc"):
                return PROCEED  # Its objects end with its own namespace.
        return self._queue(call) if call.syscall.name == "mq_open" else self._system_v(call)

    def remove_leftovers(self) -> None:
        """Remove and report the objects that remain. Call it once every process has ended."""
        for (kind, handle), (job, program, span) in self._made.items():
            if ipc.remove(kind, handle):
                detail = f"{program} left a {kind}"
                job.record(Verdict(code=Code.IPC_LEFT_BEHIND, detail=detail, span=span), "", "")
        self._made.clear()

    def _system_v(self, call: Call) -> Verdict:
        kind, position = ipc.MAKERS[call.syscall.name]
        key, flags = call.integer(0), call.integer(position)
        if key != ipc.IPC_PRIVATE and not flags & ipc.IPC_CREAT:
            return PROCEED
        try:
            with call.as_caller():
                arguments = [key, *call.arguments[1:position], flags | ipc.IPC_EXCL]
                made = ipc.get(call.syscall.name, arguments)
        except OSError as error:
            return PROCEED if error.errno == errno.EEXIST else Verdict(error.errno)
        self._note(call, kind, str(made))
        return Verdict(0, value=made)

    def _queue(self, call: Call) -> Verdict | Opened:
        """Open a POSIX queue for the caller. Landlock would let it be made but not opened."""
        name = os.fsdecode(memory.read_path(call.thread, call.arguments[0]))
        flags, ours = call.integer(1), False
        with suppress(OSError):
            ours = (_QUEUE, ipc.queue_handle(name)) in self._made
        if not ours and not flags & os.O_CREAT:
            return PROCEED
        given = call.arguments[3] if flags & os.O_CREAT else 0
        attributes = call.read(given, ipc.MQ_ATTRIBUTES_SIZE) if given else None
        # We must be able to open it again, to tell it from a later one of the same name.
        how = (flags if ours else flags | os.O_EXCL, call.arguments[2] & 0o777 | stat.S_IRUSR)
        try:
            with call.as_caller():
                opened = ipc.open_queue(name, *how, attributes)
        except OSError as error:
            return PROCEED if error.errno == errno.EEXIST and not ours else Verdict(error.errno)
        self._note(call, _QUEUE, f"{os.fstat(opened).st_ino} {name}")
        return Opened(opened, os.O_CLOEXEC)

    def _note(self, call: Call, kind: ipc.Kind, handle: str) -> None:
        self._made[kind, handle] = (call.job, call.program(), spans.of(call.thread))
        self._remember(kind, handle)
