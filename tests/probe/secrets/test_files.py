import bz2
import gzip
import io
import lzma
import os
import random
import sqlite3
import tarfile
import tracemalloc
import zipfile
import zlib
from contextlib import closing

import pytest

from probe.secrets import archives, bounds, files
from probe.secrets.files import scan_file
from probe.secrets.finder import Finder
from probe.secrets.stream import CHUNK

TOKEN = b"Jx3k9-QvT7bLm_2ZpR8sWc4YhN6dFg1AeU0oIi5KtBy"
FINDER = Finder({"s": TOKEN.decode()})
FOUND, CLEAN = ({"s"}, ""), (set(), "")
FILLER = random.Random(1).randbytes(60_000).hex().encode()


@pytest.fixture
def scan(tmp_path):
    def scan(data, **options):
        (tmp_path / "file").write_bytes(data)
        with (tmp_path / "file").open("rb") as file:
            return scan_file(file.fileno(), FINDER, **options)

    return scan


class Pipe(io.BytesIO):
    """A zip that is written here has its sizes after the data."""

    def seek(self, *_):
        raise OSError


def zipped(*members, method=zipfile.ZIP_DEFLATED, kind=io.BytesIO):
    with zipfile.ZipFile(out := kind(), "w", method) as archive:
        for number, data in enumerate(members):
            archive.writestr(f"m{number}", data)
    return out.getvalue()


def tarred(*members):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for number, data in enumerate(members):
            entry = tarfile.TarInfo("long" * 40 + str(number))
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


def database(value, *statements):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        for statement in statements or ["create table t(x)"]:
            connection.execute(statement)
        connection.execute("insert into t values (?)", [value])
        return connection.serialize()


