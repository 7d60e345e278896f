"""Makes raw system calls, after syscall(2)."""

import ctypes
import errno
import os

from probe.kernel.architecture import NATIVE

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

Buffer = ctypes.Array[ctypes.c_char]


def syscall(name: str, *arguments: int | bytes | Buffer | None) -> int:
    """Make a system call that the C library may not know, and raise OSError if it fails."""
    if name not in NATIVE.numbers:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    return call("syscall", NATIVE.numbers[name], *arguments)


def call(function: str, *arguments: int | bytes | Buffer | None) -> int:
    """Call a function of the C library, and raise OSError if it fails."""
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        raise last_error()
    return result


def prctl(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) < 0:
        raise last_error()


def last_error() -> OSError:
    code = ctypes.get_errno()
    return OSError(code, os.strerror(code))
