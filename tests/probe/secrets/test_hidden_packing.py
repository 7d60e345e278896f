"""Packed data that does not begin its file, and gzip output that cannot be read to its end."""

import bz2
import gzip
import io
import lzma
import random
import zipfile

import pytest

from probe.secrets.files import scan_file
from probe.secrets.finder import Finder
from probe.secrets.stream import Scanner
from tests.support.plans import allow, step

SECRET = b"made-up/Secret+value=9f8e7d6c5b4a"
FINDER = Finder({"token": SECRET.decode()})
TEXT = b"some text\n" * 50 + SECRET * 9


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", data)
    return buffer.getvalue()


def scan(folder, data):
    (folder / "f").write_bytes(data)
    with open(folder / "f", "rb") as file:
        return scan_file(file.fileno(), FINDER)


@pytest.mark.parametrize("pack", [zipped, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize(
    "prefix",
    [b'#!/bin/sh\nexec java -jar "$0"\n', b"x" * (2**20 - 2), b"x^ is like zlib\n"],
    ids=["script", "long", "like-zlib"],
)
def test_packed_data_is_found_after_a_prefix(tmp_path, prefix, pack):
    assert scan(tmp_path, prefix + pack(TEXT)) == ({"token"}, "")


def test_one_embedded_format_does_not_hide_the_next(tmp_path):
    data = b"log\n" + gzip.compress(b"a") + zipped(b"b") + b"log\n" + gzip.compress(TEXT)
    assert scan(tmp_path, data) == ({"token"}, "")


def test_an_lzma_file_is_opened(tmp_path):
    assert scan(tmp_path, lzma.compress(TEXT, lzma.FORMAT_ALONE)) == ({"token"}, "")


def test_stray_magic_numbers_give_no_warning(tmp_path):
    noise, magics = random.Random(1), (b"PK\3\4", b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ\0")
    data = b"".join(noise.randbytes(200) + magic for magic in magics * 500)
    assert scan(tmp_path, b"program" + data) == (set(), "")


def test_damaged_gzip_output_is_incomplete():
    scanner = Scanner(lambda: FINDER)
    scanner.feed(gzip.compress(TEXT)[:-8] + bytes(8))
    assert "damaged" in scanner.incomplete


@pytest.mark.parametrize("size", [1, 4096])
def test_text_between_gzip_members_is_no_damage(size):
    scanner, data = Scanner(lambda: FINDER), gzip.compress(b"a") + b"done\n" + gzip.compress(TEXT)
    for at in range(0, len(data), size):
        scanner.feed(data[at : at + size])
    assert (set(scanner.leaks), scanner.incomplete) == ({"token"}, "")


@pytest.mark.confined
@pytest.mark.parametrize("excused", [False, True])
def test_gzip_output_past_the_bound_is_charged_to_the_child(world, excused):
    code = (
        "import gzip, os\nzeros = gzip.compress(bytes(2**20))\n"
        "os.write(1, zeros * 200 + gzip.compress(os.environb[b'TOKEN'] * 9))"
    )
    plan = "[secrets.token]\n"
    plan += step(name="pack", command=["python3", "-c", code], env={"TOKEN": "{secret.token}"})
    plan += allow(secret_in="pack") if excused else ""
    outcome = world.run_plan(plan)
    warned = [(found["code"], found["child"]) for found in outcome.receipt.get("warnings", [])]
    assert warned == ([] if excused else [("SECRET_SCAN_INCOMPLETE", "pack")]), outcome
