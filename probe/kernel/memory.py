"""Reads and writes another process's memory, after process_vm_readv(2).

All calls share one buffer, so only one thread may use this module.
"""

import ctypes
import errno
import struct

from probe.kernel.libc import last_error

PAGE = PATH_MAX = 4096

_libc = ctypes.CDLL(None, use_errno=True)
_read, _write = _libc.process_vm_readv, _libc.process_vm_writev
_read.restype = _write.restype = ctypes.c_ssize_t
_buffer = ctypes.create_string_buffer(PAGE)
_local = (ctypes.c_uint64 * 2)(ctypes.addressof(_buffer), PAGE)
_remote = (ctypes.c_uint64 * 2)()
_PEEK = 512
# Converted once, which ctypes would otherwise do in every call.
_ONE, _ZERO = map(ctypes.c_ulong.from_param, (1, 0))
_TO, _FROM = ctypes.byref(_local), ctypes.byref(_remote)
_point = struct.Struct("QQ").pack_into


def read(pid: int, address: int, size: int) -> bytes:
    """Exactly `size` bytes, at most a page. EPERM means that the process is unreadable."""
    _remote[0], _remote[1] = address, size
    count = _read(pid, _local, _ONE, _remote, _ONE, _ZERO)
    if count < 0:
        raise last_error()
    if count < size:
        raise OSError(errno.EFAULT, "short read")
    return ctypes.string_at(_buffer, size)


def peek_path(pid: int, address: int) -> bytes:
    """A short path in one read; empty if it is long, or cannot be read."""
    _point(_remote, 0, address, _PEEK)
    count = _read(pid, _TO, _ONE, _FROM, _ONE, _ZERO)
    path: bytes = _buffer.value
    return path if len(path) < count else b""


def write(pid: int, address: int, data: bytes) -> None:
    """Write `data`, which must fit in a page."""
    _buffer[: len(data)] = data  # type: ignore[call-overload]
    local = (ctypes.c_uint64 * 2)(ctypes.addressof(_buffer), len(data))
    _remote[0], _remote[1] = address, len(data)
    if _write(pid, local, _ONE, _remote, _ONE, _ZERO) < 0:
        raise last_error()


def read_strings(pid: int, address: int, limit: int) -> list[bytes]:
    """A list of strings such as `argv`, each of at most `limit` bytes."""
    strings: list[bytes] = []
    while address and (start := int.from_bytes(read(pid, address + 8 * len(strings), 8), "little")):
        strings.append(read_path(pid, start, limit))
    return strings


def read_path(pid: int, address: int, limit: int = PATH_MAX) -> bytes:
    text = b""
    while len(text) < limit:
        # The next page may be unmapped, so no read crosses into it.
        size = min(PAGE - address % PAGE, 512)
        piece, end, _ = read(pid, address, size).partition(b"\0")
        text += piece
        if end:
            return text
        address += size
    raise OSError(errno.ENAMETOOLONG, "path too long")
