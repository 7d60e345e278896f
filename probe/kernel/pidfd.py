"""Copies a descriptor out of another process, after pidfd_getfd(2)."""

import os

from probe.kernel import procfs
from probe.kernel.libc import syscall


def borrow(thread: int, number: int) -> int:
    """Our own descriptor for one of a thread's. Docker's default profile refuses it with EPERM."""
    process = syscall("pidfd_open", int(procfs.field(f"/proc/{thread}/status", "Tgid")[0]), 0)
    try:
        return syscall("pidfd_getfd", process, number, 0)
    finally:
        os.close(process)
