"""Tells a file from a later one of the same name. Inode numbers alone are reused at once."""

import ctypes
import os
import struct

# statx(2)
AT_FDCWD, AT_SYMLINK_NOFOLLOW, STATX_BTIME = -100, 0x100, 0x800
_STATX = struct.Struct("I76xqI164x")


def identify(path: str) -> str:
    """Its inode and birth time, which outlast a reboot; without one, its inode and device.

    No link is followed. Raises OSError.
    """
    status = os.lstat(path)
    born = getattr(status, "st_birthtime", None) or _birth_time(path)
    return f"{status.st_ino} born {born}" if born else f"{status.st_ino} on {status.st_dev}"


def _birth_time(path: str) -> str | None:
    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if not statx or statx(AT_FDCWD, os.fsencode(path), AT_SYMLINK_NOFOLLOW, STATX_BTIME, answer):
        return None
    given, seconds, nanoseconds = _STATX.unpack(answer.raw)
    return f"{seconds}.{nanoseconds:09}" if given & STATX_BTIME else None
