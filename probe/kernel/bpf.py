"""Builds the seccomp filter of every confined process, after seccomp(2) and <linux/filter.h>."""

import errno
import os
import socket
import struct
from collections.abc import Iterable
from itertools import pairwise

from probe.kernel import ioctls, syscalls
from probe.kernel.architecture import NATIVE, Architecture
from probe.kernel.syscalls import Syscall

LOAD, AND, NEGATE, RETURN = 0x20, 0x54, 0x84, 0x06
JUMP_EQUAL, JUMP_AT_LEAST, JUMP_ANY_BIT = 0x15, 0x35, 0x45
RET_KILL, RET_ERRNO, RET_NOTIFY, RET_ALLOW = 0x80000000, 0x50000, 0x7FC00000, 0x7FFF0000
NUMBER, ARCHITECTURE, ARGUMENTS = 0, 4, 16

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
#: The flags of shm_open(O_RDONLY) in glibc, which must reach the private /dev/shm too.
_SHM_READ = os.O_NOFOLLOW | os.O_CLOEXEC
#: Marks the sendmsg that hands over the listener, which nobody could answer if it were trapped.
#: No program combines these flags.
HANDOVER_FLAGS = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_WAITALL | socket.MSG_CTRUNC
#: The most ranges of pids that a filter holds. Each takes 3 of the kernel's 4,096 instructions.
PID_RANGES = 512

Code = list[tuple[int, int, int, int]]
_ALLOW, _NOTIFY = [(RETURN, 0, 0, RET_ALLOW)], [(RETURN, 0, 0, RET_NOTIFY)]


def assemble(
    trap_reads: bool,
    unsignallable: Iterable[int],
    track_secrets: bool = False,
    older: Iterable[int] | None = None,
    architecture: Architecture = NATIVE,
) -> bytes:
    """Build the filter. It refuses signals to `unsignallable`, and traps those to `older`, or all.

    The others pass, because a trapped call can fail with EINTR. A shell that ends several of its
    jobs would cause that itself: the first one's SIGCHLD would cancel the next `kill`.
    """
    numbers = architecture.numbers
    code: Code = [(LOAD, 0, 0, ARCHITECTURE), (JUMP_EQUAL, 1, 0, architecture.audit)]
    code += [(RETURN, 0, 0, RET_KILL), (LOAD, 0, 0, NUMBER)]
    if architecture.foreign_bit:
        code += _when(JUMP_AT_LEAST, architecture.foreign_bit, [(RETURN, 0, 0, RET_KILL)])
    code += _when(JUMP_AT_LEAST, syscalls.HIGHEST_REVIEWED + 1, _refuse(errno.ENOSYS))
    shield = _load(0) + _among(unsignallable, _refuse(errno.EPERM))
    by_pid = {}
    for number, call in syscalls.trapped_on(architecture).items():
        if call.name == "pidfd_send_signal":
            code += _when(JUMP_EQUAL, number, _pass_question(call) + _NOTIFY)
        elif call.family == "signal":
            by_pid[number] = shield + _pass_question(call)
        else:
            code += _when(JUMP_EQUAL, number, _trap(call, trap_reads, track_secrets))
    code += _among((numbers[name] for name in syscalls.IO_URING), _refuse(errno.ENOSYS))
    code += _among((numbers[name] for name in syscalls.PATH_HIDING), _refuse(errno.EPERM))
    code += _when(JUMP_EQUAL, numbers["pidfd_open"], shield + _ALLOW)
    # The signals share one table of pids. It comes last, since a jump cannot clear it.
    code += [(JUMP_EQUAL, len(by_pid) - at, 0, number) for at, number in enumerate(by_pid)] + _ALLOW
    for number, checks in by_pid.items():
        code += [(LOAD, 0, 0, NUMBER), *_when(JUMP_EQUAL, number, checks)]
    code += _trap_pids(older)
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)


def _trap(call: Syscall, trap_reads: bool, track_secrets: bool) -> Code:
    if call.family == "open" and call.flags is not None and not trap_reads:
        writes = _when(JUMP_ANY_BIT, WRITING, _NOTIFY)
        return _load(call.flags) + writes + _among([_SHM_READ], _NOTIFY) + _ALLOW
    if call.family == "shorten":
        return _NOTIFY if track_secrets else _ALLOW
    if call.name == "ioctl":
        return _trap_ioctl()
    if call.name == "sendto":
        return _load(5) + _among([0], _ALLOW) + _NOTIFY
    # Only the two ways in which resolvers ask who sent an answer.
    if call.name == "recvfrom":
        return _load(5) + _among([0], _ALLOW) + _NOTIFY
    if call.name == "recvmsg":
        return _load(2) + _among([0], _NOTIFY) + _ALLOW
    if call.name == "sendmsg":
        return _load(2) + _among([HANDOVER_FLAGS], _ALLOW) + _NOTIFY
    return _NOTIFY


def _trap_ioctl() -> Code:
    code = _load(1) + _among([ioctls.TIOCSTI], _refuse(errno.EPERM))
    code += _masked(ioctls.WITHOUT_SIZE) + _among(ioctls.CHANGING, _NOTIFY)
    code += _among(ioctls.HARMLESS, _ALLOW)
    code += _masked(ioctls.DIRECTION) + _among([ioctls.READ], _ALLOW)
    code += _load(1) + _masked(ioctls.FAMILY) + _among(ioctls.FILE_SYSTEM_FAMILIES, _NOTIFY)
    return code + _ALLOW


def _pass_question(call: Syscall) -> Code:
    """Signal 0 only asks whether a process exists."""
    assert call.flags is not None
    return _load(call.flags) + _among([0], _ALLOW)


def _trap_pids(older: Iterable[int] | None) -> Code:
    # 0 is the caller's own group, a negative number is another group, and -1 is everyone.
    code = _load(0) + _among([0], _ALLOW)
    if older is None:
        return code + _NOTIFY
    code += _when(JUMP_AT_LEAST, 1 << 31, [(NEGATE, 0, 0, 0)])
    for first, last in _cover({1, *older}):
        code += _between(first, last + 1, _NOTIFY)
    return code + _ALLOW


def _cover(pids: set[int]) -> Iterable[tuple[int, int]]:
    """The first and last pid of each range. If there are too many, the nearest are joined."""
    ordered = sorted(pids)
    gaps = [(low, high) for low, high in pairwise(ordered) if high - low > 1]
    widest = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: PID_RANGES - 1])
    edges = [ordered[0], *(edge for gap in widest for edge in gap), ordered[-1]]
    return zip(edges[::2], edges[1::2], strict=True)


def _load(argument: int) -> Code:
    return [(LOAD, 0, 0, ARGUMENTS + 8 * argument)]


def _masked(mask: int) -> Code:
    return [(AND, 0, 0, mask)]


def _when(test: int, value: int, then: Code) -> Code:
    return [(test, 0, len(then), value & 0xFFFFFFFF), *then]


def _between(first: int, end: int, then: Code) -> Code:
    return _when(JUMP_AT_LEAST, first, [(JUMP_AT_LEAST, len(then), 0, end & 0xFFFFFFFF), *then])


def _among(values: Iterable[int], then: Code) -> Code:
    return [instruction for value in values for instruction in _when(JUMP_EQUAL, value, then)]


def _refuse(code: int) -> Code:
    return [(RETURN, 0, 0, RET_ERRNO | code)]
