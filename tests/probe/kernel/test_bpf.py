"""What the filter does with a call, found by running its instructions here. No call is made."""

import errno
import socket
import struct
from functools import partial

import pytest

from probe.kernel import bpf, syscalls
from probe.kernel.architecture import SUPPORTED
from probe.kernel.bpf import RET_ALLOW, RET_ERRNO, RET_KILL, RET_NOTIFY

OLDER = (499, 600, 601, 30_000)
AUDIT_ARCH_I386, AUDIT_ARCH_ARM = 0x40000003, 0x40000028


@pytest.fixture(params=SUPPORTED)
def action(request):
    return partial(action_on, SUPPORTED[request.param])


def action_on(machine, call, *arguments, audit=None, reads=False, secrets=False, older=OLDER):
    number = machine.numbers.get(call, call)
    data = struct.pack("IIQ6Q", number, audit or machine.audit, 0, *(*arguments, *[0] * 6)[:6])
    assembled = bpf.assemble(reads, (), secrets, older, machine)
    program = list(struct.iter_unpack("HBBI", assembled))
    at = value = 0
    while (instruction := program[at])[0] != bpf.RETURN:
        code, if_true, if_false, operand = instruction
        at += 1
        if code == bpf.LOAD:
            (value,) = struct.unpack_from("I", data, operand)
        elif code == bpf.AND:
            value &= operand
        elif code == bpf.NEGATE:
            value = -value % 2**32
        else:
            holds = {
                bpf.JUMP_EQUAL: value == operand,
                bpf.JUMP_AT_LEAST: value >= operand,
                bpf.JUMP_ANY_BIT: value & operand,
            }
            at += if_true if holds[code] else if_false
    return instruction[3]


def test_a_call_of_another_architecture_kills(action):
    assert action("capget") == RET_ALLOW
    assert action("capget", audit=AUDIT_ARCH_I386) == RET_KILL
    assert action("capget", audit=AUDIT_ARCH_ARM) == RET_KILL


def test_an_x32_call_kills_and_elsewhere_does_not_exist():
    assert action_on(SUPPORTED["x86_64"], 0x40000027) == RET_KILL
    assert action_on(SUPPORTED["aarch64"], 0x40000027) == RET_ERRNO | errno.ENOSYS


@pytest.mark.parametrize("machine", SUPPORTED.values(), ids=SUPPORTED)
def test_each_file_call_that_an_architecture_has_waits_and_no_unlisted_call_does(machine):
    rows = syscalls.trapped_on(machine)
    writing = [bpf.WRITING] * 6
    waits = {n for n in range(470) if action_on(machine, n, *writing) == RET_NOTIFY}
    assert {n for n, row in rows.items() if row.operands and row.name != "ioctl"} <= waits
    assert waits <= rows.keys()


def test_a_call_that_the_observer_could_not_follow_is_refused_whatever_the_kernel_has(action):
    for number in (syscalls.HIGHEST_REVIEWED + 1, *syscalls.IO_URING):
        assert action(number) == RET_ERRNO | errno.ENOSYS
    assert action("chroot") == action("open_by_handle_at") == RET_ERRNO | errno.EPERM


@pytest.mark.parametrize(
    ("rules", "trapped"),
    [({}, ["execve"]), ({"reads": True}, ["execve"]), ({"secrets": True}, ["execve", "ftruncate"])],
)
def test_executing_always_waits_and_shortening_only_for_the_secret_scan(action, rules, trapped):
    assert [n for n in ("execve", "ftruncate") if action(n, **rules) == RET_NOTIFY] == trapped


def test_a_send_waits_if_it_can_name_an_address(action):
    assert action("sendto", 3, 1, 1, 0, 1, 16) == action("sendmsg", 3, 1, 0) == RET_NOTIFY
    assert action("sendto", 3, 1, 1, 0, 0, 0) == RET_ALLOW


def test_a_signal_waits_unless_it_only_asks_or_is_for_a_new_process(action):
    for pid in (0, 1, 2, 498, 499, 500, 599, 600, 601, 602, 30_000, 30_001):
        expected = RET_NOTIFY if pid in (1, *OLDER) else RET_ALLOW
        assert action("kill", pid, 15) == action("kill", -pid % 2**64, 15) == expected
        assert action("tkill", pid, 15) == action("tgkill", pid, 0, 15) == expected
        assert action("kill", pid, 0) == action("tgkill", pid, pid, 0) == RET_ALLOW
    assert [action("pidfd_send_signal", 3, number) for number in (0, 15)] == [RET_ALLOW, RET_NOTIFY]


def test_every_signal_beyond_the_callers_group_waits_if_the_older_processes_are_not_known(action):
    assert [action("kill", pid, 15, older=None) for pid in (0, 500)] == [RET_ALLOW, RET_NOTIFY]


def test_on_a_crowded_machine_the_filter_fits_and_the_widest_gaps_stay_free(action):
    older = [*range(2, 20_000, 2), *range(30_000, 50_000, 2)]
    assert len(bpf.assemble(True, range(20), True, older)) // 8 <= 4096
    for pid in (2, 9_998, 19_998, 30_000, 49_998):
        assert action("kill", pid, 15, older=older) == RET_NOTIFY
    for pid in (19_999, 29_999, 49_999):
        assert action("kill", pid, 15, older=older) == RET_ALLOW


def test_a_receive_waits_only_in_the_ways_in_which_resolvers_ask_for_the_sender(action):
    assert action("recvfrom", 3, 1, 1, 0, 1, 1) == action("recvmsg", 3, 1, 0) == RET_NOTIFY
    assert action("recvfrom", 3, 1, 1, 0, 0, 0) == RET_ALLOW
    assert action("recvmsg", 3, 1, socket.MSG_PEEK) == RET_ALLOW


IOCTLS = {
    "TIOCSTI": (0x5412, RET_ERRNO | errno.EPERM),
    "FS_IOC_SETFLAGS": (0x40086602, RET_NOTIFY),
    "FS_IOC_FSSETXATTR": (0x401C5820, RET_NOTIFY),
    "FS_IOC_SET_ENCRYPTION_POLICY": (0x800C6613, RET_NOTIFY),
    "FS_IOC_GETFLAGS": (0x80086601, RET_ALLOW),
    "FS_IOC_FIEMAP": (0xC020660B, RET_ALLOW),
    "FICLONE": (0x40049409, RET_ALLOW),
    "TCGETS": (0x5401, RET_ALLOW),
}


def test_an_ioctl_waits_if_it_can_change_a_file_system_and_none_can_type_in_a_terminal(action):
    for name, (request, expected) in IOCTLS.items():
        assert action("ioctl", 3, request) == expected, name
