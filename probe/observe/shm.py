"""Gives the run its own /dev/shm in the root. The real one holds other programs' files."""

import errno
import os
import posixpath
from collections.abc import Callable

from probe.kernel import libc, syscalls
from probe.observe.paths import Target
from probe.root import layout
from probe.rules.verdict import Opened, Verdict


class PrivateShm:
    def __init__(self, root: str) -> None:
        # Every call is relative to this handle and follows no link, so none can leave the root.
        self._folder = os.open(f"{root}/{layout.SHM}", os.O_PATH | os.O_DIRECTORY)

    def takes(self, target: Target, creates: bool) -> bool:
        """Whether the name is ours already, or the call `creates` it for this run alone."""
        if posixpath.dirname(target.path) != "/dev/shm" or target.state == "folder":
            return False
        own = os.access(_name(target), os.F_OK, dir_fd=self._folder, follow_symlinks=False)
        return own or creates

    def open(self, target: Target, flags: int, mode: int) -> Opened | Verdict:
        safe = flags & 0x7FFFFFFF | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            return Opened(os.open(_name(target), safe, mode & 0o777, dir_fd=self._folder), flags)
        except OSError as error:
            return Verdict(error.errno)

    def names(self) -> list[str]:
        """What it holds now."""
        return sorted(os.listdir(f"/proc/self/fd/{self._folder}"))

    def unlink(self, target: Target) -> Verdict:
        return _outcome(lambda: os.unlink(_name(target), dir_fd=self._folder))

    def move(self, source: Target, destination: Target, keep: bool, flags: int) -> Verdict:
        """Link if `keep`, or else rename with the `flags` of renameat2(2)."""
        old, new, here = _name(source), _name(destination), self._folder
        if keep:
            return _outcome(
                lambda: os.link(old, new, src_dir_fd=here, dst_dir_fd=here, follow_symlinks=False)
            )
        if flags & ~(syscalls.RENAME_NOREPLACE | syscalls.RENAME_EXCHANGE):
            return Verdict(errno.EINVAL)
        operands = (here, os.fsencode(old), here, os.fsencode(new), flags)
        return _outcome(lambda: libc.syscall("renameat2", *operands))


def _name(target: Target) -> str:
    return posixpath.basename(target.path)


def _outcome(action: Callable[[], object]) -> Verdict:
    try:
        action()
    except OSError as error:
        return Verdict(error.errno)
    return Verdict(0)
