"""Looks for secrets where the final scan of the root cannot: in command lines and in lost files.

A file is searched just before a call removes, replaces or shortens it. One that loses its name
while a process still has it open is held, and searched again once it is closed.

On an overlay, a lease does not show that a file is mapped. So every removed file is held there,
until one look at all mappings has settled a batch of them.
"""

import errno
import fcntl
import os
import signal
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from probe.containment import fits, within
from probe.kernel import memory, mounts, procfs
from probe.observe.call import Call, ObservedJob
from probe.rules.verdict import Verdict
from probe.secrets.files import scan_file
from probe.secrets.finder import Finder
from receipts.codes import Code

#: Every child waits while a file is searched, so a larger one is only reported.
MAX_BYTES = 64 * 1024 * 1024
UNPACKING_SECONDS = 5.0
#: Nameless files that are held at one time.
MAX_HELD = 256
#: A batch of files on an overlay ends at this many, or with one of this size.
BATCH_FILES, BATCH_BYTES = 32, 1024 * 1024
#: The longest argument, after execve(2).
MAX_ARG_STRLEN = 128 * 1024


class _File(NamedTuple):
    descriptor: int
    path: str
    job: ObservedJob
    program: str
    #: Where the run's part of a held file begins, and the last bytes before that.
    start: int = 0
    earlier: bytes = b""

    def own_part(self) -> int:
        """Where the run's part begins now: at 0 if the earlier part has been cut or rewritten."""
        return self.start if _bytes_before(self.descriptor, self.start) == self.earlier else 0


