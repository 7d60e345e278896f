"""Sets this process's attributes and capabilities, after prctl(2) and capabilities(7)."""

import ctypes
import struct
import sys

from probe.kernel.libc import prctl, syscall

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 4, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE: what ordinary
# programs expect of root. None of them lets a process read another's memory or skip Landlock.
_KEPT = sum(1 << bit for bit in (0, 1, 3, 4, 5, 6, 7, 10))


def set_dumpable(dumpable: bool) -> None:
    """Show or hide this process's memory and environment to its own user's processes."""
    if sys.platform == "linux":
        prctl(PR_SET_DUMPABLE, dumpable)


def adopt_orphans() -> bool:
    """Become the parent of every orphaned descendant. False where the system cannot."""
    if sys.platform != "linux":
        return False
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    return True


def end_with_parent(number: int) -> None:
    """Get this signal when the parent ends."""
    if sys.platform == "linux":
        prctl(PR_SET_PDEATHSIG, number)


def renounce() -> None:
    """Drop the dangerous capabilities, and any way to regain one through execve."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    sets = ctypes.create_string_buffer(24)
    syscall("capget", header, sets)
    low = (word & _KEPT for word in struct.unpack_from("3I", sets))
    syscall("capset", header, struct.pack("6I", *low, 0, 0, 0))
