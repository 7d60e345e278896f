"""Serves the seccomp listeners: judges each trapped call, records what matters, and answers it."""

import errno
import os
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from probe.kernel.syscalls import TRAPPED
from probe.observe import compiled, signals
from probe.observe.call import Call, ObservedJob
from probe.observe.fast_path import FastPath
from probe.observe.files import Files
from probe.observe.ipc_objects import IpcObjects
from probe.observe.journal import Journal
from probe.observe.network import Network
from probe.observe.shortcut import Shortcut
from probe.rules.paths import PathRules
from probe.rules.verdict import Opened, Verdict
from receipts.codes import Code

if TYPE_CHECKING:
    from probe.observe.contents import Contents

#: Errors in the call itself, which the kernel would give too.
_CALLERS_FAULT = frozenset(
    getattr(errno, name)
    for name in ("EFAULT", "EBADF", "ENOENT", "ENOTDIR", "ENOTSOCK", "ENAMETOOLONG", "EINVAL")
)


class Observer:
    def __init__(self, rules: PathRules, remember_ipc: Callable[[str, str], None]) -> None:
        self.journal = Journal()
        self.contents: Contents | None = None
        if rules.track_secrets:
            from probe.observe import contents

            self.contents = contents.Contents(rules, self.journal)
        self.files = Files(rules, self.contents, self.journal)
        self.network = Network(rules.root, self.files.judge_socket_file)
        self.network.keeps_wildcards = rules.workspace
        self.network.reports_wildcards = rules.audits
        self.ipc = IpcObjects(remember_ipc)
        self._shortcut = Shortcut(rules, self.journal)
        library = compiled.library()
        self._fast_path = FastPath(library, self._shortcut, self.journal) if library else None

    def serve(self, job: ObservedJob, watched: Collection[int]) -> None:
        """Handle the call that is waiting on the job's listener.

        A caller with nothing to do until one of its `watched` descriptors is ready may name them.
        The fast path then goes on with the job's plain calls until that happens.
        """
        listener, fast_path = job.listener, self._fast_path
        try:
            received = fast_path.receive(job, watched) if fast_path else listener.receive()
            if received is None:
                return
            cookie, thread, number, *arguments = received
            # The keeper runs only our code. From Python 3.12 on, its fork reads a file in /proc.
            if thread == job.keeper or self._shortcut.clears(
                job.number, thread, TRAPPED[number], arguments
            ):
                listener.proceed(cookie)
                return
            call = Call(job, cookie, thread, TRAPPED[number], arguments)
            verdict = self._judge(call)
            if isinstance(verdict, Opened):
                _hand_over(call, verdict)
                return
            call.note(verdict)
            if verdict.error is None:
                listener.proceed(cookie)
            else:
                listener.answer(cookie, verdict.error, verdict.value)
        except (FileNotFoundError, ProcessLookupError, InterruptedError):
            pass  # The caller was killed or interrupted, and its call did not run.

    def _judge(self, call: Call) -> Verdict | Opened:
        try:
            match call.syscall.family:
                case "bind" | "listen" | "connect" | "send" | "receive":
                    return self.network.judge(call)
                case "signal":
                    return signals.judge(call)
                case "ipc":
                    return self.ipc.judge(call)
            return self.files.judge(call)
        except OSError as error:
            if error.errno in _CALLERS_FAULT:
                return Verdict(error.errno)
            hidden = isinstance(error, PermissionError)
            detail = "" if hidden else f"the call could not be examined: {error.strerror}"
            return Verdict(errno.EACCES, Code.EVIDENCE_UNAVAILABLE, detail=detail)
        finally:
            call.give_back()


def _hand_over(call: Call, opened: Opened) -> None:
    listener = call.job.listener
    try:
        number = listener.give(call.cookie, opened.descriptor, opened.flags)
    except OSError as error:
        listener.answer(call.cookie, error.errno or errno.EMFILE)
    else:
        listener.answer(call.cookie, 0, number)
    finally:
        os.close(opened.descriptor)
