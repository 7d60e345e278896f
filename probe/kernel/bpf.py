"""The seccomp filter of every confined process, after seccomp(2) and <linux/filter.h>."""

import errno
import os
import socket
import struct
from collections.abc import Iterable

from probe.kernel import syscalls
from probe.kernel.syscalls import Syscall

LOAD, JUMP_EQUAL, JUMP_AT_LEAST, JUMP_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
RET_KILL, RET_ERRNO, RET_NOTIFY, RET_ALLOW = 0x80000000, 0x50000, 0x7FC00000, 0x7FFF0000
NUMBER, ARCHITECTURE, ARGUMENTS = 0, 4, 16

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
#: The flags of shm_open(O_RDONLY) in glibc, which must reach the private /dev/shm too.
_SHM_READ = os.O_NOFOLLOW | os.O_CLOEXEC
#: The listener travels by sendmsg, before anyone could answer a trap. No program mixes these.
HANDOVER_FLAGS = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_WAITALL | socket.MSG_CTRUNC

Code = list[tuple[int, int, int, int]]
_ALLOW, _NOTIFY = [(RETURN, 0, 0, RET_ALLOW)], [(RETURN, 0, 0, RET_NOTIFY)]


def assemble(trap_reads: bool, unsignallable: Iterable[int]) -> bytes:
    code: Code = [(LOAD, 0, 0, ARCHITECTURE), (JUMP_EQUAL, 1, 0, syscalls.AUDIT_ARCH)]
    code += [(RETURN, 0, 0, RET_KILL), (LOAD, 0, 0, NUMBER)]
    code += _when(JUMP_AT_LEAST, syscalls.X32_BIT, [(RETURN, 0, 0, RET_KILL)])
    for number, call in syscalls.TRAPPED.items():
        code += _when(JUMP_EQUAL, number, _trap(call, trap_reads))
    for number in syscalls.IO_URING:
        code += _when(JUMP_EQUAL, number, _refuse(errno.ENOSYS))
    for number in syscalls.PATH_HIDING:
        code += _when(JUMP_EQUAL, number, _refuse(errno.EPERM))
    shield = _load(0) + _among(unsignallable, _refuse(errno.EPERM)) + _ALLOW
    code += _among(syscalls.SIGNALLING, shield) + _ALLOW
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)


def _trap(call: Syscall, trap_reads: bool) -> Code:
    if call.family == "open" and call.flags is not None and not trap_reads:
        writes = _when(JUMP_ANY_BIT, WRITING, _NOTIFY)
        return _load(call.flags) + writes + _among([_SHM_READ], _NOTIFY) + _ALLOW
    if call.family == "execute" and not trap_reads:
        return _ALLOW
    if call.name == "ioctl":
        typing = _among([syscalls.TIOCSTI], _refuse(errno.EPERM))
        return _load(1) + _among(syscalls.ATTRIBUTE_IOCTLS, _NOTIFY) + typing + _ALLOW
    if call.name == "sendto":
        return _load(5) + _among([0], _ALLOW) + _NOTIFY
    if call.name == "sendmsg":
        return _load(2) + _among([HANDOVER_FLAGS], _ALLOW) + _NOTIFY
    return _NOTIFY


def _load(argument: int) -> Code:
    return [(LOAD, 0, 0, ARGUMENTS + 8 * argument)]


def _when(test: int, value: int, then: Code) -> Code:
    return [(test, 0, len(then), value & 0xFFFFFFFF), *then]


def _among(values: Iterable[int], then: Code) -> Code:
    return [instruction for value in values for instruction in _when(JUMP_EQUAL, value, then)]


def _refuse(code: int) -> Code:
    return [(RETURN, 0, 0, RET_ERRNO | code)]
