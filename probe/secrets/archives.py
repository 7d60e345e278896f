"""Recognises compressed data and archives by their content, and unpacks them as streams.

Archives are read from the front, header by header. Unlike `zipfile` and `tarfile`, that needs
no index and no seeking, and holds little in memory whatever a header claims. So it also reads
an archive that was cut short, or that lies inside another.
"""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from probe.secrets.bounds import DAMAGED, ENCRYPTED, Bounds
from probe.secrets.source import Source
from probe.secrets.stream import CHUNK, GZIP

if TYPE_CHECKING:
    from bz2 import BZ2Decompressor
    from lzma import LZMADecompressor

#: How much of its beginning shows what a file is.
HEAD = 512
_BLOCK = 32 * 1024
#: Data that fails before it has given this many bytes only began like compressed data.
_GENUINE = 256
_XZ_MEMORY = 256 * 1024 * 1024

_BZIP2, _XZ, _ZIP = b"BZh", b"\xfd7zXZ\0", b"PK\3\4"
#: A zip member's local header (APPNOTE 4.3.7): version, flags, method, and three lengths.
_ZIP_HEADER = struct.Struct("<4xBxHH8xI4xHH")
_ZIP_STORED, _ZIP_DEFLATE, _ZIP_BZIP2, _ZIP_LZMA = 0, 8, 12, 14
_ZIP_METHODS = {0, 1, 6, 8, 9, 12, 14, 93, 95, 98, 99}
#: An .lzma file has no magic number: properties, dictionary size, length (or unknown), a zero.
_LZMA = rb"[\0-\xe0]\0.{3}\xff{8}\0|\x5d\0(?:\0..|.\0\0)(?!\0{4}).{4}\0{5}"
#: Whole headers, because amid other data a magic number alone turns up by chance.
_EMBEDDED = (
    rb"PK\x03\x04[\x0a-\x3f].{3}[\0\x08\x09\x0c\x0e\x5d\x5f\x62\x63]\0.{17}[\0-\x03]..[^\0-\x1f]",
    rb"\x1f\x8b\x08[\0-\x1f].{4}[\0\x02\x04][\0-\x13\xff]",
    rb"BZh[1-9]1AY&SY",
    rb"\xfd7zXZ\0\0[\0\x01\x04\x0a]",
)
_CLOSED_FORMATS = {
    "lz4": rb"\x04\x22\x4d\x18[\x40-\x7f][\x40\x50\x60\x70]",
    "7z": rb"7z\xbc\xaf\x27\x1c\x00[\x02-\x04].{9}\0{3}",
    "rar": rb"Rar!\x1a\x07(?:\x00..\x73|\x01\x00.{5}\x01)",
    "lzip": rb"LZIP\x01.\x00",
}


class Member(NamedTuple):
    chunks: Iterator[bytes]
    #: False if these very bytes stand in the archive, and so have been searched with it.
    unpacked: bool = True


Opener = Callable[[Source, Bounds], Iterator[Member]]


def opener_for(head: bytes) -> Opener | None:
    """Choose the unpacker for data that begins with `head`. Read its members in order."""
    if head[257:262] == b"ustar":
        return _tar
    if head.startswith(_ZIP):
        return _zip
    if re.match(_LZMA, head, re.S):
        return _lzma
    if head.startswith((GZIP, _BZIP2, _XZ)) or _is_zlib(head):
        return _compressed
    return None


def skip_to_embedded(source: Source) -> bool:
    """Move to the next packed data, such as a zip after a script. Says whether there is any."""
    while block := source.peek(_BLOCK + HEAD):
        starts = [
            found.start() for header in _EMBEDDED if (found := re.search(header, block, re.S))
        ]
        if starts and min(starts) < _BLOCK:
            source.read(min(starts))
            return True
        source.read(_BLOCK)
    return False


def embedded(source: Source, bounds: Bounds) -> Iterator[Member]:
    """Unpack what `skip_to_embedded` found, and leave the data after it unread."""
    if source.peek(len(_ZIP)) == _ZIP:
        yield from _zip_member(source, bounds)
    else:
        yield Member(_adjacent(source, bounds))


def closed_format(head: bytes) -> str | None:
    """The name of the format, if it is one that we know and cannot open."""
    if _is_zstd(head):
        return "zstd"
    return next((n for n, magic in _CLOSED_FORMATS.items() if re.match(magic, head, re.S)), None)


def _is_zlib(head: bytes) -> bool:
    """Whether it begins with a zlib header (RFC 1950, section 2.2)."""
    return len(head) > 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0


def _is_zstd(head: bytes) -> bool:
    """Whether it begins with a zstd frame header and first block (RFC 8878, section 3.1.1)."""
    if len(head) < 9 or not head.startswith(b"\x28\xb5\x2f\xfd") or head[4] & 0x18:
        return False
    single_segment = head[4] >> 5 & 1
    at = 6 - single_segment + (0, 1, 2, 4)[head[4] & 3] + (single_segment, 2, 4, 8)[head[4] >> 6]
    block = int.from_bytes(head[at : at + 3], "little")
    return block >> 1 & 3 != 3 and 0 < block >> 3 <= 128 * 1024


def _tar(source: Source, bounds: Bounds) -> Iterator[Member]:
    while header := source.read(512):
        size = re.fullmatch(rb" *([0-7]+)[ \0]*", header[124:136])
        if size and header[257:262] == b"ustar":
            bounds.spend(members=1)
            length = int(size[1], 8)
            yield Member(source.take(length), unpacked=False)
            source.read(-length % 512)


