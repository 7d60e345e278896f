"""Turns a path of `forbid`, or of a `change` allowance, into the footprint's names for it."""

import os
import posixpath
from collections.abc import Iterator, Sequence

from probe.containment import within
from probe.plan.binding import outside_path
from probe.plan.model import Loaded
from probe.root import layout

_ROOT = {f"{{root}}/{layout.HOME}": "~", f"{{root}}/{layout.TMP}": "/tmp"}


def names_of(loaded: Loaded, text: str, folders: Sequence[tuple[str, str]]) -> list[str]:
    """`folders` has the real path and the name of the project, and of each shared folder.

    `~` is not the project that happens to lie in the home, and nor is `/tmp`.
    """
    if within(text := posixpath.normpath(text) if text.startswith("{root}") else text, "{root}"):
        moved = [name + text[len(path) :] for path, name in _ROOT.items() if within(text, path)]
        return moved or [text, *_ROOT.values()][: 3 if text == "{root}" else 1]
    given = outside_path(loaded, text)
    above, last = os.path.split(given)
    names = [posixpath.normpath(text)] * text.startswith("~/")
    # A link stands for itself, and for what it leads to.
    for real in (os.path.realpath(given), os.path.join(os.path.realpath(above), last)):
        names += _names_of_real(real, folders)
    return list(dict.fromkeys(names))


def _names_of_real(real: str, folders: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Where shared folders are nested, a file may be recorded under the name of any of them."""
    own = {os.path.realpath(os.path.expanduser(name)): name for name in ("/tmp", "~")}
    known = [*folders, *own.items()]
    innermost = max((len(folder) for folder, _ in known if within(real, folder)), default=0)
    for folder, name in known:
        if within(real, folder) and (folder not in own or len(folder) == innermost):
            yield name + real[len(folder) :]
        elif within(folder, real) and real not in own:
            yield name
