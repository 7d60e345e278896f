"""Judges a trapped signal: one for a living process outside the run is denied, with a warning."""

import errno
import os
import re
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
            if (pid := _pid_behind(call.thread, pid)) <= 0:
                return PROCEED
        elif not procfs.shares_namespace(call.thread, "pid"):
            return PROCEED
    if pid == EVERYONE:
        whom = "every process"
    elif (members := _members(pid)) and (names := _strangers(members)):
        whom = f"{names[0]} ({'pid' if pid > 0 else 'process group'} {abs(pid)})"
    else:
        # Landlock's signal scope, where there is one, gives the same answer.
        return Verdict(errno.EPERM) if any(map(_is_helper, members)) else PROCEED
    detail = f"{call.program()} tried to send signal {number} to {whom}"
    return Verdict(errno.EPERM, Code.OUTSIDE_SIGNAL, detail=detail)


def _pid_behind(thread: int, descriptor: int) -> int:
    """The process that a pidfd or a folder of /proc stands for; 0 or less if there is none."""
    if pids := procfs.field(f"/proc/{thread}/fdinfo/{descriptor}", "Pid"):
        return int(pids[0])
    folder = re.fullmatch(r"/proc/([0-9]+)", os.readlink(f"/proc/{thread}/fd/{descriptor}"))
    return int(folder[1]) if folder else 0


def _members(pid: int) -> list[int]:
    """The living processes that `pid` stands for."""
    members = []
    for member in [pid] if pid > 0 else procfs.pids():
        with suppress(OSError, ValueError):
            state, _, group = procfs.stat_fields(member)[:3]
            if state != b"Z" and pid in (member, -int(group)):
                members.append(member)
    return members


def _strangers(members: list[int]) -> list[str]:
    """The names of those that are not the run's."""
    names = []
    for member in members:
        with suppress(OSError, IndexError):
            if not procfs.descends(member, os.getpid()):
                names.append(" ".join(procfs.field(f"/proc/{member}/status", "Name")))
    return names


def _is_helper(pid: int) -> bool:
    """Whether it is this process, the warden, or one of its children, the keepers."""
    with suppress(OSError, IndexError):
        return os.getpid() in (pid, int(procfs.stat_fields(pid)[1]))
    return False
