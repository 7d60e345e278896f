"""Copies folders into the root, by reflink where the file system can, within stated limits."""

import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from probe.workspace import relocation
from probe.workspace.relocation import Relocation
from probe.workspace.stage import Signature, Unavailable, signature

MAX_ENTRIES, MAX_GIB = 500_000, 10
CHUNK = 32 * 1024 * 1024
FICLONE = 0x40049409  # ioctl_ficlone(2)
_ADVICE = "Use --workspace-mode view where `genesis-probe doctor` offers it, or"

#: Gets the bytes done and in all, and may raise to stop the work.
Progress = Callable[[int, int], None]


class _Entry(NamedTuple):
    path: str
    status: os.stat_result
    generated: bool = False
    #: It stays real, and its place in the copy is a link.
    linked: bool = False


class Copier:
    def __init__(self, mirror: str, relocate: Relocation, progress: Progress) -> None:
        #: Of each file and link, by the path of its copy.
        self.copied: dict[str, Signature] = {}
        self._mirror, self._relocate, self._progress = mirror, relocate, progress
        self._entries: list[_Entry] = []
        self._done = self._total = 0
        self._clones = True

    def measure(self, top: str, left_out: Collection[str], linked: Collection[str]) -> None:
        """Add a folder to the work. Raises Unavailable as soon as that is past a limit."""
        for entry in _walk(top, left_out, linked):
            self._entries.append(entry)
            if stat.S_ISREG(entry.status.st_mode) and not entry.linked:
                self._total += entry.status.st_size
            if len(self._entries) > MAX_ENTRIES or self._total > MAX_GIB << 30:
                raise Unavailable(
                    f"the project is too large to copy: the limit is {MAX_ENTRIES:,} files and "
                    f"{MAX_GIB} GiB. {_ADVICE} remove its build output"
                )
            self._progress(0, 0)

    def copy(self) -> None:
        """Raises Unavailable, or OSError."""
        try:
            for entry in self._entries:
                with suppress(FileNotFoundError):  # Someone has removed it since.
                    self._copy_entry(entry)
                self._progress(self._done, self._total)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise self._no_room() from None
            raise
        for path, status, _, linked in reversed(self._entries):
            if stat.S_ISDIR(status.st_mode) and not linked:
                _finish(self._mirror + path, status)

    def _copy_entry(self, entry: _Entry) -> None:
        path, status, target = entry.path, entry.status, self._mirror + entry.path
        if entry.linked:
            os.symlink(path, target)
        elif stat.S_ISDIR(status.st_mode):
            os.makedirs(target, 0o700, exist_ok=True)
            return
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(self._relocate(os.readlink(path)), target)
        elif stat.S_ISREG(status.st_mode):
            self._copy_file(entry, target)
            _finish(target, status)
        else:
            return  # A socket, pipe or device belongs to whoever runs in the real project.
        self.copied[target] = signature(os.lstat(target))

    def _copy_file(self, entry: _Entry, target: str) -> None:
        goal = self._done + entry.status.st_size
        with open(entry.path, "rb", 0) as source, open(target, "xb", 0) as copy:
            if entry.generated and (text := self._relocate.rewritten(entry.path)):
                copy.write(text)
            elif not self._cloned(source.fileno(), copy.fileno()):
                while sent := os.sendfile(copy.fileno(), source.fileno(), None, CHUNK):
                    self._done += sent
                    self._progress(self._done, self._total)
        self._done = goal

    def _cloned(self, source: int, copy: int) -> bool:
        if self._clones:
            try:
                fcntl.ioctl(copy, FICLONE, source)
            except OSError:
                self._clones = False
                disk = shutil.disk_usage(self._mirror)  # Some, such as ramfs, give no size.
                if disk.total and disk.free < self._total - self._done:
                    raise self._no_room() from None
        return self._clones

    def _no_room(self) -> Unavailable:
        return Unavailable(
            f"the temporary folder has no room for a copy of the project ({self._total >> 20:,} "
            f"MiB). {_ADVICE} set TMPDIR to a larger disk"
        )


def _walk(top: str, left_out: Collection[str], linked: Collection[str]) -> Iterator[_Entry]:
    """Each folder comes before what it holds."""
    yield _Entry(top, os.stat(top))
    pending = [top]
    while pending:
        folder = pending.pop()
        generated = relocation.holds_generated(folder)
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.path not in left_out and not _is_stale_bytecode(entry):
                        found = _describe(entry, generated, entry.path in linked)
                        if stat.S_ISDIR(found.status.st_mode) and not found.linked:
                            pending.append(entry.path)
                        yield found


def _describe(entry: os.DirEntry[str], generated: bool, linked: bool) -> _Entry:
    needed = os.R_OK | os.X_OK if entry.is_dir() else os.R_OK
    closed = not entry.is_symlink() and not os.access(entry, needed)
    generated = generated or relocation.is_generated(entry.path)
    return _Entry(entry.path, entry.stat(follow_symlinks=False), generated, linked or closed)


def _is_stale_bytecode(entry: os.DirEntry[str]) -> bool:
    """pytest's compiled tests name their real file, which tracebacks and coverage would follow."""
    return entry.name.endswith(".pyc") and "-pytest-" in entry.name


def _finish(target: str, status: os.stat_result) -> None:
    os.chmod(target, stat.S_IMODE(status.st_mode) & 0o1777 | stat.S_IRUSR)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
