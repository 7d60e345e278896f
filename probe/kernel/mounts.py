"""Mounts folders in a namespace of this process's own, after mount_namespaces(7).

The options of an overlay follow the kernel's Documentation/filesystems/overlayfs.rst.
"""

import ctypes
import os
import re
import struct

from probe.kernel import privileges
from probe.kernel.libc import call, syscall
from probe.kernel.syscalls import AT_FDCWD

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_PRIVATE, MNT_DETACH = 0x1000, 0x4000, 0x40000, 2
AT_RECURSIVE, MOUNT_ATTR_RDONLY = 0x8000, 1
OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, RAMFS_MAGIC = 0x794C7630, 0x01021994, 0x858458F6


def enter_namespace() -> None:
    """Keep this process's further mounts to itself and its descendants. It must have one thread.

    Without the privilege for that, it first becomes the owner of a user namespace.
    """
    uid, gid = os.geteuid(), os.getegid()
    try:
        call("unshare", CLONE_NEWNS)
    except PermissionError:
        call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
        maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
        privileges.set_dumpable(True)  # Otherwise these files are root's.
        try:
            for name, text in maps.items():
                with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                    file.write(text.encode())
        finally:
            privileges.set_dumpable(False)
    call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)


def overlay(lower: int, upper: int, work: int, target: str) -> None:
    """Show the folder `lower` at `target`, with every change going to `upper`.

    Descriptors need no quoting. `volatile` saves syncing the disk for files that will be erased.
    """
    folders = f"lowerdir={_link(lower)},upperdir={_link(upper)},workdir={_link(work)}"
    options = f"{folders},userxattr,volatile".encode()
    call("mount", b"overlay", os.fsencode(target), b"overlay", 0, options)


def bind(source: int, target: str, read_only: bool) -> None:
    """Show a file or folder at `target`, with the mounts below it."""
    path = os.fsencode(target)
    call("mount", _link(source).encode(), path, None, MS_BIND | MS_REC, None)
    if read_only:
        attributes = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, 0, 0)
        syscall("mount_setattr", AT_FDCWD, path, AT_RECURSIVE, attributes, len(attributes))


def detach(target: str) -> None:
    """Remove the mount at `target`, and those below it."""
    call("umount2", os.fsencode(target), MNT_DETACH)


def is_overlay(descriptor: int) -> bool:
    """Whether an open file lies on an overlay."""
    return _kind("fstatfs", descriptor) == OVERLAYFS_SUPER_MAGIC


def is_in_memory(path: str) -> bool:
    """Whether a path lies on tmpfs or ramfs."""
    return _kind("statfs", os.fsencode(path)) in (TMPFS_MAGIC, RAMFS_MAGIC)


def points() -> list[str]:
    """Where something is mounted, after proc_pid_mountinfo(5)."""
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [row.split(b" ")[4] for row in table]
    octal = re.compile(rb"\\([0-7]{3})")
    return [os.fsdecode(octal.sub(lambda m: bytes([int(m[1], 8)]), path)) for path in escaped]


def _kind(function: str, file: int | bytes) -> int:
    """The magic number of a file's file system, after statfs(2)."""
    answer = ctypes.create_string_buffer(256)
    call(function, file, answer)
    return int(struct.unpack_from("l", answer)[0])


def _link(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"
