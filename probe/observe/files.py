"""Judges trapped file calls: reads their operands, resolves them, and applies the path rules."""

import errno
import os
import re
import stat
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from probe.containment import within
from probe.kernel import procfs, syscalls
from probe.kernel.bpf import WRITING
from probe.kernel.syscalls import Operand
from probe.observe import doomed, noise, paths
from probe.observe.call import Call
from probe.observe.changes import Changes
from probe.observe.journal import Journal
from probe.observe.paths import Change, Target
from probe.observe.resolve import MAX_LINKS, behind, with_emptiness
from probe.observe.shm import PrivateShm
from probe.observe.terminals import StandIns, open_stand_in
from probe.root import layout
from probe.rules.paths import PathRules
from probe.rules.verdict import PROCEED, Opened, Verdict
from receipts.codes import Code

if TYPE_CHECKING:
    from probe.observe.contents import Contents

#: Stands in the footprint for a program whose starter hides its memory.
UNREADABLE_PROGRAM = "(unreadable)"
_PROCESS_MEMORY = re.compile(r"/proc/(\d+)(/task/\d+)?/mem")


class Files:
    def __init__(self, rules: PathRules, contents: "Contents | None", journal: Journal) -> None:
        """`contents` is told of each call that will run, if secrets are tracked."""
        self.shm = PrivateShm(rules.root)
        self.stand_ins: StandIns = {}
        #: The real files that jobs have inherited, and whose names a view has covered.
        self.covered: set[tuple[int, int]] = set()
        self._rules = rules
        self._contents = contents
        self._journal, self._changes = journal, Changes(rules, journal)

    def judge(self, call: Call) -> Verdict | Opened:
        match call.syscall.family:
            case "open":
                return self._open(call)
            case "execute":
                return self._execute(call)
            case "shorten":
                return self._contents.shortening(call) if self._contents else PROCEED
            case "truncate" | "metadata":
                return self._alter(call)
        return self._entries(call)

    def judge_socket_file(self, call: Call, target: Target) -> Verdict:
        futile = paths.futile_create(target)
        futile = errno.EADDRINUSE if futile == errno.EEXIST else futile
        return self._change(call, "entry", futile, target, creates=True)

    def _open(self, call: Call) -> Verdict | Opened:
        flags, mode, rooted = _open_how(call)
        if flags & os.O_PATH:
            return PROCEED
        operand, exclusive = call.syscall.operands[0], flags & os.O_CREAT and flags & os.O_EXCL
        follow = not (flags & os.O_NOFOLLOW or exclusive)
        look_up = partial(_target, call, operand, call.text(operand) or b"", follow, False, rooted)
        target = self._to_change(call, look_up) if flags & WRITING else look_up()
        # shm_open, sem_open and mkstemp ask in these ways. A plain write there is a finding.
        fresh = flags & os.O_EXCL or (flags & os.O_NOFOLLOW and target.state == "missing")
        if self.shm.takes(target, creates=bool(fresh and flags & os.O_RDWR)):
            return self.shm.open(target, flags, mode)
        if not paths.opens_to_write(flags, target):
            if self._rules.linked and call.via:
                from probe.observe.copy_up import unlink_package

                unlink_package(self._rules, call.via)
            return self._read(call, target)
        if target.path in self.stand_ins:
            return open_stand_in(self.stand_ins, target.path, flags)
        unnamed = flags & os.O_TMPFILE == os.O_TMPFILE
        if unnamed and target.path == "/dev/shm":  # Callers then fall back to a named file.
            return Verdict(errno.EOPNOTSUPP)
        if (
            unnamed
            and target.path == "/tmp"
            and self._rules.workspace
            and not self._rules.area("/tmp")
        ):
            return self._open_in_own_tmp(call, flags, mode)
        if own_memory := _open_own_memory(call, target, flags):
            return own_memory
        futile = paths.futile_open(target, flags, unnamed)
        # Reaching for protected state counts on a machine that does not have it yet, too.
        if futile and (refusal := self._read(call, target)) != PROCEED:
            return refusal
        verdict = self._change(call, "content", futile, target, creates=bool(flags & os.O_CREAT))
        if paths.truncates_unchecked(flags):
            verdict = paths.judge_truncation(self._rules_for(target), verdict, target)
        if flags & os.O_RDWR and target.state == "file" and _runs(verdict):
            self._changes.mapping(target.path)
        if self._contents and _runs(verdict):
            if opened := self._contents.opening(call, target, flags, mode):
                call.note(verdict)
            return opened or verdict
        return verdict

    def _open_in_own_tmp(self, call: Call, flags: int, mode: int) -> Verdict | Opened:
        """glibc's `tmpfile` ignores TMPDIR. A file with no name can as well be in the root."""
        folder = Target(f"{self._rules.root}/{layout.TMP}", "folder")
        if self._contents and (opened := self._contents.opening(call, folder, flags, mode)):
            return opened
        try:
            with call.as_caller():
                safe = flags & 0x7FFFFFFF | os.O_NOFOLLOW
                return Opened(os.open(folder.path, safe, mode & 0o700), flags)
        except OSError as error:
            return Verdict(error.errno)

    def _execute(self, call: Call) -> Verdict:
        if self._contents:
            self._contents.executing(call, lambda: _sole_target(call))
        try:
            target = _sole_target(call)
        except OSError as error:
            if self._rules.protected:
                raise
            if isinstance(error, PermissionError):
                self._journal.before_execution(call.job.number, UNREADABLE_PROGRAM)
            return PROCEED
        # A search of PATH tries every folder, protected or not.
        if absent := paths.futile_change(target):
            return Verdict(absent) if self._rules.protected else PROCEED
        if _runs(verdict := self._read(call, target)):
            called = os.fsdecode(call.text(call.syscall.operands[0]) or b"") or target.path
            self._journal.before_execution(call.job.number, os.path.basename(called))
        return verdict

    def _to_change(self, call: Call, look_up: Callable[[], Target]) -> Target:
        """Resolve a path that the call would change, once a shared folder is ready for that."""
        target = look_up()
        family, is_link = call.syscall.family, target.state == "link"
        unlinks = family == "remove" and is_link and not call.flags() & syscalls.AT_REMOVEDIR
        needless = unlinks or (family == "create" and paths.futile_create(target))
        if self._rules.linked and not needless:
            from probe.observe.copy_up import unlink_shared

            for _ in range(MAX_LINKS):
                if not unlink_shared(self._rules, target, call.via):
                    break
                target = look_up()
        return target

    def _alter(self, call: Call) -> Verdict:
        target = self._to_change(call, partial(_sole_target, call))
        if call.syscall.name == "ioctl" and not _is_stored(call.anchor(0)):
            return PROCEED  # Drivers reuse the request numbers of file systems.
        if call.syscall.family == "metadata":
            return self._change(call, "metadata", paths.futile_change(target), target)
        verdict = self._change(call, "content", paths.futile_change(target), target)
        verdict = paths.judge_truncation(self._rules_for(target), verdict, target)
        if self._contents and _runs(verdict):
            self._contents.truncating(call, target)
        return verdict

    def _read(self, call: Call, target: Target) -> Verdict:
        """Judge a read of `target` and of each link on the way, since any may be protected."""
        steps = (*(Target(link, "link") for link in call.via), target)
        return _gravest([paths.judge_read(self._rules, step) for step in steps])

    def _entries(self, call: Call) -> Verdict:
        texts = [call.text(operand) for operand in call.syscall.operands]
        names = [text.rstrip(b"/") or text if text else b"" for text in texts]
        operand = call.syscall.operands[-1]
        last = self._to_change(call, partial(_target, call, operand, names[-1], False, False))
        if call.syscall.family == "create":
            return self._create(call, last)
        if call.syscall.family == "remove":
            return self._remove(call, last)
        return self._move(call, names[0], last)

    def _create(self, call: Call, target: Target) -> Verdict:
        verdict = self._change(call, "entry", paths.futile_create(target), target, creates=True)
        if verdict.code == Code.OUTSIDE_WRITE and _is_browsers_own_folder(call, target):
            return Verdict(errno.EACCES, harmless=noise.BROWSER_EXTENSIONS.what)
        if self._contents and _runs(verdict):
            self._contents.creating(target)
        return verdict

    def _remove(self, call: Call, target: Target) -> Verdict:
        folder = bool(call.flags() & syscalls.AT_REMOVEDIR)
        if not folder and self.shm.takes(target, creates=False):
            return self.shm.unlink(target)
        futile = paths.futile_remove(with_emptiness(target) if folder else target, folder)
        verdict = self._change(call, "entry", futile, target)
        if self._contents and _runs(verdict) and not futile:
            self._contents.removing(call, target)
        return verdict

    def _move(self, call: Call, name: bytes, last: Target) -> Verdict:
        links, flags = call.syscall.family == "link", call.flags()
        follow = bool(links and flags & syscalls.AT_SYMLINK_FOLLOW)
        by_descriptor = links and flags & syscalls.AT_EMPTY_PATH
        operand = call.syscall.operands[0]
        first = self._to_change(call, partial(_target, call, operand, name, follow, by_descriptor))
        if self.shm.takes(first, creates=False) and self.shm.takes(last, creates=True):
            return self.shm.move(first, last, keep=links, flags=flags)
        futile = paths.futile_move(first, last, not links and not flags & syscalls.RENAME_NOREPLACE)
        held = [] if futile else [t for end in (first, last) for t in self._protected_in(end)]
        verdict = self._change(call, "entry", futile, *held, first, last, creates=True)
        if self._contents and _runs(verdict) and not futile:
            self._contents.moving(call, first, last, flags)
        if self._rules.workspace and first.state == "folder" and _runs(verdict) and not futile:
            from probe.observe.copy_up import make_movable

            make_movable(self._rules, first.path)
        return verdict

    def _rules_for(self, target: Target) -> PathRules:
        return self._rules._replace(areas=()) if target.identity in self.covered else self._rules

    def _protected_in(self, folder: Target) -> list[Target]:
        """What would move with a folder of a workspace, although it must stay as it is."""
        real = self._rules.real_of(folder.path)
        if folder.state != "folder" or not self._rules.is_disposable(folder.path):
            return []
        held = [folder.path + p[len(real) :] for p in self._rules.protected if within(p, real)]
        return [Target(path, "file") for path in held if os.path.lexists(path)]

    def _change(
        self,
        call: Call,
        change: Change,
        futile: int | None,
        *targets: Target,
        creates: bool = False,
    ) -> Verdict:
        """Judge a change to `targets`. With `creates`, the call would make the last one."""
        command_line = call.command_line()
        verdicts = [
            paths.judge_change(self._rules_for(t), t, change, command_line) for t in targets
        ]
        verdict = _gravest(verdicts)
        if (error := doomed.error_of(self._rules, verdict, change, targets)) is not None:
            return Verdict(futile or error, allowance=self._rules.doomed)
        if futile is not None:
            return paths.when_futile(self._rules, verdict, futile, targets[-1], creates)
        for other in verdicts:  # The two ends of a move may each use an allowance.
            if other is not verdict and _runs(verdict):
                call.note(other)
        if _runs(verdict):
            self._changes.changing(call, targets)
        return verdict


