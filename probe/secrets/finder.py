"""Locates secrets in a piece of text. It does no I/O, and keeps no state between calls."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from probe.secrets.forms import escapable, spellings

_COLOUR = rb"\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B)"
#: What may stand between two characters of a secret: blanks, colours, JSON's line breaks.
_BLANK, _ESCAPE = rb"[ \t\r\n]", rb"\\[nr]|" + _COLOUR
_FILLER = _BLANK + b"+|" + _ESCAPE
#: Any amount of filler. It can match a text in one way only, which keeps a failing match linear.
_GAP = b"%s*(?:(?:%s)%s*)*" % (_BLANK, _ESCAPE, _BLANK)
_CUT_FILLER = re.compile(rb"(?:\\|\x1b(?:\(|\[[0-9;:?]{0,32})?)\Z")
#: A secret that a logger wraps has a piece at least this long on some line.
ANCHOR = 8
#: A piece this long is masked even if the rest never comes.
REVEALING = 16
#: The widest margin that a logger puts around a wrapped line.
MARGIN = 400
#: Text in UTF-16 or UTF-32, of either byte order, shows as every second or fourth byte.
#: These are the (offset, width) of each such view.
_WIDE_VIEWS = [(offset, width) for width in (2, 4) for offset in range(width)]


class Hit(NamedTuple):
    """The stretches to mask. `secret` is None for a piece that proves no leak."""

    spans: list[tuple[int, int]]
    secret: str | None
    #: Bytes to a character, so that the mask can be written in the text's own encoding.
    width: int = 1


def without_colour(data: bytes) -> bytes:
    return re.sub(_COLOUR, b"", data) if b"\x1b" in data else data


def squeeze(data: bytes) -> bytes:
    if b"\\" in data or b"\x1b" in data:
        data = re.sub(_ESCAPE, b"", data)
    return data.translate(None, b" \t\r\n")


class Finder:
    def __init__(self, secrets: Mapping[str, str], label: bytes = b"[secret]") -> None:
        #: What a secret is replaced with.
        self.label = label
        self._plain = {name: os.fsencode(value.strip()) for name, value in secrets.items()}
        self._spellings = {
            solid: name
            for name, value in secrets.items()
            for spelling in spellings(os.fsencode(value)) | spellings(self._plain[name])
            if (solid := squeeze(spelling))
        }
        self._escaped = {name: e for name, v in self._plain.items() if (e := escapable(v))}
        self._ascii = all(value.isascii() for value in secrets.values())
        self.longest = max(map(len, self._spellings), default=0)

    def hits(self, data: bytes) -> list[Hit]:
        if not self._may_be_wide(data):
            return _distinct(self._narrow_hits(data))
        # Wide ASCII is the same text with zero bytes added, so one search rules out every view.
        if self._ascii and not self._narrow_hits(data.translate(None, b"\0")):
            return []
        found = self._narrow_hits(data)
        for offset, width in _WIDE_VIEWS:
            for hit in self._narrow_hits(data[offset::width]):
                spans = [(offset + a * width, offset + (b - 1) * width + 1) for a, b in hit.spans]
                found.append(Hit(spans, hit.secret, width))
        return _distinct(found)

    def reach(self, data: bytes) -> int:
        """How many bytes at the end of `data` can be part of a secret that ends later."""
        return (2 * self.longest + 8 * MARGIN) * (4 if self._may_be_wide(data) else 1)

    def leaks(self, data: bytes) -> set[str]:
        return {hit.secret for hit in self.hits(data) if hit.secret}

    def mask(self, text: str) -> str:
        data = text.encode(errors="surrogateescape")
        return blank(data, self.hits(data), 0, len(data), self.label).decode(
            errors="surrogateescape"
        )

    def unfinished(self, data: bytes) -> tuple[int, int]:
        """Where the beginning of a secret starts at the end of `data`, and how long it is."""
        cut, longest = self._narrow_unfinished(data)
        base = max(0, len(data) - self.reach(data))
        for offset, width in _WIDE_VIEWS if self._may_be_wide(data[base:]) else ():
            start, length = self._narrow_unfinished(data[base + offset :: width])
            if length:
                cut, longest = min(cut, base + offset + start * width), max(longest, length)
        return cut, longest

    def _may_be_wide(self, data: bytes) -> bool:
        return b"\0" in data or not self._ascii

    def _narrow_hits(self, data: bytes) -> list[Hit]:
        solid = squeeze(data)
        found = []
        for spelling, name in self._spellings.items():
            if spelling in solid:
                found += [Hit([span], name) for span in _spread(spelling, data)]
        for name, (stretch, pattern) in self._escaped.items():
            if stretch in data:
                found += [Hit([match.span()], name) for match in re.finditer(pattern, data)]
        for name, value in self._plain.items():
            found += _wrapped(name, value, data)
        return found

    def _narrow_unfinished(self, data: bytes) -> tuple[int, int]:
        start = max(0, len(data) - 2 * self.longest - MARGIN)
        if cut_filler := _CUT_FILLER.search(data, start):
            data = data[: cut_filler.start()]
        tail, length = squeeze(data[start:]), 0
        for spelling in self._spellings:
            at = tail.find(spelling[:1], max(0, len(tail) - len(spelling) + 1))
            while at >= 0 and not spelling.startswith(tail[at:]):
                at = tail.find(spelling[:1], at + 1)
            length = max(length, len(tail) - at if at >= 0 else 0)
        if not length:
            return len(data), 0
        pieces = re.compile(_FILLER + b"|(.)", re.DOTALL).finditer(data, start)
        return [piece.start() for piece in pieces if piece[1]][-length], length


def blank(data: bytes, hits: Iterable[Hit], start: int, end: int, label: bytes) -> bytes:
    """`data[start:end]` with each hit replaced."""
    pieces: list[bytes] = []
    for first, last, width in sorted((*span, hit.width) for hit in hits for span in hit.spans):
        if last > start and first < end:
            mask = bytes(width - 1).join(bytes([byte]) for byte in label)
            pieces += [data[start:first], mask] if first >= start or not pieces else []
            start = last
    return b"".join([*pieces, data[start:end]])


def _distinct(hits: list[Hit]) -> list[Hit]:
    """Count overlapping hits of one secret once. All are kept, so that all are masked."""
    ends: dict[str | None, int] = {}
    distinct = []
    for hit in sorted(hits, key=lambda hit: hit.spans[0]):
        again = hit.spans[0][0] < ends.get(hit.secret, 0)
        ends[hit.secret] = max(hit.spans[-1][1], ends.get(hit.secret, 0))
        distinct.append(hit._replace(secret=None) if again else hit)
    return distinct


def _spread(spelling: bytes, data: bytes) -> Iterator[tuple[int, int]]:
    pattern = _GAP.join(re.escape(bytes([byte])) for byte in spelling)
    return (match.span() for match in re.finditer(pattern, data))


def _wrapped(name: str, value: bytes, data: bytes) -> Iterator[Hit]:
    """Find `value` cut over consecutive lines that have other text in their margins."""
    seen: set[tuple[int, int]] = set()
    for offset in {0, (len(value) - ANCHOR) // 2, len(value) - ANCHOR}:
        anchor, at = value[offset : offset + ANCHOR], -1
        # Filler such as `00000000` would match at every offset of a run of it.
        while len(set(anchor)) > 2 and (at := data.find(anchor, at + 1)) >= 0:
            before = _shared(data[max(0, at - offset) : at][::-1], value[:offset][::-1])
            after = _shared(data[at : at + len(value) - offset], value[offset:])
            span, head, rest = (at - before, at + after), offset - before, offset + after
            if span in seen:
                continue
            spans = [
                *_before(value[:head], data, span[0]),
                span,
                *_after(value[rest:], data, span[1]),
            ]
            length = sum(last - first for first, last in spans)
            if length == len(value) or length >= REVEALING:
                seen.update(spans)
                yield Hit(spans, name if length == len(value) else None)


def _after(rest: bytes, data: bytes, at: int) -> list[tuple[int, int]]:
    """The stretches that spell as much of `rest` as follows `at`, a piece to a line."""
    spans = []
    while rest:
        line_end = data.find(b"\n", at, at + MARGIN)
        if line_end < 0 or data[at : at + 1].isalnum():
            break
        line = data[line_end + 1 : line_end + MARGIN + len(rest)].partition(b"\n")[0]
        # A piece starts a word, or follows the `m` that ends a colour code.
        starts = (m.start() for m in re.finditer(rb"(?<![^\Wm_])" + re.escape(rest[:1]), line))
        size, start = max(((_shared(line[s:], rest), s) for s in starts), default=(0, 0))
        if size < min(len(rest), 4):
            break
        at, rest = line_end + 1 + start + size, rest[size:]
        spans.append((at - size, at))
    return spans


def _before(head: bytes, data: bytes, at: int) -> list[tuple[int, int]]:
    if not head:
        return []
    spans = _after(head[::-1], data[max(0, at - 4 * MARGIN - 2 * len(head)) : at][::-1], 0)
    return [(at - last, at - first) for first, last in reversed(spans)]


def _shared(first: bytes, second: bytes) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))
