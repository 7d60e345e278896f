"""Finds where a folder differs from its original, in names, modes or contents."""

import os
import stat
from pathlib import Path


def between(original: Path, current: Path, touched: Path) -> list[str]:
    """The paths in `current` that differ, among those that `touched` holds.

    `touched` is the upper folder of an overlay, which holds all that may have changed, or else
    `current` itself.
    """
    names = {Path(), *(path.relative_to(touched) for path in touched.rglob("*"))}
    for name in list(names):
        if (original / name).is_dir() and not (original / name).is_symlink():
            names.update(
                name / entry
                for entry in os.listdir(original / name)
                if not os.path.lexists(current / name / entry)
            )
    changed = (name for name in names if _state(original / name) != _state(current / name))
    return sorted(str(current / name) for name in changed)


def _state(path: Path) -> tuple[int, bytes] | None:
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(mode):
        return mode, os.readlink(bytes(path))
    return mode, path.read_bytes() if stat.S_ISREG(mode) else b""
