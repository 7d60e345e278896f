"""Finds the TCP listeners of a job. They are known by inode, because ports get reused."""

import socket
import sys
from contextlib import suppress
from typing import NamedTuple

from probe.warden import processes


class Listening(NamedTuple):
    host: str
    port: int
    #: 0 where the system does not tell.
    inode: int


def of_tree(*keepers: int) -> set[Listening]:
    """The listeners that descendants of `keepers` hold."""
    import psutil

    tree = processes.descendants(*keepers)
    if sys.platform == "linux":
        from probe.kernel import sockets

        held: set[int] = set()
        for process in tree:
            with suppress(OSError):
                held |= sockets.held_by(process.pid)
        return {listener for listener in everyones() if listener.inode in held}
    found = set()
    for process in tree:
        with suppress(psutil.Error):
            rows = process.net_connections("tcp")
            found |= {Listening(*r.laddr, 0) for r in rows if r.status == psutil.CONN_LISTEN}
    return found


def everyones() -> set[Listening]:
    """Every listener that this user can learn of; outside Linux, none."""
    if sys.platform != "linux":
        return set()
    from probe.kernel import sockets

    return {Listening(*bound) for bound in sockets.tcp_listeners()}


def any_open(known: set[Listening]) -> bool:
    if not known:
        return False
    if sys.platform == "linux":
        return bool({k.inode for k in known} & {listener.inode for listener in everyones()})
    for listener in known:
        with suppress(ConnectionRefusedError), socket.create_connection(listener[:2], timeout=2):
            return True
    return False
