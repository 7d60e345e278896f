"""Resolves a path as the kernel would for one thread, after path_resolution(7)."""

import errno
import os
import posixpath
import re
import stat

from probe.observe.paths import State, Target

MAX_LINKS, PATH_MAX = 40, 4096
_MAGIC_LINK = re.compile(r"/proc/\d+(/task/\d+)?/(fd/\d+|cwd|root|exe)")


def resolve(
    thread: int,
    start: str,
    path: str,
    follow: bool,
    top: str = "/",
    via: list[str] | None = None,
    anchor: str | None = None,
) -> Target:
    """Find where `path` leads: from the folder `start` if it is relative, else from `top`.

    Each link that is followed is added to `via`. An `anchor` is a link in /proc to `start`, for a
    folder that cannot be reached by its name.
    """
    via = [] if via is None else via
    here = top if path.startswith("/") else start
    routes = {start: anchor or start}
    route = routes.get(here, here)
    follow = follow or path.endswith("/")
    pending = _parts(path)
    while pending:
        name = pending.pop()
        if name in (".", ".."):
            if name == ".." and here != top:
                route = posixpath.dirname(here) if route == here else f"{route}/.."
                here = posixpath.dirname(here)
            continue
        if here == "/proc" and name in ("self", "thread-self"):
            name = str(thread)
        step, step_route = posixpath.join(here, name), posixpath.join(route, name)
        try:
            mode, link = _look(os.fsencode(step_route), bool(pending or follow))
        except OSError as error:
            return _stopped(step, pending, error.errno or errno.ENOENT)
        if link is None:
            if not pending:
                return Target(step, _state(mode))
            if not stat.S_ISDIR(mode):
                return _stopped(step, pending, errno.ENOTDIR)
            here, route = step, step_route
        elif not pending and _MAGIC_LINK.fullmatch(step):
            return behind(step)
        elif len(via) == MAX_LINKS:
            return _stopped(step, pending, errno.ELOOP)
        else:
            if link.startswith("/"):
                here, route = top, routes.get(top, top)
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


def _look(path: bytes, follows: bool, folder: int | None = None) -> tuple[int, str | None]:
    """An entry's mode, and its text if it is a link to follow.

    A path too long for us may be short for the child, which names it from a nearer folder.
    """
    if len(path) >= PATH_MAX and (cut := path.rfind(b"/", 1, PATH_MAX)) > 0:
        nearer = os.open(path[:cut], os.O_PATH, dir_fd=folder)
        try:
            return _look(path[cut + 1 :], follows, nearer)
        finally:
            os.close(nearer)
    mode = os.lstat(path, dir_fd=folder).st_mode
    if follows and stat.S_ISLNK(mode):
        return mode, os.fsdecode(os.readlink(path, dir_fd=folder))
    return mode, None


def _parts(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name]


def _state(mode: int) -> State:
    return "folder" if stat.S_ISDIR(mode) else "link" if stat.S_ISLNK(mode) else "file"


def _stopped(step: str, pending: list[str], error: int) -> Target:
    path = posixpath.normpath(posixpath.join(step, *reversed(pending)))
    if error == errno.ENOENT and not pending:
        return Target(path, "missing")
    if error in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
        return Target(path, "unreachable", error)
    return Target(path, "hidden")
