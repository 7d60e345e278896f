"""Makes and removes IPC objects, after sysvipc(7) and mq_overview(7)."""

import os
from typing import Literal

from probe.kernel.libc import syscall

IPC_PRIVATE, IPC_RMID, IPC_CREAT, IPC_EXCL = 0, 0, 0o1000, 0o2000
MQ_ATTRIBUTES_SIZE = 64

Kind = Literal["shared memory segment", "semaphore set", "message queue", "POSIX message queue"]

#: For each System V call that can make an object: its kind, and the position of its flags.
MAKERS: dict[str, tuple[Kind, int]] = {
    "shmget": ("shared memory segment", 2),
    "semget": ("semaphore set", 2),
    "msgget": ("message queue", 1),
}


def get(name: str, arguments: list[int]) -> int:
    """Make one of the calls in `MAKERS`, and return the object's id."""
    return syscall(name, *arguments)


def open_queue(name: str, flags: int, mode: int, attributes: bytes | None) -> int:
    return syscall("mq_open", os.fsencode(name), flags, mode, attributes)


def queue_handle(name: str) -> str:
    """A POSIX queue's inode and name. The name alone may by now be another program's."""
    descriptor = open_queue(name, os.O_RDONLY, 0, None)
    try:
        return f"{os.fstat(descriptor).st_ino} {name}"
    finally:
        os.close(descriptor)


def remove(kind: str, handle: str) -> bool:
    """Remove an object by its id or its `queue_handle`. False if it has gone already."""
    try:
        if kind == "POSIX message queue":
            if queue_handle(name := handle.partition(" ")[2]) != handle:
                return False
            syscall("mq_unlink", os.fsencode(name))
        elif kind == "semaphore set":
            syscall("semctl", int(handle), 0, IPC_RMID, 0)
        else:
            control = "shmctl" if kind == "shared memory segment" else "msgctl"
            syscall(control, int(handle), IPC_RMID, None)
    except (OSError, ValueError):
        return False
    return True


def scope() -> str:
    """Name this boot and IPC namespace. An object's id or name means nothing in another."""
    with open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{boot.read().strip()} {os.readlink('/proc/self/ns/ipc')}"
