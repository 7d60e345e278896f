"""Clears the common case quickly: a plain path with no link or `..` in it.

The child waits for each answer, so this code avoids function calls. It never refuses a call:
anything that it doubts goes to the full resolution in `files`. `fast_path.c` makes the same
decisions, so change the two together.
"""

import os
import re
import sys

from probe.containment import within
from probe.kernel import memory
from probe.kernel.bpf import WRITING
from probe.kernel.lookup import exists_without_link
from probe.kernel.syscalls import AT_FDCWD, Syscall
from probe.observe import forbidding, mapped
from probe.observe.journal import Journal, state_at
from probe.rules.paths import Area, PathRules

#: The families of calls that destroy no file's content.
KEEPING_CONTENT = ("create", "link", "metadata")
_HERE = AT_FDCWD & 0xFFFFFFFF
_ENCODING = sys.getfilesystemencoding()
_roundabout = re.compile(rb"/(?:\.\.?)?(?:/|\Z)").search


class Shortcut:
    def __init__(self, rules: PathRules, journal: Journal) -> None:
        areas = [*rules.areas, Area(rules.root)]
        self._match_area = re.compile(
            b"|".join(rb"(%b)(?:/|\Z)" % re.escape(os.fsencode(area.path)) for area in areas)
        ).match
        #: Each with whether a change in it can do without a full look.
        self.areas = [
            (area, area.disposable and not forbidding.may_concern(rules, area)) for area in areas
        ]
        #: Those that can, by the number of their group in the pattern.
        self._areas = [None, *(area if clearable else None for area, clearable in self.areas)]
        self.inside = os.fsencode(rules.root) + b"/"
        self.watched = (*map(os.fsencode, (*rules.protected, *rules.hidden)), b"/dev/shm/")
        stand_ins = [
            area.path + path[len(area.real.rstrip("/")) :]
            for area in areas
            for path in rules.protected
            if area.real and within(path, area.real)
        ]
        self.twins = tuple(map(os.fsencode, (*stand_ins, *(twin for twin, _ in rules.twins))))
        #: With this flag, the open of an existing file needs a note of its content.
        self.mapping = os.O_RDWR if mapped.hides_writes(rules.root) else 0
        self.track_secrets, self._journal = rules.track_secrets, journal

    def clears(self, job: int, thread: int, syscall: Syscall, arguments: list[int]) -> bool:
        """Whether the call changes only disposable files, or reads something unprotected."""
        _, family, operands, flags, _ = syscall
        if not may_clear(syscall):
            return False
        changed = []
        for folder, position in operands:
            if position is None or not (path := memory.peek_path(thread, arguments[position])):
                return False
            if path[0] != 47:  # Not "/".
                descriptor = _HERE if folder is None else arguments[folder] & 0xFFFFFFFF
                anchor = b"cwd" if descriptor == _HERE else b"fd/%d" % descriptor
                try:
                    start = os.readlink(b"/proc/%d/%b" % (thread, anchor))
                except OSError:
                    return False
                path = start + b"/" + path.removeprefix(b"./")
            if path[0] != 47 or (
                path.startswith(self.watched) and not path.startswith(self.inside)
            ):
                return False
            if _roundabout(path) or path.startswith(self.twins):
                return False
            if (exists := exists_without_link(path)) is None:
                return False
            if family == "open" and flags and not arguments[flags] & WRITING:
                return True
            # A change to an area's own entry is a change to the folder above it.
            found = self._match_area(path)
            if not (
                area := found and found.end() < len(path) and self._areas[found.lastindex or 0]
            ):
                return False
            changed.append((area, path.decode(_ENCODING, "surrogateescape"), exists))
        if exists and family == "open" and flags and arguments[flags] & self.mapping:
            return False
        if self.track_secrets and not _loses_nothing(syscall, arguments, bool(exists)):
            return False
        if family == "rename" and (not os.path.isfile(changed[0][1]) or exists):
            return False  # It moves a whole tree, or replaces something.
        for area, text, existed in changed:
            if area.shown:
                state = state_at(text) if existed else None
                self._journal.before_seen_change(job, area, text, state)
        return True


def may_clear(syscall: Syscall) -> bool:
    """Whether its paths alone can show that such a call is harmless."""
    name, family, operands, _, _ = syscall
    return bool(operands) and family != "execute" and name != "openat2" and "xattr" not in name


def _loses_nothing(syscall: Syscall, arguments: list[int], exists: bool) -> bool:
    """Whether the secret scan can do without this call. `exists` is of its last path."""
    if syscall.family == "open":
        flags = syscall.implied_flags if syscall.flags is None else arguments[syscall.flags]
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            return False
        if not flags & os.O_TRUNC:
            return True
    elif syscall.family in KEEPING_CONTENT:
        return True
    return not exists
