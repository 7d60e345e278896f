"""Holds a file or folder in memory, so that what is digested is what is copied or reviewed."""

import hashlib
import os
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import orjson

from probe.runtime.sight import Sight

MAX_BYTES = 16 * 1024 * 1024
MAX_FILES = 1000


@dataclass(frozen=True)
class File:
    data: bytes
    executable: bool = False


#: By path within the folder. A single file has the path "".
Tree = dict[str, File]


def open_regular(path: Path) -> BinaryIO:
    """Open a file that a child may have replaced with a link or a pipe."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file", str(path))
    return os.fdopen(descriptor, "rb")


def read(top: Path, sight: Sight | None = None) -> Tree:
    """Read all but `.git`. Raises OSError for a link, a special file or too large a tree.

    With `sight`, `top` is a path as the children see it.
    """
    sight = sight or Sight()
    if sight.resolve(top.parent) != str(top.parent):
        raise OSError(0, "reached through a link", str(top))
    try:
        return _read(sight.reach(top))
    except OSError as error:
        name = str(error.filename).replace(str(sight.reach(top)), str(top), 1)
        raise OSError(error.errno, error.strerror, name) from None


def _read(top: Path) -> Tree:
    tree: Tree = {}
    room, pending = MAX_BYTES, [top]
    while pending:
        path = pending.pop()
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            pending += (entry for entry in path.iterdir() if entry.name.lower() != ".git")
            continue
        if stat.S_ISLNK(mode):
            raise OSError(0, "a link, which is not followed", str(path))
        if not path.relative_to(top).as_posix().isprintable():
            raise OSError(0, "not a printable name", str(path))
        with open_regular(path) as file:
            data = file.read(room + 1)
        room -= len(data)
        if room < 0 or len(tree) == MAX_FILES:
            raise OSError(0, f"more than {MAX_BYTES >> 20} MiB or {MAX_FILES} files", str(top))
        name = "" if path == top else path.relative_to(top).as_posix()
        tree[name] = File(data, bool(mode & stat.S_IXUSR))
    return tree


def write(top: Path, tree: Tree) -> None:
    """Create the files; one that exists already is an error."""
    for name, file in tree.items():
        path = top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb") as copy:
            copy.write(file.data)
            os.fchmod(copy.fileno(), 0o700 if file.executable else 0o600)


def replace(top: Path, tree: Tree, sight: Sight) -> None:
    """Make `top` read as `tree`. What is already right stays, and so does `.git`."""
    if sight.resolve(top.parent) != str(top.parent):
        raise OSError(0, "reached through a link", str(top))
    top, missing = sight.reach(top), dict(tree)
    folders = {str(folder) for name in tree if name for folder in Path(name).parents}
    pending = [top] if os.path.lexists(top) else []
    while pending:
        path = pending.pop()
        name, mode = path.relative_to(top).as_posix(), path.lstat().st_mode
        if not stat.S_ISDIR(mode):
            key = "" if path == top else name
            if key in tree and stat.S_ISREG(mode) and _holds(path, tree[key]):
                del missing[key]
            else:
                path.unlink()
        elif name in folders:
            pending += (entry for entry in path.iterdir() if entry.name.lower() != ".git")
        else:
            shutil.rmtree(path)
    write(top, missing)


def _holds(path: Path, wanted: File) -> bool:
    with open_regular(path) as file:
        executable = bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR)
        return File(file.read(len(wanted.data) + 1), executable) == wanted


def digest(tree: Tree) -> str:
    """A file's SHA-256; for a folder, that of the sorted JSON object of its files' digests."""
    sums = {name: hashlib.sha256(file.data).hexdigest() for name, file in tree.items()}
    if "" in sums:
        return sums[""]
    return hashlib.sha256(orjson.dumps(sums, option=orjson.OPT_SORT_KEYS)).hexdigest()
