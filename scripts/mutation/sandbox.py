"""Keep mutants away from the machine: a broken guard may signal or erase the wrong thing.

They get processes, a network and System V objects of their own. The machine's files are
read-only, under a throw-away layer: a copy of the checkout, and empty temporary folders.
"""

import ctypes
import os
import shutil
import signal
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

# <linux/sched.h>, <linux/mount.h>, <linux/fcntl.h> and <linux/prctl.h>
NEWNS, NEWIPC, NEWUSER, NEWPID, NEWNET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE, MOUNT_ATTR_RDONLY = 0x1000, 0x4000, 0x40000, 1
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, PR_SET_PDEATHSIG = 442, -100, 0x8000, 1

TEMPORARY = ("/tmp", "/var/tmp", "/run", "/dev/shm")

_libc = ctypes.CDLL(None, use_errno=True)


def enter(top: Path, copy: Path) -> None:
    """Go on as a new process inside, where `copy` stands at `top`. Raises OSError."""
    uid, gid = os.getuid(), os.getgid()
    _must(_libc.unshare(NEWNS | NEWIPC | NEWNET | (NEWUSER if uid else 0)), "make namespaces")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    attributes = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, MS_PRIVATE, 0)
    words = (AT_FDCWD, b"/", AT_RECURSIVE, attributes, ctypes.c_size_t(len(attributes)))
    _must(_libc.syscall(SYS_MOUNT_SETATTR, *words), "make the machine read-only")
    _lay_over(top, copy)
    os.chdir(top)
    _own_processes()


def start_apart(work: Callable[[], object]) -> int:
    """Fork `work` among processes of its own, which all end when the returned pid does."""
    if pid := os.fork():
        return pid
    try:
        _own_processes()
        work()
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def _lay_over(top: Path, copy: Path) -> None:
    kept = {Path(sys.prefix), Path(sys.base_prefix), top / ".venv", top / ".tools"}
    kept |= {path.resolve() for path in kept}
    handles = {path: os.open(path, os.O_PATH) for path in sorted(kept) if path.exists()}
    source = os.open(copy, os.O_PATH)
    for folder in sorted({Path(name).resolve() for name in TEMPORARY}):
        if folder.is_dir():
            _mount("tmpfs", folder, "tmpfs")
    top.mkdir(parents=True, exist_ok=True)
    _mount("tmpfs", top, "tmpfs")
    shutil.copytree(f"/proc/self/fd/{source}", top, symlinks=True, dirs_exist_ok=True)
    os.close(source)
    for path, handle in handles.items():
        if not path.exists():
            path.mkdir(parents=True)
            _mount(f"/proc/self/fd/{handle}", path, "", MS_BIND | MS_REC)
        os.close(handle)


def _own_processes() -> None:
    """Return in the second process of a new PID namespace. The first only reaps orphans."""
    _must(_libc.unshare(NEWPID | NEWNS), "make a PID namespace")
    if first := os.fork():
        _wait_for(first)
    _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    _mount("proc", Path("/proc"), "proc")
    os.setsid()
    if second := os.fork():
        _wait_for(second)


def _wait_for(child: int) -> NoReturn:
    try:
        while os.wait()[0] != child:
            pass
    finally:
        os._exit(0)


def _mount(source: str, target: Path, kind: str, flags: int = 0) -> None:
    words = map(os.fsencode, (source, target, kind))
    _must(_libc.mount(*words, ctypes.c_ulong(flags), None), f"mount {target}")


def _must(result: int, action: str) -> None:
    if result:
        raise OSError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")
