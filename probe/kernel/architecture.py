"""Picks the system call numbers of this machine.

The supported architectures are 64-bit and little-endian, so they share the layout of each struct
and ioctl request that the probe uses. Their open flags differ, and are always taken from `os`.
"""

import os
import sys
from typing import NamedTuple

from probe.kernel import aarch64, x86_64

#: From 424 on, a call has one number on every architecture.
SHARED = {
    "pidfd_send_signal": 424, "io_uring_setup": 425, "io_uring_enter": 426,
    "io_uring_register": 427, "pidfd_open": 434, "openat2": 437, "pidfd_getfd": 438,
    "mount_setattr": 442, "landlock_create_ruleset": 444, "landlock_add_rule": 445,
    "landlock_restrict_self": 446, "fchmodat2": 452, "setxattrat": 463, "removexattrat": 466,
    "file_setattr": 469,
}  # fmt: skip


class Architecture(NamedTuple):
    #: What a seccomp filter sees of a native call.
    audit: int
    #: Set in the number of a call that is foreign all the same; 0 if there is no such call.
    foreign_bit: int
    #: Of the calls that the probe makes, traps or refuses, by name.
    numbers: dict[str, int]


SUPPORTED = {
    "x86_64": Architecture(x86_64.AUDIT_ARCH, x86_64.FOREIGN_BIT, x86_64.NUMBERS | SHARED),
    "aarch64": Architecture(aarch64.AUDIT_ARCH, aarch64.FOREIGN_BIT, aarch64.NUMBERS | SHARED),
}


def name() -> str:
    """The architecture of this process, which may be narrower than the kernel's."""
    return os.uname().machine if sys.maxsize > 2**32 else f"32-bit {os.uname().machine}"


_UNKNOWN = Architecture(0, 0, {})
NATIVE = SUPPORTED.get(name(), _UNKNOWN) if sys.platform == "linux" else _UNKNOWN