class Leaks:
    def __init__(self, root: str, allowed: Sequence[tuple[str, int]]) -> None:
        """`allowed` has the glob of each `secret_in` allowance for files, with its position."""
        self._root = root
        self._allowed = allowed
        self._secrets: dict[str, str] = {}
        self._finder: Finder | None = None
        self._held: dict[tuple[int, int], _File] = {}
        #: The held files that lie on an overlay, and how many came since the last look.
        self._overlaid: set[tuple[int, int]] = set()
        self._batch = 0

    def track(self, name: str, value: str) -> None:
        self._secrets[name] = value
        self._finder = None

    @property
    def finder(self) -> Finder:
        self._finder = self._finder or Finder(self._secrets)
        return self._finder

    def before_execution(self, call: Call, program: str) -> None:
        arguments = memory.read_strings(
            call.thread, call.arguments[2 if call.syscall.name == "execveat" else 1], MAX_ARG_STRLEN
        )
        for secret in sorted(self.finder.leaks(b"\0".join(arguments))):
            detail = f"the secret `{secret}` is in the command line of {program}"
            call.note(Verdict(code=Code.SECRET_IN_ARGUMENTS, detail=detail))

    def before_truncation(self, call: Call, path: str, handle: str, start: int = 0) -> None:
        """Search the file that `handle` opens, from `start`, where the run's part begins."""
        if file := self._open(call, path, handle):
            self._search(file, start)
            os.close(file.descriptor)

    def before_removal(self, call: Call, path: str, start: int = 0) -> None:
        if (file := self._open(call, path, path)) is None:
            return
        if os.fstat(file.descriptor).st_nlink > 1:  # Its other name is searched in its turn.
            os.close(file.descriptor)
            return
        self._search(file, start)
        if mounts.is_overlay(file.descriptor) or _is_open_elsewhere(file.descriptor):
            self._hold(file._replace(start=start, earlier=_bytes_before(file.descriptor, start)))
        else:
            os.close(file.descriptor)

    def hold_unnamed(self, call: Call, folder: str, descriptor: int) -> None:
        """Watch a file that never had a name."""
        if file := self._open(call, f"{folder}/(unnamed)", f"/proc/self/fd/{descriptor}"):
            self._hold(file)

    def held(self, handle: str) -> tuple[str, int] | None:
        """The name that a held file last had, and where the run's part of it begins."""
        status = os.stat(handle)
        file = self._held.get((status.st_dev, status.st_ino))
        return (file.path, file.own_part()) if file else None

    def release(self, everything: bool = False, overlaid: bool = True) -> None:
        """Search and let go the held files that no process uses any more, `overlaid` ones too."""
        mapped = procfs.removed_but_mapped() if overlaid and self._overlaid else set()
        self._batch = 0 if overlaid else self._batch
        for key, file in list(self._held.items()):
            waits = key in self._overlaid and (not overlaid or _last_name(file) in mapped)
            if everything or not (waits or _is_open_elsewhere(file.descriptor)):
                del self._held[key]
                self._overlaid.discard(key)
                if os.fstat(file.descriptor).st_nlink == 0:
                    self._search(file, file.own_part())
                os.close(file.descriptor)

    def _open(self, call: Call, path: str, handle: str) -> _File | None:
        """Open a regular file to search it. Opening a pipe or a device could disturb it."""
        try:
            status = os.stat(handle, follow_symlinks=handle != path)
            if not stat.S_ISREG(status.st_mode):
                return None
            descriptor = os.open(handle, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return None
        except OSError as error:
            unread = _File(-1, path, call.job, call.program())
            self._give_up(unread, f"it could not be read ({error.strerror})")
            return None
        return _File(descriptor, path, call.job, call.program())

    def _hold(self, file: _File) -> None:
        self.release(overlaid=self._batch >= BATCH_FILES or len(self._held) >= MAX_HELD)
        status = os.fstat(file.descriptor)
        if (status.st_dev, status.st_ino) in self._held:
            os.close(file.descriptor)
        elif len(self._held) < MAX_HELD:
            self._held[status.st_dev, status.st_ino] = file
            if mounts.is_overlay(file.descriptor):
                self._overlaid.add((status.st_dev, status.st_ino))
                self._batch += BATCH_FILES if status.st_size > BATCH_BYTES else 1
        else:
            self._give_up(file, f"more than {MAX_HELD} nameless files were open at once")
            os.close(file.descriptor)

    def _search(self, file: _File, start: int) -> None:
        status = os.fstat(file.descriptor)
        if status.st_size <= start:
            return
        if min(status.st_size - start, status.st_blocks * 512) > MAX_BYTES:
            self._give_up(file, f"it did not last, and was larger than {MAX_BYTES >> 20} MiB")
            return
        scanned = scan_file(
            file.descriptor, self.finder, start, deadline=time.monotonic() + UNPACKING_SECONDS
        )
        for secret in sorted(scanned.secrets):
            detail = f"the secret `{secret}` was in {self._shown(file)}, which {file.program} used"
            self._report(file, Code.SECRET_IN_TRANSIENT_FILE, detail)
        if scanned.incomplete:
            self._give_up(file, scanned.incomplete)

    def _give_up(self, file: _File, why: str) -> None:
        self._report(file, Code.SECRET_SCAN_INCOMPLETE, f"{self._shown(file)}: {why}")

    def _report(self, file: _File, code: Code, detail: str) -> None:
        verdict = Verdict(code=code, place="file", target=self._shown(file), detail=detail)
        for pattern, position in self._allowed:
            if fits(file.path, pattern):
                verdict = Verdict(allowance=position)
        file.job.record(verdict, "", "")

    def _shown(self, file: _File) -> str:
        inside = within(file.path, self._root)
        return file.path.removeprefix(f"{self._root}/") if inside else file.path


def _last_name(file: _File) -> bytes:
    """Its device and inode read differently in /proc/N/maps from one kernel to the next."""
    path = os.readlink(b"/proc/self/fd/%d" % file.descriptor)
    return os.path.basename(path.removesuffix(b" (deleted)"))


def _bytes_before(descriptor: int, offset: int) -> bytes:
    size = min(offset, 4096)
    return os.pread(descriptor, size, offset - size)


def _is_open_elsewhere(descriptor: int) -> bool:
    """Whether the file has another user: if so, the kernel refuses F_SETLEASE (fcntl(2))."""
    try:
        # Were the lease broken in this moment, the default SIGIO would end us.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN or _is_held_by_someone(descriptor)
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _is_held_by_someone(descriptor: int) -> bool:
    """Look for the file among every process's descriptors, where leases do not work."""
    status = os.fstat(descriptor)
    for process in (f"/proc/{pid}" for pid in procfs.pids() if pid != os.getpid()):
        with suppress(OSError):
            for entry in os.listdir(f"{process}/fd"):
                with suppress(OSError):
                    if os.path.samestat(os.stat(f"{process}/fd/{entry}"), status):
                        return True
    return False