PACKINGS = {
    "gzip": gzip.compress,
    "gzip members": lambda d: gzip.compress(d[:-60]) + bytes(9) + gzip.compress(d[-60:]),
    "gzip cut short": lambda d: gzip.compress(d + FILLER)[:-9000],
    "zlib": zlib.compress,
    "zlib streams": lambda d: zlib.compress(FILLER) + zlib.compress(d),
    "bzip2": lambda d: bz2.compress(FILLER) + bz2.compress(d),
    "xz": lambda d: lzma.compress(FILLER) + lzma.compress(d),
    "zip": lambda d: zipped(FILLER, b"", d),
    "zip bzip2": lambda d: zipped(FILLER, d, method=zipfile.ZIP_BZIP2),
    "zip lzma": lambda d: zipped(FILLER, d, method=zipfile.ZIP_LZMA),
    "zip streamed": lambda d: zipped(FILLER, d, kind=Pipe),
    "zip without index": lambda d: zipped(d, FILLER)[:-9000],
    "zip application": lambda d: b"#!/usr/bin/env python3\n" + zipped(d),
    "jar in a jar": lambda d: zipped(FILLER, zipped(d), method=zipfile.ZIP_STORED),
    "gzip in a streamed zip": lambda d: zipped(b"a", gzip.compress(d), method=0, kind=Pipe),
    "tar.gz": lambda d: gzip.compress(tarred(FILLER, d)),
    "gzip in a tar": lambda d: tarred(b"odd", gzip.compress(FILLER), gzip.compress(d)),
    "wheel in a tar.xz": lambda d: lzma.compress(tarred(zipped(d))),
    "gzip of UTF-16": lambda d: gzip.compress(d.decode().encode("utf-16")),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_packed_secret_is_found(scan, packing):
    data = PACKINGS[packing](FILLER + TOKEN + b"." * 40)
    assert TOKEN not in data
    assert scan(data) == FOUND
    assert scan(PACKINGS[packing](FILLER)) == CLEAN


def test_damaged_gzip_gives_what_can_be_read_and_says_so(scan):
    data = gzip.compress(FILLER + TOKEN)
    assert scan(data[:-8] + bytes(8)) == ({"s"}, bounds.DAMAGED)
    after_a_crash = gzip.compress(FILLER[:300])[:-40] + gzip.compress(TOKEN * 9)
    assert scan(after_a_crash).secrets == {"s"}


def test_a_header_that_a_block_cuts_is_not_passed_over_for_a_shorter_one_in_it(scan):
    data = zipped(FILLER + TOKEN)
    data = data[:14] + gzip.compress(b"")[:10] + data[24:]  # In place of its checksum and sizes.
    assert scan(b"." * (archives._BLOCK + archives.HEAD - 30) + data).secrets == {"s"}


def test_damage_counts_although_little_of_the_stream_follows_it(scan):
    data = gzip.compress(FILLER[: archives._BLOCK], compresslevel=0)
    assert scan(data[:-8] + bytes(8)) == (set(), bounds.DAMAGED)


def test_damaged_xz_says_so(scan):
    data = lzma.compress(FILLER + TOKEN)
    assert scan(data[:30_000] + bytes(99) + data[30_000:]) == (set(), bounds.DAMAGED)


def test_xz_that_wants_much_memory_is_not_opened(scan, monkeypatch):
    monkeypatch.setattr("probe.secrets.archives._XZ_MEMORY", 1000)
    assert "memory" in scan(lzma.compress(FILLER)).incomplete


@pytest.mark.parametrize(
    "magic",
    [
        *(b"\x1f\x8b\x08", b"\x1f\x8b\x08" + bytes(7), b"x\x9c", b"x^", b"BZh9", b"\xfd7zXZ\0"),
        *(b"PK\3\4", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"7z\xbc\xaf\x27\x1c"),
        *(b"SQLite format 3\0", b"SQLite format 3\0\2\0", b"\x37\x7f\x06\x82\0\0\0\0\0\0\2\0"),
        bytes(257) + b"ustar",
    ],
    ids=lambda magic: magic[-8:].hex(),
)
def test_a_file_that_only_begins_like_a_container_is_plain(scan, magic):
    for rest in (
        b"",
        bytes(5000),
        b" and then some words\n" * 99,
        random.Random(2).randbytes(9000),
    ):
        assert scan(magic + rest) == CLEAN
        assert scan(magic + rest + TOKEN) == FOUND


@pytest.mark.parametrize(
    ("name", "beginning"),
    [
        ("zstd", "28b52ffd045819000068690a343d5092"),
        ("lz4", "04224d186440a70300008068690a00000000"),
        ("7z", "377abcaf271c0004d1f2c3a40700000000000000"),
    ],
)
def test_a_format_that_cannot_be_opened_is_named(scan, name, beginning):
    data = bytes.fromhex(beginning)
    assert name in scan(data).incomplete
    secrets, incomplete = scan(zipped(data, FILLER + TOKEN))
    assert (secrets, name in incomplete) == ({"s"}, True)


@pytest.mark.parametrize("frame", ["0c58190000", "04581f0000"], ids=["flag", "block type"])
def test_a_zstd_frame_with_a_reserved_value_is_plain(scan, frame):
    assert scan(bytes.fromhex(f"28b52ffd{frame}68690a343d5092")) == CLEAN


def test_a_zip_member_that_cannot_be_opened_does_not_hide_the_next(scan):
    data = zipped(FILLER, FILLER + TOKEN)
    assert scan(data[:6] + b"\1" + data[7:]) == ({"s"}, bounds.ENCRYPTED)
    secrets, incomplete = scan(data[:8] + bytes([93]) + data[9:])
    assert (secrets, "method" in incomplete) == ({"s"}, True)


def test_a_bomb_is_dropped_in_little_memory_and_the_plain_rest_is_searched(scan):
    data = bz2.compress(bytes(2**23)) * 5000 + TOKEN
    tracemalloc.start()
    try:
        assert scan(data) == ({"s"}, bounds.TOO_LARGE)
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [zipped, tarred, lambda *d: b"".join(map(gzip.compress, d))])
def test_members_are_counted(scan, monkeypatch, pack):
    monkeypatch.setattr(bounds, "MAX_MEMBERS", 20)
    assert scan(pack(*[b"a"] * 10)) == CLEAN
    assert scan(pack(*[b"a"] * 21)).incomplete == bounds.TOO_MANY


def test_layers_are_counted(scan):
    data = FILLER + TOKEN
    for _ in range(bounds.MAX_LAYERS):
        data = gzip.compress(data)
    assert scan(data) == FOUND
    assert scan(gzip.compress(data)) == (set(), bounds.TOO_DEEP)


