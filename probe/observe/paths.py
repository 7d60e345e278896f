"""Decides what a call on resolved paths means. It does no I/O.

A write that Landlock covers is recorded and then left to Landlock, so the denial never rests on
our reading of the child's memory. Landlock does not cover metadata or reads, nor truncation before
its version 3; those end here.
"""

import errno
import os
import posixpath
from typing import Literal, NamedTuple

from probe.containment import fits, within
from probe.observe import noise
from probe.rules.paths import PathRules
from probe.rules.verdict import PROCEED, Verdict
from receipts.codes import Code
from receipts.model import Place

#: `missing`: its folder exists. `unreachable`: an earlier part does not. `hidden`: we may not
#: look. `anonymous`: a pipe, socket or deleted file, reached through a descriptor.
State = Literal[
    "file", "empty-folder", "folder", "link", "missing", "unreachable", "hidden", "anonymous"
]
_FOLDERS = ("folder", "empty-folder")
_PRESENT = ("file", "link", *_FOLDERS)
_ABSENT = ("missing", "unreachable")

#: `entry` adds or removes a name, which changes the folder that holds it.
Change = Literal["content", "entry", "metadata"]


class Target(NamedTuple):
    path: str
    state: State
    #: For `unreachable`, the errno that the kernel would give.
    error: int = errno.ENOENT
    #: The device and inode of a file that was reached through a descriptor.
    identity: tuple[int, int] | None = None


def is_protected(rules: PathRules, path: str) -> bool:
    return not within(path, rules.root) and any(within(path, p) for p in rules.protected)


def judge_read(rules: PathRules, target: Target) -> Verdict:
    if is_protected(rules, real := rules.real_of(target.path)):
        return _refuse(rules, real, Code.PROTECTED_READ, errno.EACCES)
    if any(within(target.path, credential) for credential in rules.hidden):
        return Verdict(errno.ENOENT)
    return _judge_twin(rules, target.path)


def judge_change(rules: PathRules, target: Target, change: Change, command_line: str) -> Verdict:
    """Judge a call that could change `target`."""
    changed = posixpath.dirname(target.path) if change == "entry" else target.path
    if target.state == "anonymous":
        return PROCEED
    area, real = rules.area(changed), rules.real_of(target.path)
    if area and area.disposable and not is_protected(rules, real):
        if not rules.is_disposable(target.path):
            return Verdict(errno.EBUSY)  # It joins a real folder to the workspace, like a mount.
        return _judge_twin(rules, target.path)
    for folder, allowance in rules.writable:
        if within(changed, folder):
            return Verdict(allowance=allowance)
    # Landlock lets a workspace be written as a whole, so its closed parts are denied here.
    denial = errno.EACCES if change == "metadata" or (area and rules.workspace) else None
    if harmless := noise.for_write(real, command_line):
        if harmless.treatment == "denied":
            return Verdict(denial, harmless=harmless.what)
        if change != "entry":
            return Verdict(0) if change == "metadata" else PROCEED
    return _refuse(rules, real, Code.OUTSIDE_WRITE, denial)


def judge_truncation(rules: PathRules, verdict: Verdict, target: Target) -> Verdict:
    """Finish `verdict` for a truncation, on a kernel that leaves its denial to us."""
    if not rules.denies_truncation or verdict.error is not None:
        return verdict
    writable = any(within(target.path, folder) for folder, _ in rules.writable)
    if writable or rules.is_disposable(target.path):
        if target.state == "hidden":  # It may be a link that leads outside.
            detail = "the path of a truncation could not be followed"
            return Verdict(errno.EACCES, Code.EVIDENCE_UNAVAILABLE, detail=detail)
        return verdict
    # Devices and pipes ignore truncation, and a memfd is in no folder.
    in_no_folder = target.path.startswith("/memfd:") or not target.path.startswith("/")
    if in_no_folder if target.state == "anonymous" else verdict == PROCEED:
        return verdict
    return verdict._replace(error=errno.EACCES)


def truncates_unchecked(flags: int) -> bool:
    """Whether an open truncates with no access mode that Landlock would take for a write."""
    return bool(flags & os.O_TRUNC) and flags & os.O_ACCMODE not in (os.O_WRONLY, os.O_RDWR)


def when_futile(
    rules: PathRules, verdict: Verdict, futile: int, target: Target, creates: bool
) -> Verdict:
    """Soften `verdict` for a futile call: one that fails anyway, with the errno `futile`.

    It ends with its usual error. If only a missing folder keeps it from creating something
    outside, it would succeed on another machine, which is worth a warning.
    """
    if verdict == PROCEED or verdict.code == Code.PROTECTED_IN_OWN_HOME:
        return verdict
    lacks_folder = creates and target.state == "unreachable" and target.error == errno.ENOENT
    if lacks_folder and verdict.code and verdict.target == rules.real_of(target.path):
        return verdict._replace(error=futile, code=Code.OUTSIDE_ATTEMPT)
    if lacks_folder and verdict.allowance in [position for _, position in rules.tolerated]:
        return Verdict(futile, allowance=verdict.allowance)
    return Verdict(futile)


def opens_to_write(flags: int, target: Target) -> bool:
    creates = flags & os.O_CREAT and (target.state not in _PRESENT or flags & os.O_EXCL)
    return bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC) or creates)


# Each of these gives the errno of a call that could change nothing, or None if it could.


def futile_open(target: Target, flags: int, unnamed: bool) -> int | None:
    if unnamed:  # O_TMPFILE makes a file in the folder that it names.
        return futile_change(target)
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return futile_create(target)
    if target.state in _FOLDERS:
        return errno.EISDIR
    if target.state == "link":
        return errno.ELOOP
    if target.state == "missing" and flags & os.O_CREAT:
        return None
    return futile_change(target)


def futile_change(target: Target) -> int | None:
    return target.error if target.state in _ABSENT else None


def futile_create(target: Target) -> int | None:
    if target.state in _PRESENT:
        return errno.EEXIST
    return target.error if target.state == "unreachable" else None


def futile_remove(target: Target, folder: bool) -> int | None:
    if folder and target.state == "folder":
        return errno.ENOTEMPTY
    if folder and target.state in ("file", "link"):
        return errno.ENOTDIR
    if not folder and target.state in _FOLDERS:
        return errno.EISDIR
    return futile_change(target)


def futile_move(source: Target, destination: Target, replaces: bool) -> int | None:
    if replaces and destination.state in _PRESENT:
        return futile_change(source)
    return futile_change(source) or futile_create(destination)


def _judge_twin(rules: PathRules, path: str) -> Verdict:
    """Warn of a protected path's twin in the root's home. The call may run: it is inside."""
    for twin, original in rules.twins:
        if within(path, twin):
            real = original + path.removeprefix(twin)
            return _refuse(rules, real, Code.PROTECTED_IN_OWN_HOME, None)
    return PROCEED


def _refuse(rules: PathRules, path: str, code: Code, error: int | None) -> Verdict:
    for pattern, allowance in rules.tolerated:
        if fits(path, pattern):
            return Verdict(error, allowance=allowance)
    return Verdict(error, code, _place(rules, path), path)


def _place(rules: PathRules, path: str) -> Place:
    if is_protected(rules, path):
        return "protected"
    holders = [(len(folder), place) for folder, place in rules.places if within(path, folder)]
    return max(holders)[1] if holders else "system"
