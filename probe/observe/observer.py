"""Serving seccomp listeners: judge each call, record what matters, then answer it."""

import errno
import os
from collections.abc import Callable

from probe.kernel.seccomp import Listener
from probe.kernel.syscalls import TRAPPED
from probe.observe.call import Call
from probe.observe.files import Files
from probe.observe.network import Network
from probe.observe.paths import PathRules
from probe.observe.shm import Opened
from probe.observe.shortcut import Shortcut
from probe.observe.terminals import StandIns
from probe.observe.verdict import PROCEED, Verdict
from receipts.codes import Code

#: Errors in the call itself, which the kernel would give too.
_CALLERS_FAULT = frozenset(
    getattr(errno, name)
    for name in ("EFAULT", "EBADF", "ENOENT", "ENOTDIR", "ENOTSOCK", "ENAMETOOLONG", "EINVAL")
)
_UNREADABLE = Verdict(errno.EACCES, Code.EVIDENCE_UNAVAILABLE)

#: Takes the verdict, the call's name and the program's name.
Recorder = Callable[[Verdict, str, str], None]


class Observer:
    def __init__(self, rules: PathRules) -> None:
        self._shortcut = Shortcut(rules)
        self.stand_ins: StandIns = {}
        self._files = Files(rules, self.stand_ins)
        self.network = Network(rules.root, self._files)

    def serve(self, listener: Listener, owner: str, wire: str | None, record: Recorder) -> None:
        """Handle the one call that is waiting on `listener`."""
        try:
            cookie, thread, number, *arguments = listener.receive()
            if self._shortcut.clears(thread, TRAPPED[number], arguments):
                listener.proceed(cookie)
                return
            call = Call(listener, cookie, thread, TRAPPED[number], arguments)
            verdict = self._judge(call, owner, wire)
            if verdict is PROCEED:
                listener.proceed(cookie)
            elif isinstance(verdict, Opened):
                _hand_over(call, verdict)
            else:
                _conclude(call, verdict, record)
        except (FileNotFoundError, ProcessLookupError, InterruptedError):
            pass  # The caller was killed or interrupted, and its call did not run.

    def _judge(self, call: Call, owner: str, wire: str | None) -> Verdict | Opened:
        try:
            if call.syscall.operands:
                return self._files.judge(call)
            return self.network.judge(call, owner, wire)
        except OSError as error:
            return Verdict(error.errno) if error.errno in _CALLERS_FAULT else _UNREADABLE


def _conclude(call: Call, verdict: Verdict, record: Recorder) -> None:
    if verdict.code or verdict.allowance is not None:
        program = call.program()
        call.listener.confirm(call.cookie)
        record(verdict, call.syscall.name, program)
    if verdict.error is None:
        call.listener.proceed(call.cookie)
    else:
        call.listener.answer(call.cookie, verdict.error)


def _hand_over(call: Call, opened: Opened) -> None:
    try:
        number = call.listener.give(call.cookie, opened.descriptor, opened.flags)
    except OSError as error:
        call.listener.answer(call.cookie, error.errno or errno.EMFILE)
    else:
        call.listener.answer(call.cookie, 0, number)
    finally:
        os.close(opened.descriptor)
