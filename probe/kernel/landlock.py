"""Confines a process's writes, after landlock(7) and <linux/landlock.h>."""

import os
import stat
import struct
from collections.abc import Iterable

from probe.kernel.libc import syscall

SYS_CREATE_RULESET, SYS_ADD_RULE, SYS_RESTRICT_SELF = 444, 445, 446
CREATE_RULESET_VERSION = RULE_PATH_BENEATH = 1
WRITE_FILE, REFER, TRUNCATE = 1 << 1, 1 << 13, 1 << 14
REMOVE_AND_MAKE = 0x1FF0  # REMOVE_DIR through MAKE_SYM
SCOPE_SIGNAL = 1 << 1

#: The first version that covers truncation.
MINIMUM_ABI = 3
SIGNAL_SCOPE_ABI = 6

_FILE_RIGHTS = WRITE_FILE | TRUNCATE
_ALL_RIGHTS = _FILE_RIGHTS | REMOVE_AND_MAKE | REFER


def abi() -> int:
    """The kernel's Landlock version; 0 if it has none."""
    try:
        return syscall(SYS_CREATE_RULESET, None, 0, CREATE_RULESET_VERSION)
    except OSError:
        return 0


def build_ruleset(writable: Iterable[str], devices: Iterable[str]) -> int:
    """A ruleset that grants everything under `writable`, and plain writes to `devices`."""
    scope = SCOPE_SIGNAL if abi() >= SIGNAL_SCOPE_ABI else 0
    attributes = struct.pack("3Q", _ALL_RIGHTS, 0, scope)
    ruleset = syscall(SYS_CREATE_RULESET, attributes, len(attributes), 0)
    for path in writable:
        grant(ruleset, path)
    for path in filter(os.path.exists, devices):
        grant(ruleset, path, _FILE_RIGHTS)
    return ruleset


def restrict_self(ruleset: int) -> None:
    syscall(SYS_RESTRICT_SELF, ruleset, 0)


def grant(ruleset: int, path: str, rights: int = _ALL_RIGHTS) -> None:
    """Add to a ruleset. It counts for the processes that enter the ruleset afterwards."""
    handle = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISDIR(os.fstat(handle).st_mode):
            rights &= _FILE_RIGHTS
        syscall(SYS_ADD_RULE, ruleset, RULE_PATH_BENEATH, struct.pack("=Qi", rights, handle), 0)
    finally:
        os.close(handle)
