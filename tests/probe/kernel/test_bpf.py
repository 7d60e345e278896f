"""What the filter does with a call, found by running its instructions here. No call is made."""

import errno
import struct

import pytest

from probe.kernel import bpf, syscalls
from probe.kernel.bpf import RET_ALLOW, RET_ERRNO, RET_KILL, RET_NOTIFY

pytestmark = pytest.mark.confined

GETPID, EXECVE, FTRUNCATE, CHROOT, OPEN_BY_HANDLE_AT = 39, 59, 77, 161, 304
AUDIT_ARCH_I386 = 0x40000003


def action(number, *arguments, architecture=syscalls.AUDIT_ARCH, reads=False, secrets=False):
    data = struct.pack("IIQ6Q", number, architecture, 0, *(*arguments, *[0] * 6)[:6])
    program = list(struct.iter_unpack("HBBI", bpf.assemble(reads, (), secrets)))
    at = value = 0
    while (instruction := program[at])[0] != bpf.RETURN:
        code, if_true, if_false, operand = instruction
        at += 1
        if code == bpf.LOAD:
            (value,) = struct.unpack_from("I", data, operand)
        elif code == bpf.AND:
            value &= operand
        else:
            holds = {
                bpf.JUMP_EQUAL: value == operand,
                bpf.JUMP_AT_LEAST: value >= operand,
                bpf.JUMP_ANY_BIT: value & operand,
            }
            at += if_true if holds[code] else if_false
    return instruction[3]


def test_a_call_of_another_architecture_kills():
    assert action(GETPID) == RET_ALLOW
    assert action(GETPID, architecture=AUDIT_ARCH_I386) == RET_KILL
    assert action(GETPID | syscalls.X32_BIT) == RET_KILL


def test_a_call_that_the_observer_could_not_follow_is_refused_whatever_the_kernel_has():
    for number in (syscalls.HIGHEST_REVIEWED + 1, *syscalls.IO_URING):
        assert action(number) == RET_ERRNO | errno.ENOSYS
    assert action(CHROOT) == action(OPEN_BY_HANDLE_AT) == RET_ERRNO | errno.EPERM


@pytest.mark.parametrize(
    ("rules", "trapped"),
    [({}, []), ({"reads": True}, [EXECVE]), ({"secrets": True}, [EXECVE, FTRUNCATE])],
)
def test_executing_and_shortening_wait_only_for_a_rule_that_needs_them(rules, trapped):
    assert [n for n in (EXECVE, FTRUNCATE) if action(n, **rules) == RET_NOTIFY] == trapped