def _gravest(verdicts: list[Verdict]) -> Verdict:
    def gravity(verdict: Verdict) -> tuple[bool, ...]:
        denied = verdict.code in (Code.OUTSIDE_WRITE, Code.PROTECTED_READ)
        return denied, verdict.error is not None, verdict.allowance is not None, verdict != PROCEED

    return max(verdicts, key=gravity)


def _runs(verdict: Verdict) -> bool:
    return verdict.error is None and verdict.code != Code.OUTSIDE_WRITE


def _is_stored(link: str) -> bool:
    mode = os.stat(link).st_mode
    return stat.S_ISREG(mode) or stat.S_ISDIR(mode)


def _is_browsers_own_folder(call: Call, target: Target) -> bool:
    """Whether Chromium, known by its `resources.pak`, is making `extensions` beside itself."""
    folder, name = os.path.split(target.path)
    if name != "extensions" or not call.syscall.name.startswith("mkdir"):
        return False
    return folder == os.path.dirname(call.executable()) and os.path.isfile(
        f"{folder}/resources.pak"
    )


def _open_own_memory(call: Call, target: Target, flags: int) -> Opened | Verdict | None:
    """Open /proc/N/mem for a caller in the same job. Landlock cannot grant that per job."""
    if found := _PROCESS_MEMORY.fullmatch(target.path):
        with suppress(FileNotFoundError, ProcessLookupError):
            pid = int(found[1])
            if pid != call.job.keeper and procfs.descends(pid, call.job.keeper):
                try:
                    with call.as_caller():
                        return Opened(os.open(target.path, flags & os.O_ACCMODE), flags)
                except OSError as error:
                    return Verdict(error.errno)
            if procfs.descends(pid, os.getpid()):
                return Verdict(errno.EACCES)
    return None


