"""Tests quickly for symbolic links along a path, after openat2(2)."""

import ctypes
import errno
import os
import struct

from probe.kernel.architecture import SHARED
from probe.kernel.syscalls import AT_FDCWD, RESOLVE_NO_SYMLINKS

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_HOW = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS)
_SYS_OPENAT2, _HERE, _SIZE = map(ctypes.c_long, (SHARED["openat2"], AT_FDCWD, len(_HOW)))


def is_linkless(path: bytes) -> bool:
    """True if no part of `path` that exists is a symbolic link."""
    handle = _syscall(_SYS_OPENAT2, _HERE, path, _HOW, _SIZE)
    if handle < 0:
        return ctypes.get_errno() == errno.ENOENT
    os.close(handle)
    return True
