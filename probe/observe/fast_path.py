"""Drives `fast_path.c`, which clears one plain call after another as the shortcut would."""

import ctypes
import os
import select
import struct
from collections.abc import Collection, Iterable
from ctypes import addressof, c_char_p, c_int64, c_uint64, c_void_p
from functools import cache

from probe.kernel import lookup
from probe.kernel.architecture import SHARED
from probe.kernel.bpf import WRITING
from probe.kernel.seccomp import NOTIFICATION
from probe.kernel.syscalls import TRAPPED
from probe.observe.call import ObservedJob
from probe.observe.journal import Journal, state_of
from probe.observe.shortcut import KEEPING_CONTENT, Shortcut, may_clear

#: A batch goes to the journal when it has this many notes, or bytes of paths.
NOTE_ROOM, PATH_ROOM = 512, 65_536

# These follow the structures of the same names in the C source.
_CALL, _NOTE, _POLLFD = struct.Struct("10q"), struct.Struct("7q"), struct.Struct("ihh")
_NONE = -1


class _Prefix(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("length", c_int64))


class _Area(ctypes.Structure):
    _fields_ = (("path", _Prefix), ("clearable", c_int64), ("shown", c_int64))


class _Rules(ctypes.Structure):
    _fields_ = (
        ("calls", c_char_p),
        ("call_count", c_int64),
        ("areas", ctypes.POINTER(_Area)),
        *((name, ctypes.POINTER(_Prefix)) for name in ("inside", "watched", "twins")),
        ("track_secrets", c_int64),
        *((name, c_int64) for name in ("openat2", "writing", "truncating", "unnamed", "mapping")),
        ("how", c_char_p),
        ("how_size", c_int64),
    )


class _Batch(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("notes", "paths")),
        *((name, c_int64) for name in ("note_room", "path_room", "note_count", "path_bytes")),
        *((name, c_int64) for name in ("received", "answered")),
        *((name, c_uint64) for name in ("first", "last")),
        ("call", c_void_p),
    )


class FastPath:
    def __init__(self, library: ctypes.CDLL, shortcut: Shortcut, journal: Journal) -> None:
        self._serve, self._journal = library.probe_serve, journal
        self._areas = [area for area, _ in shortcut.areas]
        areas = [
            _Area(_prefix(os.fsencode(area.path)), clearable, bool(area.shown))
            for area, clearable in shortcut.areas
        ]
        rules = _Rules(
            calls=_calls(),
            call_count=len(_calls()) // _CALL.size,
            areas=(_Area * (len(areas) + 1))(*areas),
            inside=_prefixes([shortcut.inside]),
            watched=_prefixes(shortcut.watched),
            twins=_prefixes(shortcut.twins),
            track_secrets=shortcut.track_secrets,
            openat2=SHARED["openat2"],
            writing=WRITING,
            truncating=os.O_TRUNC,
            unnamed=os.O_TMPFILE,
            mapping=shortcut.mapping,
            how=lookup.HOW,
            how_size=len(lookup.HOW),
        )
        self._notes = ctypes.create_string_buffer(NOTE_ROOM * _NOTE.size)
        self._paths = ctypes.create_string_buffer(PATH_ROOM)
        self._call = ctypes.create_string_buffer(NOTIFICATION.size)
        self._batch = _Batch(addressof(self._notes), addressof(self._paths), NOTE_ROOM, PATH_ROOM)
        self._batch.call = addressof(self._call)
        self._given = ctypes.byref(rules), ctypes.byref(self._batch)

    def receive(self, job: ObservedJob, watched: Collection[int]) -> tuple[int, ...] | None:
        """Like `Listener.receive`, but for the job's first call that is not plain.

        After a plain call it waits for the next, but returns None if nothing is `watched`, or once
        another of those descriptors is ready. The journal is up to date whenever it returns.
        """
        listener, batch = job.listener, self._batch
        own = listener.descriptor
        polled = [_POLLFD.pack(own, select.POLLIN, 0)]
        polled += [_POLLFD.pack(other, select.POLLIN, 0) for other in watched if other != own]
        array = ctypes.create_string_buffer(b"".join(polled))
        result = self._serve(*self._given, array, len(polled) if watched else 0, job.keeper)
        if batch.received:
            listener.count(batch.first, batch.last, batch.answered)
        if batch.note_count:
            self._tell_journal(job.number)
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return NOTIFICATION.unpack(self._call) if result else None

    def _tell_journal(self, job: int) -> None:
        batch, areas, note = self._batch, self._areas, self._journal.before_seen_change
        paths = os.fsdecode(ctypes.string_at(self._paths, batch.path_bytes - 1)).split("\0")
        notes = _NOTE.iter_unpack(ctypes.string_at(self._notes, batch.note_count * _NOTE.size))
        for path, (area, mode, user, group, size, seconds, rest) in zip(paths, notes, strict=True):
            state = state_of(mode, user, group, size, seconds * 10**9 + rest) if mode else None
            note(job, areas[area], path, state)


@cache
def _calls() -> bytes:
    """A row for each call's number."""
    table = bytearray(_CALL.size * (max(TRAPPED) + 1))
    for number, call in TRAPPED.items():
        if may_clear(call):
            first, last = call.operands[0], call.operands[-1]
            positions = (first.folder, last.folder, first.path, last.path, call.flags)
            _CALL.pack_into(
                table,
                number * _CALL.size,
                len(call.operands),
                *(_NONE if position is None else position for position in positions),
                call.implied_flags,
                call.family == "open",
                call.family == "rename",
                call.family in KEEPING_CONTENT,
            )
    return bytes(table)


def _prefix(text: bytes) -> _Prefix:
    return _Prefix(text, len(text))


def _prefixes(texts: Iterable[bytes]) -> "ctypes.Array[_Prefix]":
    listed = list(map(_prefix, texts))
    return (_Prefix * (len(listed) + 1))(*listed)