def test_the_deadline_stops_unpacking_alone(scan):
    assert scan(gzip.compress(FILLER + TOKEN), deadline=0) == (set(), bounds.TOO_SLOW)
    assert scan(FILLER + TOKEN, deadline=0) == FOUND


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, bz2.compress, lambda _: tarred(*[b"a"] * 7)]
)
def test_the_caller_can_stop_it_between_chunks_and_members(scan, pack):
    calls = []

    def check():
        calls.append(1)
        if len(calls) == 6:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        scan(pack(bytes(7 * 2**20)), check=check)


def test_it_starts_where_told_skips_holes_and_leaves_the_descriptor(tmp_path):
    with (tmp_path / "file").open("wb+", buffering=0) as file:
        file.write(TOKEN)
        file.truncate(2**40)
        assert scan_file(file.fileno(), FINDER, start=1) == CLEAN
        os.pwrite(file.fileno(), TOKEN, 2**39)
        assert scan_file(file.fileno(), FINDER, start=1) == FOUND
        assert file.tell() == len(TOKEN)


@pytest.mark.parametrize(
    "statements",
    [
        ["create table t(x)"],
        ["create table t(x primary key) without rowid"],
        ["pragma encoding = 'UTF-16be'", "create table t(x)"],
        ["pragma auto_vacuum = full", "create table t(x)"],
    ],
    ids=["table", "index", "wide", "vacuumed"],
)
def test_a_value_is_found_wherever_sqlite_splits_it(scan, statements):
    split = 0
    for before in range(0, 1500, 19):
        value = "x" * before + TOKEN.decode() + "y" * (1500 - before)
        data = database(value, "pragma page_size = 512", *statements)
        split += not FINDER.leaks(data)
        assert scan(data) == scan(gzip.compress(data)) == FOUND, before
    assert split > 2


def split_then(rest):
    """A database in which the secret crosses two pages, and at least `rest` bytes follow it."""
    for before in range(0, 1500, 19):
        value = "x" * before + TOKEN.decode() + "y" * (rest - before)
        if TOKEN not in (data := database(value, "pragma page_size = 512", "create table t(x)")):
            return data
    raise AssertionError("SQLite never split it")


def test_a_split_value_is_found_at_the_start_of_a_large_database(scan):
    assert scan(split_then(2 * CHUNK)) == FOUND


def test_what_was_joined_before_a_bound_is_still_searched(scan, monkeypatch):
    monkeypatch.setattr(bounds, "UNPACKED_BYTES", 10_000)
    monkeypatch.setattr(bounds, "UNPACKED_RATIO", 0)
    assert scan(split_then(50_000)) == ({"s"}, bounds.TOO_LARGE)


def test_a_log_is_searched_for_values_that_were_replaced(scan, tmp_path):
    split = 0
    for before in range(0, 1500, 19):
        with closing(sqlite3.connect(tmp_path / f"{before}", isolation_level=None)) as connection:
            connection.executescript(
                "pragma page_size = 512; pragma journal_mode = wal; pragma synchronous = off;"
                "create table t(x); insert into t values ('first')"
            )
            for middle in (b"a" * len(TOKEN), TOKEN, b"b" * len(TOKEN)):
                value = b"x" * before + middle + b"y" * (1500 - before)
                connection.execute("update t set x = ?", [value])
            data = (tmp_path / f"{before}-wal").read_bytes()
        split += TOKEN not in data
        assert scan(data) == FOUND, before
    assert split > 2


def test_a_loop_of_overflow_pages_ends(scan):
    data = database("x" * 1500, "pragma page_size = 512", "create table t(x)")
    assert scan(data[:-512] + (3).to_bytes(4) + data[-508:]) == CLEAN


def test_a_database_past_its_bounds_says_so(scan, monkeypatch):
    data = database("x" * 50_000)
    monkeypatch.setattr(files, "MAX_PACKED_DATABASE", 9000)
    assert scan(gzip.compress(data)).incomplete == bounds.TOO_LARGE
    monkeypatch.setattr("probe.secrets.sqlite.MAX_PAGES", 3)
    assert scan(data).incomplete == bounds.TOO_LARGE


def test_a_files_own_bytes_are_scanned_to_the_end_after_unpacking_has_stopped(scan):
    data = gzip.compress(b"text") + b"." * (2 * CHUNK) + TOKEN
    assert scan(data, deadline=0) == ({"s"}, bounds.TOO_SLOW)
