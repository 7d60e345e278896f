"""Clears the common case quickly: a plain path with no link or `..` in it.

The child waits for each answer, so this code avoids function calls. It never refuses a call:
anything that it doubts goes to the full resolution in `files`.
"""

import os
import re

from probe.kernel import memory
from probe.kernel.bpf import WRITING
from probe.kernel.lookup import is_linkless
from probe.kernel.syscalls import AT_FDCWD, Syscall
from probe.rules.paths import PathRules

_HERE = AT_FDCWD & 0xFFFFFFFF
_roundabout = re.compile(rb"/(?:\.\.?)?(?:/|\Z)").search


class Shortcut:
    def __init__(self, rules: PathRules) -> None:
        self._inside = os.fsencode(rules.root) + b"/"
        self._watched = (*map(os.fsencode, rules.protected), b"/dev/shm/")
        self._twins = tuple(os.fsencode(twin) for twin, _ in rules.twins)
        self._track_secrets = rules.track_secrets

    def clears(self, thread: int, syscall: Syscall, arguments: list[int]) -> bool:
        """Whether the call changes only things in the root, or reads something unprotected."""
        name, family, operands, flags, _ = syscall
        if not operands or name == "openat2":
            return False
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
            if not path.startswith(self._inside):
                reads = family == "open" and flags and not arguments[flags] & WRITING
                if not reads or path[0] != 47 or path.startswith(self._watched):
                    return False
            if _roundabout(path) or path.startswith(self._twins) or not is_linkless(path):
                return False
        return not self._track_secrets or _loses_nothing(syscall, arguments, path)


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
    return syscall.family != "execute" and not os.access(last, os.F_OK)
