"""Confines a process's writes, after landlock(7) and <linux/landlock.h>."""

import os
import stat
import struct

from probe.kernel.libc import syscall

CREATE_RULESET_VERSION = RULE_PATH_BENEATH = 1
WRITE_FILE, REFER, TRUNCATE = 1 << 1, 1 << 13, 1 << 14
REMOVE_AND_MAKE = 0x1FF0  # REMOVE_DIR through MAKE_SYM
SCOPE_SIGNAL = 1 << 1

#: The first version that has each.
REFER_ABI, TRUNCATE_ABI, SIGNAL_SCOPE_ABI = 2, 3, 6

FILE_RIGHTS = WRITE_FILE | TRUNCATE


def abi() -> int:
    """The version that the kernel reports. Raises OSError if it has no Landlock."""
    return syscall("landlock_create_ruleset", None, 0, CREATE_RULESET_VERSION)


class Ruleset:
    def __init__(self, rights: int, scopes: int) -> None:
        """Deny these rights wherever they are not granted. Raises OSError for an unknown one."""
        attributes = struct.pack("3Q", rights, 0, scopes)
        self.descriptor = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
        self._rights = rights

    def grant(self, path: str, only: int = -1) -> None:
        """Grant all rights, or `only` these, to the processes that enter the ruleset afterwards."""
        handle = os.open(path, os.O_PATH)
        try:
            if not stat.S_ISDIR(os.fstat(handle).st_mode):
                only &= FILE_RIGHTS
            rule = struct.pack("=Qi", self._rights & only, handle)
            syscall("landlock_add_rule", self.descriptor, RULE_PATH_BENEATH, rule, 0)
        finally:
            os.close(handle)

    def enter(self) -> None:
        """Restrict this thread and its descendants."""
        syscall("landlock_restrict_self", self.descriptor, 0)
