"""Keeps a socket that listens on every interface to loopback alone, after socket(7).

The program still sees the address that it asked for. Undoing this needs CAP_NET_RAW, which no
child has.
"""

import socket

from probe.kernel import pidfd
from probe.observe.call import Call


def keep_on_loopback(call: Call) -> bool:
    """Whether the call's socket now hears loopback alone."""
    try:
        with socket.socket(fileno=pidfd.borrow(call.thread, call.integer(0))) as theirs:
            call.job.listener.confirm(call.cookie)
            option = (socket.SOL_SOCKET, socket.SO_BINDTODEVICE)
            if theirs.getsockopt(*option, 16) != b"lo\0":
                theirs.setsockopt(*option, b"lo")
    except OSError:
        return False
    return True
