"""From a trapped file call to its verdict."""

import errno
import os
import struct

from probe.kernel import syscalls
from probe.kernel.syscalls import Operand
from probe.observe import paths
from probe.observe.call import Call
from probe.observe.paths import Change, PathRules, Target
from probe.observe.resolve import behind, resolve, with_emptiness
from probe.observe.shm import Opened, PrivateShm
from probe.observe.terminals import StandIns, open_stand_in
from probe.observe.verdict import PROCEED, Verdict


class Files:
    def __init__(self, rules: PathRules, stand_ins: StandIns) -> None:
        self._rules = rules
        self._stand_ins = stand_ins
        self._shm = PrivateShm(rules.root)

    def judge(self, call: Call) -> Verdict | Opened:
        family, operands = call.syscall.family, call.syscall.operands
        flags, mode, rooted = _open_how(call) if family == "open" else (call.flags(), 0, False)
        if family == "open" and flags & os.O_PATH:
            return PROCEED
        texts = [call.text(operand) for operand in operands]
        if family == "open":
            exclusive = flags & os.O_CREAT and flags & os.O_EXCL
            follow = not (flags & os.O_NOFOLLOW or exclusive)
            target = _target(call, operands[0], texts[0] or b"", follow, False, rooted)
            return self._open(call, target, flags, mode)
        if family in ("truncate", "metadata", "execute"):
            follow = not flags & syscalls.AT_SYMLINK_NOFOLLOW
            target = _target(call, operands[0], texts[0], follow, flags & syscalls.AT_EMPTY_PATH)
            if family == "execute":  # A search of PATH tries every folder, protected or not.
                absent = paths.futile_change(target)
                return Verdict(absent) if absent else self._read(call, target)
            change: Change = "content" if family == "truncate" else "metadata"
            return self._change(call, change, paths.futile_change(target), target)
        return self._entries(call, texts, flags)

    def judge_socket_file(self, call: Call, target: Target) -> Verdict:
        futile = paths.futile_create(target)
        return self._change(
            call, "entry", errno.EADDRINUSE if futile == errno.EEXIST else futile, target
        )

    def _open(self, call: Call, target: Target, flags: int, mode: int) -> Verdict | Opened:
        # shm_open, sem_open and mkstemp ask in these ways. A plain write there is a finding.
        fresh = flags & os.O_EXCL or (flags & os.O_NOFOLLOW and target.state == "missing")
        if self._shm.takes(target, creates=bool(fresh and flags & os.O_RDWR)):
            return self._shm.open(target, flags, mode)
        if not paths.opens_to_write(flags, target):
            return self._read(call, target)
        if target.path in self._stand_ins:
            return open_stand_in(self._stand_ins, target.path, flags)
        unnamed = flags & os.O_TMPFILE == os.O_TMPFILE
        if unnamed and target.path == "/dev/shm":  # Callers then fall back to a named file.
            return Verdict(errno.EOPNOTSUPP)
        futile = paths.futile_open(target, flags, unnamed)
        # Reaching for protected state counts on a machine that does not have it yet, too.
        if futile and (refusal := self._read(call, target)) != PROCEED:
            return refusal
        return self._change(call, "content", futile, target)

    def _read(self, call: Call, target: Target) -> Verdict:
        """What a link in a protected folder leads to is protected with it."""
        steps = (*(Target(link, "link") for link in call.via), target)
        verdicts = (paths.judge_read(self._rules, step) for step in steps)
        return next((verdict for verdict in verdicts if verdict != PROCEED), PROCEED)

    def _entries(self, call: Call, texts: list[bytes | None], flags: int) -> Verdict:
        family, operands = call.syscall.family, call.syscall.operands
        names = [text.rstrip(b"/") or text if text else b"" for text in texts]
        last = _target(call, operands[-1], names[-1], False, False)
        if family == "create":
            return self._change(call, "entry", paths.futile_create(last), last)
        if family == "remove":
            folder = bool(flags & syscalls.AT_REMOVEDIR)
            if not folder and self._shm.takes(last, creates=False):
                return self._shm.unlink(last)
            futile = paths.futile_remove(with_emptiness(last) if folder else last, folder)
            return self._change(call, "entry", futile, last)
        link_flags = flags if family == "link" else 0
        follow = bool(link_flags & syscalls.AT_SYMLINK_FOLLOW)
        first = _target(call, operands[0], names[0], follow, link_flags & syscalls.AT_EMPTY_PATH)
        if self._shm.takes(first, creates=False) and self._shm.takes(last, creates=True):
            return self._shm.move(first, last, keep=family == "link")
        replaces = family == "rename" and not flags & syscalls.RENAME_NOREPLACE
        return self._change(call, "entry", paths.futile_move(first, last, replaces), first, last)

    def _change(self, call: Call, change: Change, futile: int | None, *targets: Target) -> Verdict:
        command_line = call.command_line()
        verdicts = [paths.judge_change(self._rules, t, change, command_line) for t in targets]
        verdict = max(verdicts, key=lambda v: (v.code is not None, v != PROCEED))
        return verdict if verdict == PROCEED or futile is None else Verdict(futile)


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
    if text is None and operand.folder is None:
        raise OSError(errno.EFAULT, "no path")
    if text is None or (not text and empty_is_descriptor):
        try:
            return behind(call.anchor(operand.folder))
        except FileNotFoundError:
            raise OSError(errno.EBADF, "no such descriptor") from None
    if not text:
        raise OSError(errno.ENOENT, "empty path")
    start = "/" if text.startswith(b"/") and not rooted else call.folder(operand.folder)
    call.via = []
    return resolve(
        call.thread, start, os.fsdecode(text), follow, start if rooted else "/", call.via
    )
