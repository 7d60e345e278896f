"""Turns a path of `forbid`, or of a `change` allowance, into the footprint's names for it."""

import os
import posixpath
from collections.abc import Iterable

from probe.containment import within
from probe.plan.binding import outside_path
from probe.plan.model import Loaded
from probe.root import layout

_ROOT = {f"{{root}}/{layout.HOME}": "~", f"{{root}}/{layout.TMP}": "/tmp"}


def names_of(loaded: Loaded, text: str, folders: Iterable[tuple[str, str]]) -> list[str]:
    """`folders` has the real path and the name of the project, and of each shared folder.

    `~` is not the project that happens to lie in the home, and nor is `/tmp`.
    """
    if within(text := posixpath.normpath(text) if text.startswith("{root}") else text, "{root}"):
        moved = [name + text[len(path) :] for path, name in _ROOT.items() if within(text, path)]
        return moved or [text, *_ROOT.values()][: 3 if text == "{root}" else 1]
    given = outside_path(loaded, text)
    real = os.path.realpath(given)
    home, tmp = (os.path.realpath(os.path.expanduser(path)) for path in ("~", "/tmp"))
    known = [*folders, (home, "~"), (tmp, "/tmp")]
    holders = [(folder, name) for folder, name in known if within(real, folder)]
    names = [
        name + real[len(folder) :] for folder, name in holders if _is_innermost(folder, holders)
    ]
    if text.startswith("~/"):
        names.append(posixpath.normpath(text))
    if real not in (home, tmp):
        names += [name for folder, name in known if within(folder, real)]
    return list(dict.fromkeys(names))


def _is_innermost(folder: str, holders: list[tuple[str, str]]) -> bool:
    return len(folder) == max(len(other) for other, _ in holders)
