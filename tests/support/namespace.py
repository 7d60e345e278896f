"""Give the test session its own network, /tmp, /run and /dev/shm: a leak reaches nothing real."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

MARKER = "PROBE_TESTS_NAMESPACE"
#: A documentation address that exists only on this namespace's loopback device.
REMOTE = "192.0.2.1"

NEWNS, NEWUSER, NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK = 0x8914, 0x8916, 0x891C


def enter(needed):
    """Enter the namespaces where the system allows it. Folders in `needed` stay reachable."""
    if MARKER in os.environ or sys.platform != "linux" or not _unshare():
        return
    _mount(None, "/", None, MS_REC | MS_PRIVATE)
    handles = {path: os.open(path, os.O_PATH) for path in sorted({p.resolve() for p in needed})}
    covers = {Path(p).resolve() for p in ("/tmp", "/var/tmp", "/run", "/dev/shm")}
    # An unprivileged test user could not reach an interpreter under a closed home folder.
    closed = {up for path in handles for up in path.parents if not up.stat().st_mode & 0o001}
    for cover in sorted(covers | closed):
        if cover.is_dir():
            _mount("tmpfs", cover, "tmpfs", 0, "mode=1777" if cover in covers else "mode=755")
    for path, handle in handles.items():
        if not path.exists():
            path.mkdir(parents=True)
            _mount(f"/proc/self/fd/{handle}", path, None, MS_BIND | MS_REC)
        os.close(handle)
    os.chdir(os.getcwd())
    _raise_loopback()
    os.environ.pop("TMPDIR", None)
    os.environ[MARKER] = "1"


def loopback_only():
    """Enter a network namespace alone, as root."""
    if ctypes.CDLL(None, use_errno=True).unshare(NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    _raise_loopback()


def _unshare():
    libc, uid, gid = ctypes.CDLL(None), os.getuid(), os.getgid()
    if uid == 0:
        return libc.unshare(NEWNS | NEWNET) == 0
    if os.system("unshare --user --map-root-user --mount --net true 2>/dev/null"):
        return False
    if libc.unshare(NEWUSER | NEWNS | NEWNET):
        return False
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    return True


def _mount(source, target, kind, flags, data=None):
    words = [None if word is None else os.fsencode(word) for word in (source, target, kind, data)]
    if ctypes.CDLL(None, use_errno=True).mount(*words[:3], ctypes.c_ulong(flags), words[3]):
        raise OSError(ctypes.get_errno(), f"cannot mount {target}")


def _raise_loopback():
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 0x49))
        for request, value in ((SIOCSIFADDR, REMOTE), (SIOCSIFNETMASK, "255.255.255.255")):
            address = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton(value))
            fcntl.ioctl(control, request, address)