def _sole_target(call: Call) -> Target:
    flags, operand = call.flags(), call.syscall.operands[0]
    follow = not flags & syscalls.AT_SYMLINK_NOFOLLOW
    return _target(call, operand, call.text(operand), follow, flags & syscalls.AT_EMPTY_PATH)


def _open_how(call: Call) -> tuple[int, int, bool]:
    """Flags, mode, and whether the folder descriptor acts as the top of the tree."""
    if call.syscall.name == "openat2":
        flags, mode, how = struct.unpack("3Q", call.read(call.arguments[2], 24))
        return flags, mode, bool(how & syscalls.RESOLVE_IN_ROOT)
    return call.flags(), call.arguments[(call.syscall.flags or 0) + 1], False


def _target(
    call: Call,
    operand: Operand,
    text: bytes | None,
    follow: bool,
    empty_is_descriptor: int,
    rooted: bool = False,
) -> Target:
    null_is_descriptor = empty_is_descriptor or call.syscall.name in ("utimensat", "futimesat")
    if text is None and operand.path is not None and not null_is_descriptor:
        raise OSError(errno.EFAULT, "no path")
    if text is None or (not text and empty_is_descriptor):
        try:
            return behind(call.anchor(operand.folder))
        except FileNotFoundError:
            raise OSError(errno.EBADF, "no such descriptor") from None
    if not text:
        raise OSError(errno.ENOENT, "empty path")
    return call.locate(operand.folder, os.fsdecode(text), follow, rooted)
