"""Walks and erases a root, whatever depths, modes and names it holds. It follows no link."""

import errno
import os
import stat
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from receipts.model import EntryType

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC


class Node(NamedTuple):
    """One entry of the root. `folder` and `parents` are valid only until the walk moves on."""

    folder: int
    parents: list[str]
    name: str
    type: EntryType

    @property
    def path(self) -> str:
        return "/".join((*self.parents, self.name))

    def status(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)


def walk(root: str, bottom_up: bool = False) -> Iterator[Node]:
    """Yield each entry in name order, unlocking closed folders. Raises OSError at a mount.

    It holds one descriptor and climbs by `..`, so depth meets neither the descriptor limit
    nor PATH_MAX. Every process of the run must have ended.
    """
    top = os.lstat(root)
    here = _enter(root, None, top)
    parents: list[str] = []
    try:
        trail = [(top, _entries(here))]
        while trail:
            for name, kind in trail[-1][1]:
                node = Node(here, parents, name, kind)
                if kind != "directory" or not bottom_up:
                    yield node
                if kind == "directory":
                    if (status := node.status()).st_dev != top.st_dev:
                        raise OSError(errno.EXDEV, "a file system is mounted in the root")
                    here = _move(here, _enter(name, here, status))
                    parents.append(name)
                    trail.append((status, _entries(here)))
                    break
            else:
                trail.pop()
                if trail:
                    here = _move(here, _enter("..", here, trail[-1][0]))
                    name = parents.pop()
                    if bottom_up:
                        yield Node(here, parents, name, "directory")
    finally:
        os.close(here)


def walk_live(root: str) -> Iterator[Node]:
    """Yield each entry of a root that may be changing. A closed folder is not entered."""
    for path, _, _, folder in os.fwalk(root):
        parents = path[len(root) :].split("/")[1:]
        yield from (Node(folder, parents, name, kind) for name, kind in _entries(folder))


def erase(root: str) -> bool:
    """Remove the root, and say whether it is now absent."""
    try:
        if stat.S_ISDIR(os.lstat(root).st_mode):
            for folder, _, name, kind in walk(root, bottom_up=True):
                (os.rmdir if kind == "directory" else os.unlink)(name, dir_fd=folder)
            os.rmdir(root)
        else:
            os.unlink(root)
    except OSError:
        pass  # The answer comes from looking, not from the absence of an error.
    return not os.path.lexists(root)


def _entries(folder: int) -> Iterator[tuple[str, EntryType]]:
    with os.scandir(folder) as entries:
        found = [(entry.name, _type(entry)) for entry in entries]
    return iter(sorted(found, key=itemgetter(0)))


def _type(entry: os.DirEntry[str]) -> EntryType:
    if entry.is_file(follow_symlinks=False):
        return "file"
    if entry.is_dir(follow_symlinks=False):
        return "directory"
    return "symlink" if entry.is_symlink() else "other"


def _enter(name: str, folder: int | None, expected: os.stat_result) -> int:
    if stat.S_ISDIR(expected.st_mode) and expected.st_mode & 0o700 != 0o700 and name != "..":
        os.chmod(name, 0o700, dir_fd=folder)
    handle = os.open(name, _FOLDER, dir_fd=folder)
    if not os.path.samestat(os.fstat(handle), expected):
        os.close(handle)
        raise OSError(errno.ESTALE, "a folder moved during the walk")
    return handle


def _move(old: int, new: int) -> int:
    os.close(old)
    return new
