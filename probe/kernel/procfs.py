"""Reads what /proc says about a process, after proc(5)."""

import os
from contextlib import suppress


def stat_fields(pid: int) -> list[bytes]:
    """The fields of proc_pid_stat(5) from the state on."""
    descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096).rpartition(b")")[2].split()
    finally:
        os.close(descriptor)


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def ids_in_use() -> set[int]:
    """Each number by which a signal can reach a living process: of a thread, or of a group."""
    ids = set(processes := pids())
    for pid in processes:
        with suppress(OSError):
            ids.add(os.getpgid(pid))
            # Counting the threads by the folder's links is quicker than listing them.
            if os.stat(threads := f"/proc/{pid}/task").st_nlink > 3:
                ids.update(map(int, os.listdir(threads)))
    return ids


def descends(pid: int, ancestor: int) -> bool:
    """Whether `pid` is `ancestor` or below it. Raises OSError if one between has gone."""
    while pid and pid != ancestor:
        pid = int(stat_fields(pid)[1])
    return pid == ancestor


def field(path: str, name: str) -> list[str]:
    """The words of one `Name: ...` line in a file such as `status`; none if it has no such line."""
    with open(path, errors="replace") as lines:
        return next((line.split()[1:] for line in lines if line.startswith(f"{name}:")), [])


def removed_but_mapped() -> set[bytes]:
    """The last name of each removed file that a readable process still has in its memory."""
    names = set()
    for pid in pids():
        with suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
            rows = maps.read().split(b" (deleted)\n")[:-1]
            names |= {row.rpartition(b"/")[2].replace(b"\\012", b"\n") for row in rows}
    return names


def shares_namespace(pid: int, kind: str) -> bool:
    """Whether a process is in our namespace of this kind. Raises OSError if it is unreadable."""
    return os.readlink(f"/proc/{pid}/ns/{kind}") == os.readlink(f"/proc/self/ns/{kind}")
