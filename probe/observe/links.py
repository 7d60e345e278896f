"""Gives a shared folder copy-on-write without a mount, for the `copy` workspace.

The folder starts as one link to the real one. Before something in it is changed, each link on
the way is replaced: a folder's by a folder of links, and a file's by a copy.
"""

import errno
import os
import shutil
import stat

from probe.kernel import libc, syscalls


def unfold(top: str, real_top: str, path: str) -> None:
    """Make `path` the root's own, where `top` is the stand-in for `real_top`. Raises OSError."""
    here, real = top, real_top
    for name in ["", *filter(None, path[len(top) :].split("/"))]:
        here, real = (f"{here}/{name}", f"{real}/{name}") if name else (here, real)
        if os.path.islink(here):
            if os.readlink(here) != real:
                return  # A program's own link, which could lead anywhere.
            _replace(here, real)


def unfold_folders(top: str, real_top: str) -> None:
    """Make every folder under `top` the root's own. Its files stay links. Raises OSError."""
    for folder, folders, _ in os.walk(top):
        for name in folders:
            path = f"{folder}/{name}"
            unfold(path, real_top + path[len(top) :], path)


def fill(folder: str, real: str) -> None:
    """Add a link to `folder` for each entry of `real` that it lacks."""
    with os.scandir(real) as entries:
        for entry in entries:
            if not os.path.lexists(own := f"{folder}/{entry.name}"):
                os.symlink(os.readlink(entry) if entry.is_symlink() else entry.path, own)


def _replace(link: str, real: str) -> None:
    mode, draft = os.stat(real).st_mode, f"{os.path.dirname(link)}/.{os.urandom(8).hex()}"
    if stat.S_ISDIR(mode):
        os.mkdir(draft, 0o700)
        fill(draft, real)
        # Its own links must be replaceable later, even where the real folder is read-only.
        os.chmod(draft, stat.S_IMODE(mode) | stat.S_IRWXU)
    elif stat.S_ISREG(mode):
        shutil.copy2(real, draft)
    else:
        raise OSError(errno.EINVAL, "a socket, pipe or device cannot be copied")
    # In one step, so that a program which reads there meanwhile never finds it missing.
    ends = (syscalls.AT_FDCWD, os.fsencode(draft), syscalls.AT_FDCWD, os.fsencode(link))
    libc.syscall("renameat2", *ends, syscalls.RENAME_EXCHANGE)
    os.unlink(draft)
