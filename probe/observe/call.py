"""One trapped call, and how its operands are read from the waiting thread."""

import errno
import os
from contextlib import suppress

from probe.kernel import memory
from probe.kernel.seccomp import Listener
from probe.kernel.syscalls import AT_FDCWD, Operand, Syscall


class Call:
    __slots__ = ("arguments", "cookie", "listener", "syscall", "thread", "via")

    def __init__(
        self, listener: Listener, cookie: int, thread: int, syscall: Syscall, arguments: list[int]
    ) -> None:
        self.listener = listener
        self.cookie = cookie
        self.thread = thread
        self.syscall = syscall
        self.arguments = arguments
        #: The links that the path resolved last went through.
        self.via: list[str] = []

    def flags(self) -> int:
        position = self.syscall.flags
        return self.syscall.implied_flags if position is None else self.integer(position)

    def integer(self, position: int) -> int:
        """An argument of C type int."""
        word = self.arguments[position] & 0xFFFFFFFF
        return word - (1 << 32) if word >> 31 else word

    def read(self, address: int, size: int) -> bytes:
        return memory.read(self.thread, address, size)

    def text(self, operand: Operand) -> bytes | None:
        """The path as written; None where the call means the descriptor itself."""
        if operand.path is None or not (address := self.arguments[operand.path]):
            return None
        return memory.read_path(self.thread, address)

    def anchor(self, position: int | None) -> str:
        """The link in /proc for a descriptor argument, or for the working folder."""
        descriptor = AT_FDCWD if position is None else self.integer(position)
        if descriptor == AT_FDCWD:
            return f"/proc/{self.thread}/cwd"
        return f"/proc/{self.thread}/fd/{descriptor}"

    def folder(self, position: int | None) -> str:
        try:
            path = os.readlink(self.anchor(position))
        except FileNotFoundError:
            raise OSError(errno.EBADF, "no such descriptor") from None
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            path = _deep_folder(self.anchor(position))
        if not path.startswith("/"):
            raise OSError(errno.ENOTDIR, "not a folder")
        return path

    def command_line(self) -> str:
        with open(f"/proc/{self.thread}/cmdline", "rb", buffering=0) as file:
            return os.fsdecode(file.read(4096))

    def program(self) -> str:
        try:
            return os.path.basename(os.readlink(f"/proc/{self.thread}/exe"))
        except OSError:
            return "an unreadable process"


def _deep_folder(link: str) -> str:
    """For a folder past PATH_MAX: its nearest ancestor that has a name, and a `?` per level."""
    handle, levels = os.open(link, os.O_PATH), 0
    try:
        while True:
            parent = os.open("..", os.O_PATH, dir_fd=handle)
            os.close(handle)
            handle, levels = parent, levels + 1
            with suppress(OSError):
                return os.readlink(f"/proc/self/fd/{handle}") + "/?" * levels
    finally:
        os.close(handle)
