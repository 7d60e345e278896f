"""Finds the files that a file tool would reach, and matches them with a plan's patterns."""

import glob
import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from probe.plan import placeholders
from probe.runtime.sight import Sight

Access = Literal["read", "write"]


class FileUse(NamedTuple):
    access: Access
    #: None if they cannot be told, and then no pattern covers them.
    paths: list[str] | None


def resolved(use: FileUse, folder: str, sight: Sight) -> FileUse:
    """With every place that its paths could mean, for an agent that is in `folder`.

    A vendor may drop `..` by itself or leave it to the kernel, and a write may go through a final
    link or replace it.
    """
    found: dict[str, None] = {}
    for name in use.paths or ():
        if not name or not name.isprintable() or name != name.strip():
            return FileUse(use.access, None)
        given = os.path.join(folder, name)
        for path in (given, os.path.normpath(given)):
            for follow in (True, False) if use.access == "write" else (True,):
                if not os.path.isabs(path) or (place := sight.resolve(path, follow)) is None:
                    return FileUse(use.access, None)
                found[place] = None
    return FileUse(use.access, list(found) or None)


def anchored(pattern: str, folder: str, places: Mapping[str, str], texts: Mapping[str, str]) -> str:
    """A plan's pattern as an absolute one. `folder` and `places` match only themselves."""
    values = {**texts, **{name: glob.escape(path) for name, path in places.items()}}
    filled = placeholders.expand(pattern, values.__getitem__)
    return os.path.normpath(os.path.join(glob.escape(folder), filled))


def covers(patterns: Iterable[str], path: str) -> bool:
    """Whether one matches `path` or a folder above it. Only `**` matches across folders."""
    return any(_covers(_parts(pattern), _parts(path)) for pattern in patterns)


def _covers(pattern: list[str], names: list[str]) -> bool:
    #: How many of the names the pattern so far can stand for.
    lengths = {0}
    for part in pattern:
        if part == "**":
            lengths = set(range(min(lengths), len(names) + 1))
        else:
            lengths = {n + 1 for n in lengths if n < len(names) and fnmatchcase(names[n], part)}
        if not lengths:
            return False
    return True


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part]
