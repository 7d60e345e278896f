"""Carries a stream in both directions: unread under an allowance, or as a searched WebSocket."""

from collections.abc import Callable, Generator

from probe.egress import streams
from probe.egress.http1 import Unreadable
from probe.egress.streams import READ, Ending, Stream

#: The most bytes in one message from the child. It is held until all of it has been searched.
MAX_MESSAGE = 16 * 1024 * 1024

#: Gives the part of some bytes that may be passed on now. None ends the tunnel.
Filter = Callable[[bytes], bytes | None]


def carry(
    client: Stream,
    upstream: Stream,
    ending: Ending,
    outward: Filter = lambda data: data,
    inward: Filter = lambda data: data,
    half_close: bool = False,
) -> None:
    """With `half_close`, one side's end is passed on, and the other may go on sending."""
    ways = {client: (upstream, outward), upstream: (client, inward)}
    while ways and not ending.is_set:
        # A side is read only when the other has taken all that it was given.
        readable = [source for source, (sink, _) in ways.items() if not sink.unsent]
        ready = streams.wait({s: READ * (s in readable) for s in (client, upstream)}, ending)
        for source in readable:
            sink, passing = ways[source]
            if source.descriptor not in ready or (data := source.read()) is None:
                continue
            if data and (passed := passing(data)) is not None:
                sink.write(passed)
            elif half_close:
                sink.finish_writing()
                del ways[source]
            else:
                return
            if half_close and sink.broken:
                return


class Messages:
    """Reads a child's WebSocket frames, and lets a message go once `check` has accepted it."""

    def __init__(self, check: Callable[[bytes], bool]) -> None:
        from websockets.streams import StreamReader

        self._check, self._reader = check, StreamReader()
        self._ready, self._refused = bytearray(), False
        self._parser = self._parse()

    def passing(self, data: bytes) -> bytes | None:
        """Raises Unreadable."""
        from websockets.exceptions import PayloadTooBig, ProtocolError

        self._reader.feed_data(data)
        try:
            next(self._parser, None)
        except PayloadTooBig:
            raise Unreadable(
                f"a WebSocket message is larger than {MAX_MESSAGE >> 20} MiB"
            ) from None
        except (ProtocolError, ValueError):
            raise Unreadable("its WebSocket frames are damaged or compressed") from None
        ready, self._ready = self._ready, bytearray()
        return None if self._refused else bytes(ready)

    def _parse(self) -> Generator[None, None, None]:
        from websockets.frames import CTRL_OPCODES, Frame

        message, opcode = bytearray(), None
        while True:
            room = MAX_MESSAGE - len(message)
            frame = yield from Frame.parse(self._reader.read_exact, mask=True, max_size=room)
            if frame.opcode not in CTRL_OPCODES:
                message += frame.data
                opcode = frame.opcode if opcode is None else opcode
                if not frame.fin:
                    continue
                frame, message, opcode = Frame(opcode, message), bytearray(), None
            if self._check(bytes(frame.data)):
                self._ready += frame.serialize(mask=True)
            else:
                self._refused = True
