"""What the filter does with a call, found by running its instructions here. No call is made."""

import errno
import struct

import pytest

from probe.kernel import bpf, syscalls
from probe.kernel.bpf import RET_ALLOW, RET_ERRNO, RET_KILL, RET_NOTIFY

GETPID, EXECVE, FTRUNCATE, CHROOT, OPEN_BY_HANDLE_AT = 39, 59, 77, 161, 304
SENDTO, SENDMSG, KILL, PIDFD_SEND_SIGNAL = 44, 46, 62, 424
NEW_PIDS = range(500, 600)
AUDIT_ARCH_I386 = 0x40000003


def action(number, *arguments, architecture=syscalls.AUDIT_ARCH, reads=False, secrets=False):
    data = struct.pack("IIQ6Q", number, architecture, 0, *(*arguments, *[0] * 6)[:6])
    program = list(struct.iter_unpack("HBBI", bpf.assemble(reads, (), secrets, NEW_PIDS)))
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
    [({}, [EXECVE]), ({"reads": True}, [EXECVE]), ({"secrets": True}, [EXECVE, FTRUNCATE])],
)
def test_executing_always_waits_and_shortening_only_for_the_secret_scan(rules, trapped):
    assert [n for n in (EXECVE, FTRUNCATE) if action(n, **rules) == RET_NOTIFY] == trapped


def test_a_send_waits_if_it_can_name_an_address():
    assert action(SENDTO, 3, 1, 1, 0, 1, 16) == action(SENDMSG, 3, 1, 0) == RET_NOTIFY
    assert action(SENDTO, 3, 1, 1, 0, 0, 0) == RET_ALLOW


def test_a_signal_waits_unless_it_only_asks_or_is_for_a_new_process():
    for pid in (499, 500, 599, 600):
        expected = RET_ALLOW if pid in NEW_PIDS else RET_NOTIFY
        assert action(KILL, pid, 15) == action(KILL, -pid % 2**64, 15) == expected
        assert action(KILL, pid, 0) == RET_ALLOW
    assert [action(PIDFD_SEND_SIGNAL, 3, number) for number in (0, 15)] == [RET_ALLOW, RET_NOTIFY]
