"""Prepares a workspace for a change that its kind of copy-on-write could not take by itself."""

import errno
import os
import re
import shutil
from contextlib import suppress

from probe.containment import within
from probe.kernel import mounts
from probe.observe import links
from probe.observe.paths import Target
from probe.rules.paths import PathRules, area_of

_UV_PACKAGE = re.compile(r"~/\.cache/uv/archive-v\d+/[^/]+\Z")


def unlink_shared(rules: PathRules, target: Target, via: list[str]) -> bool:
    """Replace the links that lead from the root's home to a target in a shared folder.

    Returns whether the path must be resolved again. A program that names the real folder itself
    has followed no such link, so its write stays an outside one.
    """
    followed = [(link, target.path) for link in via]
    with suppress(OSError):  # The call then meets the real folder, and is judged there.
        if target.state == "link":
            followed.append((target.path, os.readlink(target.path)))
        for link, real in reversed(followed):
            # A program may have moved the link, so its place does not tell what it stands for.
            if (area := area_of(rules.linked, link)) and within(
                top := os.readlink(link), area.real
            ):
                if any(within(real, closed) for closed in (*rules.protected, *rules.hidden)):
                    return False
                if within(real, top):
                    links.unfold(link, top, link + real[len(top) :])
                elif within(real, area.real):  # The real folder has a link of its own on the way.
                    links.unfold(link, top, link)
                else:
                    continue
                return True
    return False


def unlink_package(rules: PathRules, via: list[str]) -> None:
    """Give a package in uv's cache real folders when it is first read: uv copies no link to one."""
    for link in via:
        if (area := area_of(rules.linked, link)) and _UV_PACKAGE.match(area.name_of(link)):
            with suppress(OSError):
                links.unfold(area.path, area.real, link)
                links.unfold_folders(link, area.real_of(link))


def make_movable(rules: PathRules, folder: str) -> None:
    """Let a folder of a view be renamed, by replacing it with a copy that the view holds alone.

    An overlay refuses to rename a folder of the real tree, with EXDEV, and few programs expect so.
    """
    area = area_of(rules.areas, folder)
    if area is None or not area.disposable or within(folder, rules.root):
        return
    if any(within(mount, folder) for mount in mounts.points()):
        return  # What is mounted there would be left behind.
    draft = f"{os.path.dirname(folder)}/.{os.urandom(8).hex()}"
    with suppress(OSError):
        if not _is_held_by_real_tree(folder, draft):
            return
        try:
            shutil.copytree(folder, draft, symlinks=True)
            _copy_owners(folder, draft)
        except OSError:
            shutil.rmtree(draft)
            return
        shutil.rmtree(folder)
        os.rename(draft, folder)


def _copy_owners(top: str, copy: str) -> None:
    for folder, folders, files in os.walk(top):
        for path in (folder, *(f"{folder}/{name}" for name in (*folders, *files))):
            status = os.lstat(path)
            with suppress(OSError):  # Only root can give a file away.
                os.lchown(copy + path[len(top) :], status.st_uid, status.st_gid)


def _is_held_by_real_tree(folder: str, spare: str) -> bool:
    """Ask the overlay with a rename that fails either way: a folder cannot replace a full one."""
    os.makedirs(f"{spare}/full")
    try:
        os.rename(folder, spare)
    except OSError as error:
        return error.errno == errno.EXDEV
    finally:
        shutil.rmtree(spare)
    return False