def _zip(source: Source, bounds: Bounds) -> Iterator[Member]:
    while source.skip_to(_ZIP):
        yield from _zip_member(source, bounds)


def _zip_member(source: Source, bounds: Bounds) -> Iterator[Member]:
    if len(header := source.read(_ZIP_HEADER.size)) < _ZIP_HEADER.size:
        return
    bounds.spend(members=1)
    version, flags, method, size, name_size, extra_size = _ZIP_HEADER.unpack(header)
    if version > 63 or method not in _ZIP_METHODS or not name_size:
        return
    source.read(name_size + extra_size)
    if flags & 1:
        bounds.skip(ENCRYPTED)
    elif method == _ZIP_STORED:
        known = 0 < size < 0xFFFFFFFF
        yield Member(source.take(size) if known else source.until(_ZIP), unpacked=False)
    elif method == _ZIP_DEFLATE:
        yield Member(_inflate(source, bounds, wbits=-15))
    elif method == _ZIP_BZIP2:
        yield Member(_bunzip(source, bounds))
    elif method == _ZIP_LZMA:
        # With "size unknown" after its properties, it is the header of an .lzma file.
        yield Member(_unxz(source, bounds, header=source.read(9)[4:] + b"\xff" * 8))
    else:
        bounds.skip("it is a zip with a compression method that cannot be opened")


def _lzma(source: Source, bounds: Bounds) -> Iterator[Member]:
    yield Member(_unxz(source, bounds))


def _adjacent(source: Source, bounds: Bounds) -> Iterator[bytes]:
    """The content of the gzip, bzip2 or xz streams that begin here, with nothing between them."""
    for magic, unpack in ((GZIP, _inflate), (_BZIP2, _bunzip), (_XZ, _unxz)):
        while source.peek(len(magic)) == magic:
            bounds.spend(members=1)
            yield from unpack(source, bounds)


def _compressed(source: Source, bounds: Bounds) -> Iterator[Member]:
    yield Member(_streams(source, bounds))


def _streams(source: Source, bounds: Bounds) -> Iterator[bytes]:
    """The content of all the streams in a row, such as `gzip >> log.gz` leaves."""
    head = source.peek(HEAD)
    while _is_zlib(head) and _is_zlib(source.peek(3)):
        bounds.spend(members=1)
        yield from _inflate(source, bounds, wbits=15)
    for magic, unpack in ((GZIP, _inflate), (_BZIP2, _bunzip), (_XZ, _unxz)):
        while head.startswith(magic) and source.skip_to(magic):
            bounds.spend(members=1)
            yield from unpack(source, bounds)


def _inflate(source: Source, bounds: Bounds, wbits: int = 31) -> Iterator[bytes]:
    """One stream of gzip (`wbits` 31), zlib (15) or bare deflate (-15)."""
    import zlib

    stream, total = zlib.decompressobj(wbits), 0
    while not stream.eof:
        block, before = source.peek(_BLOCK), stream.copy()
        try:
            data = stream.decompress(block, CHUNK)
        except zlib.error:
            # The failed call took its output with it, so go up to the damage byte by byte.
            saved = bytearray()
            with suppress(zlib.error):
                for at in range(len(block)):
                    saved += before.decompress(block[at : at + 1])
            yield bytes(saved)
            # One text in 500 begins like zlib, so there an error shows nothing.
            if total + len(saved) >= _GENUINE and wbits != 15:
                bounds.skip(DAMAGED)
            bounds.spend(len(saved) + _BLOCK)
            source.read(1)
            return
        total += len(data)
        yield data
        bounds.spend(len(data))
        if len(block) < _BLOCK and len(data) < CHUNK and not stream.eof:
            # It was cut short. A stream that was added later may begin in this last block.
            source.read(1)
            return
        source.read(len(block) - len(stream.unused_data or stream.unconsumed_tail))


def _bunzip(source: Source, bounds: Bounds) -> Iterator[bytes]:
    import bz2

    return _decompress(source, bounds, bz2.BZ2Decompressor(), OSError)


def _unxz(source: Source, bounds: Bounds, header: bytes = b"") -> Iterator[bytes]:
    import lzma

    stream = lzma.LZMADecompressor(memlimit=_XZ_MEMORY)
    return _decompress(source, bounds, stream, lzma.LZMAError, header)


def _decompress(
    source: Source,
    bounds: Bounds,
    stream: "BZ2Decompressor | LZMADecompressor",
    failure: type[Exception],
    header: bytes = b"",
) -> Iterator[bytes]:
    """Unpack one bzip2 or xz stream, in small steps at first: an error loses a whole step."""
    block, total = b"", 0
    while not stream.eof:
        fresh = b""
        if stream.needs_input:
            source.read(len(block))
            if not (block := source.peek(_BLOCK)):
                return
            fresh, header = header + block, b""
        try:
            data = stream.decompress(fresh, min(total or 1, CHUNK))
        except failure as error:
            if "Memory" in str(error):  # lzma has one type for all its errors.
                bounds.skip("it needs too much memory to unpack")
            elif total:
                bounds.skip(DAMAGED)
            source.read(1)
            return
        total += len(data)
        yield data
        bounds.spend(len(data))
    source.read(max(1, len(block) - len(stream.unused_data)))
