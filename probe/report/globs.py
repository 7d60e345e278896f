"""Turns the paths of one run into globs that will cover those of the next."""

import glob
import os
import re
from collections.abc import Collection

#: One fix names at most this many globs before it widens them to folders.
FEW = 3
_RANDOM_LENGTHS = (6, 8, 10)  # Of mkstemp(3), Python's tempfile, and mktemp(1).
#: A temporary name, a pid or time, and Python's eight characters after a prefix.
_RANDOM_ENDINGS = (r"(te?mp)\w{6,}", r"([A-Za-z_]*)\d{2,}", r"([a-z]+_)[a-z0-9_]{8}")
_NAME = r"[A-Z]?[a-z_ ]+\d?|[A-Z][a-z]+([A-Z][a-z]{2,})+|[a-z]{3,}([A-Z][a-z]{2,})+|[A-Z_]+|\W+"


def covering(paths: Collection[str], shared: Collection[str]) -> list[str]:
    """A few globs for `paths`. None stands for all of a `shared` folder, such as /tmp."""
    globs = _outermost({lasting(path) for path in paths})
    while len(globs) > FEW:
        deepest = max(
            globs, key=lambda pattern: (_wider(pattern, shared) != pattern, pattern.count("/"))
        )
        if (wider := _wider(deepest, shared)) == deepest:
            break
        globs = _outermost({wider, *(other for other in globs if other != deepest)})
    return globs


def lasting(path: str) -> str:
    """`path` with a wildcard for whatever looks like a pid, a time or a random name.

    A part that exists on this machine was not made up by the program, and stays as it is.
    """
    folder, name = os.path.split(path)
    if not folder or not name or os.path.lexists(path):
        return path
    return os.path.join(lasting(folder), lasting_name(name))


def changes(path: str) -> bool:
    """Whether another run may use another name."""
    return lasting(path) != path


def lasting_name(name: str) -> str:
    """One name, with a wildcard from its first changing part on. A glob stays as it is."""
    if "*" in name or "?" in name:
        return name
    stem, ending = os.path.splitext(name)
    if not re.fullmatch(r"\.([a-z]{1,5}|sqlite3?)", ending):
        stem, ending = name, ""
    for word in re.finditer(r"[^.-]+", stem):
        if (steady := _steady_part(word[0], first=not stem[: word.start()].strip("."))) != word[0]:
            prefix = glob.escape(stem[: word.start()] + steady)
            if prefix or ending:
                return f"{prefix}*{ending}"
            return "[0-9]*" if stem[0].isdigit() and len(stem) < 8 else "?" * len(stem)
    return name


def _steady_part(word: str, first: bool) -> str:
    """The beginning of a word that the next run will repeat. In doubt it is less, never more."""
    if not first and len(word) in _RANDOM_LENGTHS:
        return ""
    for pattern in _RANDOM_ENDINGS:
        if found := re.fullmatch(pattern, word):
            return found[1]
    if not word.isascii() or re.fullmatch(_NAME, word):
        return word
    return word[:-8] if re.fullmatch("[a-z_]+", word[:-8]) else ""


def _wider(pattern: str, shared: Collection[str]) -> str:
    folder = os.path.dirname(pattern.removesuffix("/*"))
    return pattern if folder in shared else f"{folder}/*"


def _outermost(globs: set[str]) -> list[str]:
    tops = [pattern.removesuffix("/*") + "/" for pattern in globs]
    return sorted(g for g in globs if not any(g.startswith(t) and g != f"{t}*" for t in tops))
