"""The numbers of each architecture are those of the kernel's own headers."""

import os
import subprocess

import pytest

from probe.kernel import ioctls, seccomp, syscalls
from probe.kernel.architecture import SHARED, SUPPORTED
from probe.workspace.copier import FICLONE
from tests.support.needs import program, require

PACKAGES = {"x86_64": "linux-libc-dev-amd64-cross", "aarch64": "linux-libc-dev-arm64-cross"}
HEADERS = (
    *("asm/unistd.h", "asm/ioctls.h", "linux/audit.h", "linux/fcntl.h", "linux/fs.h"),
    *("linux/openat2.h", "linux/seccomp.h"),
)
#: Debian 12's headers are those of Linux 6.1. Each of these is checked where the headers have it.
AFTER_6_1 = {"fchmodat2", "setxattrat", "removexattrat", "file_setattr"}


@pytest.fixture(params=SUPPORTED)
def name(request):
    return request.param


def complaints(name, lines):
    """What the compiler says against these lines, under the headers of an architecture."""
    native = [f"/usr/include/{name}-linux-gnu", "/usr/include"]
    folders = native if name == os.uname().machine else [f"/usr/{name}-linux-gnu/include"]
    package = "linux-libc-dev" if folders == native else PACKAGES[name]
    require(os.path.exists(f"{folders[0]}/asm/unistd.h"), f"Debian's {package}")
    source = "\n".join([*(f"#include <{header}>" for header in HEADERS), *lines, ""])
    command = [program("gcc"), "-fsyntax-only", "-nostdinc", *(f"-I{f}" for f in folders), "-xc"]
    done = subprocess.run(
        [*command, "-"], input=source, text=True, capture_output=True, check=False
    )
    return done.stderr


def equal(expression, value):
    return f'_Static_assert(({expression}) == {value}, "{expression}");'


def test_each_number_is_the_headers(name):
    lines = [equal(f"AUDIT_ARCH_{name.upper()}", SUPPORTED[name].audit)]
    for call, number in SUPPORTED[name].numbers.items():
        check = equal(f"__NR_{call}", number)
        lines += [f"#ifdef __NR_{call}", check, "#endif"] if call in AFTER_6_1 else [check]
    lines += ["#ifndef __X32_SYSCALL_BIT", "#define __X32_SYSCALL_BIT 0", "#endif"]
    assert complaints(name, [*lines, equal("__X32_SYSCALL_BIT", SUPPORTED[name].foreign_bit)]) == ""
    assert "static assertion failed" in complaints(name, [equal("__NR_openat", 0)])


def test_no_call_is_left_out_that_the_architecture_has(name):
    known = set(syscalls.CALLS).union(*(each.numbers for each in SUPPORTED.values()))
    absent = known - SUPPORTED[name].numbers.keys()
    lines = [f"#ifdef __NR_{call}\n#error {call} exists\n#endif" for call in absent]
    assert complaints(name, lines) == ""


def test_the_constants_that_are_written_once_hold_on_each_architecture(name):
    flags = [key for key in vars(syscalls) if key.startswith(("AT_", "RENAME_", "RESOLVE_"))]
    constants = {key: getattr(syscalls, key) for key in flags} | {
        "O_WRONLY | O_CREAT | O_TRUNC": syscalls.CALLS["creat"].implied_flags,
        "TIOCSTI": ioctls.TIOCSTI,
        "FICLONE": FICLONE,
        "_IOC_DIRMASK * 1UL << _IOC_DIRSHIFT": ioctls.DIRECTION,
        "_IOC_READ * 1UL << _IOC_DIRSHIFT": ioctls.READ,
        "0xFFFFFFFF & ~IOCSIZE_MASK": ioctls.WITHOUT_SIZE,
        "SECCOMP_IOCTL_NOTIF_RECV": seccomp.NOTIF_RECV,
        "SECCOMP_IOCTL_NOTIF_SEND": seccomp.NOTIF_SEND,
        "SECCOMP_IOCTL_NOTIF_ID_VALID": seccomp.NOTIF_ID_VALID,
        "SECCOMP_IOCTL_NOTIF_ADDFD": seccomp.NOTIF_ADDFD,
    }
    assert complaints(name, [equal(*constant) for constant in constants.items()]) == ""


def test_no_call_is_past_the_reviewed_ones():
    assert max(SHARED.values()) == syscalls.HIGHEST_REVIEWED
