"""Judges a trapped signal: one for a living process outside the run is denied, with a warning."""

import errno
import os
from contextlib import suppress

from probe.kernel import procfs
from probe.observe.call import Call
from probe.rules.verdict import PROCEED, Verdict
from receipts.codes import Code

EVERYONE = -1


def judge(call: Call) -> Verdict:
    assert call.syscall.flags is not None
    pid, number = call.integer(0), call.integer(call.syscall.flags)
    with suppress(PermissionError):  # An unreadable process is taken to share our namespace.
        if call.syscall.name == "pidfd_send_signal":
            pid = int(next(iter(procfs.field(f"/proc/{call.thread}/fdinfo/{pid}", "Pid")), 0))
            if pid <= 0:
                return PROCEED
        elif not procfs.shares_namespace(call.thread, "pid"):
            return PROCEED
    if pid == EVERYONE:
        whom = "every process"
    elif names := _strangers(pid):
        whom = f"{names[0]} ({'pid' if pid > 0 else 'process group'} {abs(pid)})"
    else:
        return PROCEED
    detail = f"{call.program()} tried to send signal {number} to {whom}"
    return Verdict(errno.EPERM, Code.OUTSIDE_SIGNAL, detail=detail)


def _strangers(pid: int) -> list[str]:
    """The names of the living processes that `pid` stands for, and that are not the run's."""
    names = []
    for member in [pid] if pid > 0 else procfs.pids():
        with suppress(OSError, IndexError):
            state, _, group = procfs.stat_fields(member)[:3]
            meant = state != b"Z" and pid in (member, -int(group))
            if meant and not procfs.descends(member, os.getpid()):
                names.append(" ".join(procfs.field(f"/proc/{member}/status", "Name")))
    return names
