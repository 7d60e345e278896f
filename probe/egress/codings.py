"""Undoes a body's content codings as it arrives, in pieces of bounded size."""

import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any

from probe.egress.http1 import Unreadable
from probe.secrets.stream import UNPACKED_BYTES, UNPACKED_RATIO

MAX_CODINGS = 4
DAMAGED = "its compressed body is damaged"
BOMB = "its body unpacks to more than the limit"
_PIECE = 256 * 1024
#: A window of 8 MiB, the most that RFC 9659 lets a sender use.
_ZSTD_WINDOW_LOG = 23


class _Layer:
    #: The data so far is whole.
    complete = True

    def decode(self, data: bytes) -> Iterator[bytes]:
        raise NotImplementedError


class _Deflate(_Layer):
    """Gzip, with any number of members; zlib; or bare deflate, which some senders use for it."""

    _member: Any = None

    def decode(self, data: bytes) -> Iterator[bytes]:
        text = b""
        while data or (len(text) == _PIECE and not self.complete):
            if self.complete:
                has_header = data[0] == 0x1F or data[0] & 0x8F == 0x08
                self._member = zlib.decompressobj(wbits=47 if has_header else -15)
            try:
                text = self._member.decompress(data, _PIECE)
            except zlib.error:
                raise Unreadable(DAMAGED) from None
            self.complete = self._member.eof
            data = self._member.unused_data if self.complete else self._member.unconsumed_tail
            yield text


class _Brotli(_Layer):
    def __init__(self) -> None:
        import brotli

        self._decoder, self._error = brotli.Decompressor(), brotli.error

    def decode(self, data: bytes) -> Iterator[bytes]:
        try:
            while text := self._decoder.process(data, output_buffer_limit=_PIECE):
                data = b""
                yield text
        except self._error:
            raise Unreadable(DAMAGED) from None
        self.complete = self._decoder.is_finished()


class _Zstd(_Layer):
    _frame: Any = None

    def __init__(self) -> None:
        home = "compression" if sys.version_info >= (3, 14) else "backports"
        self._zstd = import_module(f"{home}.zstd")

    def decode(self, data: bytes) -> Iterator[bytes]:
        while data or not (self.complete or self._frame.needs_input):
            if self.complete:
                limit = {self._zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}
                self._frame = self._zstd.ZstdDecompressor(options=limit)
            try:
                text = self._frame.decompress(data, _PIECE)
            except self._zstd.ZstdError:
                raise Unreadable(DAMAGED) from None
            self.complete = self._frame.eof
            data = self._frame.unused_data if self.complete else b""
            yield text


_LAYERS: dict[bytes, Callable[[], _Layer]] = {
    b"gzip": _Deflate,
    b"x-gzip": _Deflate,
    b"deflate": _Deflate,
    b"br": _Brotli,
    b"zstd": _Zstd,
}


class Decoder:
    """Its methods raise Unreadable."""

    def __init__(self, codings: Sequence[bytes]) -> None:
        if len(codings) > MAX_CODINGS or not _LAYERS.keys() >= set(codings):
            raise Unreadable("its body has a content coding that cannot be undone")
        self._layers = [_LAYERS[coding]() for coding in reversed(codings)]
        self._room = UNPACKED_BYTES

    def decode(self, data: bytes) -> Iterator[bytes]:
        self._room += UNPACKED_RATIO * len(data)
        return self._through(0, data)

    def finish(self) -> None:
        if not all(layer.complete for layer in self._layers):
            raise Unreadable(DAMAGED)

    def _through(self, depth: int, data: bytes) -> Iterator[bytes]:
        if depth == len(self._layers):
            yield data
            return
        for text in self._layers[depth].decode(data):
            self._room -= len(text)
            if self._room < 0:
                raise Unreadable(BOMB)
            if text:
                yield from self._through(depth + 1, text)
