"""Receives and answers trapped system calls, after seccomp_unotify(2) and <linux/seccomp.h>."""

import ctypes
import errno
import os
import struct
from contextlib import suppress
from fcntl import ioctl

from probe.kernel.libc import syscall

SET_MODE_FILTER = 1
NEW_LISTENER, WAIT_KILLABLE_RECV = 1 << 3, 1 << 5
NOTIF_RECV, NOTIF_SEND, NOTIF_ID_VALID = 0xC0502100, 0xC0182101, 0x40082102
NOTIF_ADDFD, NOTIF_SET_FLAGS = 0x40182103, 0x40082104
FLAG_CONTINUE = FD_SYNC_WAKE_UP = ADDFD_SETFD = 1

NOTIFICATION = struct.Struct("QI4xi4x8x6Q")
_RESPONSE = struct.Struct("QqiI")
_EMPTY = bytes(NOTIFICATION.size)


def install(program: bytes) -> int:
    """Filter this thread and its descendants, and return the listener."""
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    try:
        return syscall("seccomp", SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE_RECV, header)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return syscall("seccomp", SET_MODE_FILTER, NEW_LISTENER, header)


def mark_position() -> None:
    """Make a trapped call that does nothing.

    One before a job's first call and one after its last show how many lay between.
    """
    with suppress(OSError):
        syscall("connect", -1, None, 0)


class Listener:
    """Receives one filter's calls. Raises FileNotFoundError if a caller has stopped waiting."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._first = self._last = self._answered = 0
        with suppress(OSError):  # Since Linux 6.6; it saves a trip through the scheduler.
            ioctl(descriptor, NOTIF_SET_FLAGS, FD_SYNC_WAKE_UP)

    def receive(self) -> tuple[int, ...]:
        """The call's cookie, thread id, number and six arguments."""
        call = NOTIFICATION.unpack(ioctl(self.descriptor, NOTIF_RECV, _EMPTY))
        self._last = call[0]
        self._first = self._first or call[0]
        return call

    def count(self, first: int, last: int, answered: int) -> None:
        """Take in the calls that the fast path received, by their first and last cookie."""
        self._first, self._last = self._first or first, last
        self._answered += answered

    @property
    def cancelled(self) -> int:
        """How many calls a signal ended before they were answered. Cookies are consecutive."""
        return (self._last - self._first + 1) % 2**64 - self._answered if self._first else 0

    def confirm(self, cookie: int) -> None:
        """Check that the thread still waits, so that its id was not reused while we read."""
        ioctl(self.descriptor, NOTIF_ID_VALID, struct.pack("Q", cookie))

    def proceed(self, cookie: int) -> None:
        ioctl(self.descriptor, NOTIF_SEND, _RESPONSE.pack(cookie, 0, 0, FLAG_CONTINUE))
        self._answered += 1

    def answer(self, cookie: int, error: int, value: int = 0) -> None:
        """End the call without running it."""
        ioctl(self.descriptor, NOTIF_SEND, _RESPONSE.pack(cookie, value, -error, 0))
        self._answered += 1

    def give(self, cookie: int, descriptor: int, flags: int, number: int | None = None) -> int:
        """Copy a descriptor into the caller, over its `number` if given, and return its number."""
        how = (0, descriptor, 0) if number is None else (ADDFD_SETFD, descriptor, number)
        request = bytearray(struct.pack("Q4I", cookie, *how, flags & os.O_CLOEXEC))
        return int(ioctl(self.descriptor, NOTIF_ADDFD, request))
