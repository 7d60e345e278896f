"""Describes one trapped call, and reads its operands from the thread that waits in it."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from probe.kernel import memory, pidfd, procfs, spans
from probe.kernel.seccomp import Listener
from probe.kernel.syscalls import AT_FDCWD, Operand, Syscall
from probe.observe.paths import Target
from probe.observe.resolve import resolve
from probe.rules.traffic import Caller
from probe.rules.verdict import Verdict


class ObservedJob(NamedTuple):
    """One child or command step, with all its descendants, as the observer knows it."""

    number: int
    #: Its name in the plan.
    owner: str
    #: The pid of the process from which all of its processes descend.
    keeper: int
    #: The path of its attestation socket.
    wire: str | None
    listener: Listener
    #: Takes a verdict, the call's name and the program's name.
    record: Callable[[Verdict, str, str], None]


class Call:
    __slots__ = ("arguments", "borrowed", "cookie", "job", "syscall", "thread", "via")

    def __init__(
        self, job: ObservedJob, cookie: int, thread: int, syscall: Syscall, arguments: list[int]
    ) -> None:
        self.job = job
        self.cookie = cookie
        self.thread = thread
        self.syscall = syscall
        self.arguments = arguments
        #: The symbolic links that were followed in resolving the latest path.
        self.via: list[str] = []
        self.borrowed: list[int] = []

    def note(self, verdict: Verdict) -> None:
        """Record a verdict, if it says anything."""
        if verdict.code or verdict.harmless or verdict.allowance is not None:
            self.noting(verdict)()

    def noting(self, verdict: Verdict) -> Callable[[], None]:
        """A function that records the verdict, even once the caller has gone."""
        program, verdict = self.program(), verdict._replace(span=spans.of(self.thread))
        self.job.listener.confirm(self.cookie)
        return partial(self.job.record, verdict, self.syscall.name, program)

    def caller(self) -> Caller:
        return Caller(self.job.number, self.program(), spans.of(self.thread))

    def replace_descriptor(self, position: int, ours: int) -> int:
        """Put one of our files in place of a descriptor argument, and return its inode."""
        number = self.integer(position)
        flags = int(procfs.field(f"/proc/{self.thread}/fdinfo/{number}", "flags")[0], 8)
        os.set_blocking(ours, not flags & os.O_NONBLOCK)
        self.job.listener.give(self.cookie, ours, flags, number)
        return os.fstat(ours).st_ino

    @contextmanager
    def as_caller(self) -> Iterator[None]:
        """Act as the caller's user. A child of root may have changed it, as a database does."""
        status, group = f"/proc/{self.thread}/status", os.getegid()
        theirs = [int(procfs.field(status, name)[1]) for name in ("Uid", "Gid")]
        if os.geteuid() != 0 or theirs == [0, group]:
            yield
            return
        try:
            os.setegid(theirs[1])
            os.seteuid(theirs[0])
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)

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
        if not os.access(f"/proc/{self.thread}/fd", os.X_OK):
            # A process that hides its memory closes that folder, even to its namespace's owner.
            self.borrowed.append(pidfd.borrow(self.thread, descriptor))
            return f"/proc/self/fd/{self.borrowed[-1]}"
        return f"/proc/{self.thread}/fd/{descriptor}"

    def give_back(self) -> None:
        """Close the copies that `anchor` has taken of the caller's descriptors."""
        while self.borrowed:
            os.close(self.borrowed.pop())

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

    def locate(self, position: int | None, path: str, follow: bool, rooted: bool = False) -> Target:
        """Resolve a path from a folder argument. If `rooted`, that folder acts as `/`."""
        start = "/" if path.startswith("/") and not rooted else self.folder(position)
        find = partial(resolve, self.thread, start, path, follow, start if rooted else "/")
        self.via = []
        target = find(self.via)
        # The caller is in that folder already, however deep it lies, and whatever is closed above.
        if start != "/" and (target.state == "hidden" or start.endswith("/?")):
            self.via = []
            target = find(self.via, self.anchor(position))
        return target

    def command_line(self) -> str:
        with open(f"/proc/{self.thread}/cmdline", "rb", buffering=0) as file:
            return os.fsdecode(file.read(4096))

    def executable(self) -> str:
        return os.readlink(f"/proc/{self.thread}/exe")

    def program(self) -> str:
        """Its executable's name; for npm, which runs in Node like any server, its title."""
        try:
            name = os.path.basename(self.executable())
            return "npm" if name == "node" and self.command_line().startswith("npm") else name
        except OSError:
            return "an unreadable process"


def _deep_folder(link: str) -> str:
    """Name a folder past PATH_MAX by its nearest nameable ancestor, and a `?` per level."""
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
