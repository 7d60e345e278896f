"""Makes the loopback sockets that take the place of a child's, so that its own never connects."""

import socket
from contextlib import ExitStack

from probe.observe.call import Call
from probe.observe.sockaddr import Socket

#: The kernel caps this. Queries wait in the buffer while the warden is busy.
_RECEIVE_BUFFER = 1 << 22


def loopback_datagrams() -> socket.socket:
    """A UDP socket on a free loopback port, which never blocks."""
    made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
    made.bind(("127.0.0.1", 0))
    made.setblocking(False)
    return made


def connected(family: int, peer: socket.socket) -> socket.socket:
    """A new socket of the child's family, connected to one of ours on IPv4 loopback."""
    host, port = peer.getsockname()
    with ExitStack() as undo:
        made = undo.enter_context(socket.socket(family, peer.type))
        if family == socket.AF_INET6:
            made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            host = f"::ffff:{host}"
        made.connect((host, port))
        undo.pop_all()
    return made


def swap_stream(call: Call, handle: Socket) -> socket.socket:
    """Put one end of a new TCP connection in place of the caller's socket, and return the other."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        connected(handle.family, listener) as theirs,
        ExitStack() as undo,
    ):
        # Any program on the machine could have connected in that moment.
        while (accepted := listener.accept())[1] != ("127.0.0.1", theirs.getsockname()[1]):
            accepted[0].close()
        ours = undo.enter_context(accepted[0])
        # The options that the program had set are lost, and this is the one that it would miss.
        for end in (ours, theirs):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        call.replace_descriptor(0, theirs.fileno())
        undo.pop_all()
    return ours
