"""Resolves a path as the kernel would for one thread, after path_resolution(7)."""

import errno
import os
import posixpath
import re
import stat

from probe.observe.paths import State, Target

MAX_LINKS = 40
_MAGIC_LINK = re.compile(r"/proc/\d+(/task/\d+)?/(fd/\d+|cwd|root|exe)")


def resolve(
    thread: int, start: str, path: str, follow: bool, top: str = "/", via: list[str] | None = None
) -> Target:
    """Find where `path` leads: from the folder `start` if it is relative, else from `top`.

    Each link that is followed is added to `via`.
    """
    via = [] if via is None else via
    here = top if path.startswith("/") else start
    follow = follow or path.endswith("/")
    pending = _parts(path)
    while pending:
        name = pending.pop()
        if name in (".", ".."):
            here = posixpath.dirname(here) if name == ".." and here != top else here
            continue
        if here == "/proc" and name in ("self", "thread-self"):
            name = str(thread)
        step = posixpath.join(here, name)
        try:
            mode = os.lstat(step).st_mode
            link = os.readlink(step) if stat.S_ISLNK(mode) and (pending or follow) else None
        except OSError as error:
            return _stopped(step, pending, error.errno or errno.ENOENT)
        if link is None:
            if not pending:
                return Target(step, _state(mode))
            if not stat.S_ISDIR(mode):
                return _stopped(step, pending, errno.ENOTDIR)
            here = step
        elif not pending and _MAGIC_LINK.fullmatch(step):
            return behind(step)
        elif len(via) == MAX_LINKS:
            return _stopped(step, pending, errno.ELOOP)
        else:
            here = top if link.startswith("/") else here
            pending += _parts(link)
            via.append(step)
    return Target(here, "folder")


def behind(magic_link: str) -> Target:
    """What a link such as /proc/N/fd/3 stands for."""
    path, status = os.readlink(magic_link), os.stat(magic_link)
    if not path.startswith("/") or status.st_nlink == 0:
        return Target(path, "anonymous")
    return Target(path, _state(status.st_mode), identity=(status.st_dev, status.st_ino))


def with_emptiness(target: Target) -> Target:
    """Tell an empty folder from a full one. One that cannot be listed may be empty."""
    if target.state != "folder":
        return target
    try:
        with os.scandir(target.path) as entries:
            empty = next(entries, None) is None
    except OSError:
        empty = True
    return Target(target.path, "empty-folder") if empty else target


def _parts(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name]


def _state(mode: int) -> State:
    return "folder" if stat.S_ISDIR(mode) else "link" if stat.S_ISLNK(mode) else "file"


def _stopped(step: str, pending: list[str], error: int) -> Target:
    path = posixpath.normpath(posixpath.join(step, *reversed(pending)))
    if error == errno.ENOENT and not pending:
        return Target(path, "missing")
    # A path too long for us may be short for the child, which names it from a nearer folder.
    if error in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
        return Target(path, "unreachable", error)
    return Target(path, "hidden")
