"""Tests quickly for symbolic links along a path, after openat2(2)."""

import ctypes
import errno
import os
import struct

from probe.kernel.architecture import SHARED
from probe.kernel.syscalls import AT_FDCWD, RESOLVE_NO_SYMLINKS

_syscall = ctypes.CDLL(None, use_errno=True).syscall
HOW = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS)
# Converted once, which ctypes would otherwise do in every call.
_OPENAT2, _HERE, _SIZE = map(ctypes.c_long.from_param, (SHARED["openat2"], AT_FDCWD, len(HOW)))


def exists_without_link(path: bytes) -> bool | None:
    """Whether `path` exists; None if a part of it is a symbolic link, or could be one."""
    handle = _syscall(_OPENAT2, _HERE, path, HOW, _SIZE)
    if handle < 0:
        return False if ctypes.get_errno() == errno.ENOENT else None
    os.close(handle)
    return True
