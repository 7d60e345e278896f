"""Clears the common case quickly: a plain path with no link or `..` in it.

The child waits for each answer, so this code avoids function calls. It never refuses a call:
anything that it doubts goes to the full resolution in `files`.
"""

import os
import re
import sys

from probe.containment import within
from probe.kernel import memory
from probe.kernel.bpf import WRITING
from probe.kernel.lookup import is_linkless
from probe.kernel.syscalls import AT_FDCWD, Syscall
from probe.observe import forbidding
from probe.observe.journal import Journal
from probe.rules.paths import Area, PathRules

_HERE = AT_FDCWD & 0xFFFFFFFF
_ENCODING = sys.getfilesystemencoding()
_roundabout = re.compile(rb"/(?:\.\.?)?(?:/|\Z)").search


class Shortcut:
    def __init__(self, rules: PathRules, journal: Journal) -> None:
        areas = [*rules.areas, Area(rules.root)]
        self._match_area = re.compile(
            b"|".join(rb"(%b)(?:/|\Z)" % re.escape(os.fsencode(area.path)) for area in areas)
        ).match
        #: By the number of its group in that pattern; None where every change needs a full look.
        self._areas: list[Area | None] = [None]
        self._areas += [
            area if area.disposable and not forbidding.may_concern(rules, area) else None
            for area in areas
        ]
        self._inside = os.fsencode(rules.root) + b"/"
        self._watched = (*map(os.fsencode, (*rules.protected, *rules.hidden)), b"/dev/shm/")
        stand_ins = [
            area.path + path[len(area.real.rstrip("/")) :]
            for area in areas
            for path in rules.protected
            if area.real and within(path, area.real)
        ]
        self._twins = tuple(map(os.fsencode, (*stand_ins, *(twin for twin, _ in rules.twins))))
        self._track_secrets, self._journal = rules.track_secrets, journal

    def clears(self, job: int, thread: int, syscall: Syscall, arguments: list[int]) -> bool:
        """Whether the call changes only disposable files, or reads something unprotected."""
        name, family, operands, flags, _ = syscall
        if not operands or family == "execute" or name == "openat2" or "xattr" in name:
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
                path.startswith(self._watched) and not path.startswith(self._inside)
            ):
                return False
            if _roundabout(path) or path.startswith(self._twins) or not is_linkless(path):
                return False
            if family == "open" and flags and not arguments[flags] & WRITING:
                return True
            # A change to an area's own entry is a change to the folder above it.
            found = self._match_area(path)
            if not (
                area := found and found.end() < len(path) and self._areas[found.lastindex or 0]
            ):
                return False
            changed.append((area, path.decode(_ENCODING, "surrogateescape")))
        if self._track_secrets and not _loses_nothing(syscall, arguments, path):
            return False
        if family == "rename" and (not os.path.isfile(changed[0][1]) or os.access(path, os.F_OK)):
            return False  # It moves a whole tree, or replaces something.
        for area, text in changed:
            if area.shown:
                self._journal.before_change(job, area, text)
        return True


def _loses_nothing(syscall: Syscall, arguments: list[int], last: bytes) -> bool:
    """Whether the secret scan can do without this call, whose last path is `last`."""
    if syscall.family == "open":
        flags = syscall.implied_flags if syscall.flags is None else arguments[syscall.flags]
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            return False
        if not flags & os.O_TRUNC:
            return True
    elif syscall.family in ("create", "link", "metadata"):
        return True
    return not os.access(last, os.F_OK)
