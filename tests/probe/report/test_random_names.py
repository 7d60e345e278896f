"""What a program made up for one run is starred, and what it always writes is left alone."""

import random
import string

import pytest

from probe.report.random_names import outline, steadier, steady


@pytest.mark.parametrize(
    ("path", "starred"),
    [
        ("./.git/objects/ab/cdef01", "./.git/objects/*"),
        ("~/logs/2031-02-03T04_05_06_789Z-debug.log", "~/logs/*-debug.log"),
        ("~/s/0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f.json", "~/s/*.json"),
        ("~/c/0a1b2c3d4e.bin", "~/c/*.bin"),
        ("/tmp/tmpab_cd3ef/a", "/tmp/tmp*/a"),
        ("/tmp/pytest-of-someone/pytest-0", "/tmp/pytest-of-*/pytest-0"),
        ("/tmp/build-aB3xYz/aB3xYz", "/tmp/build-*/aB3xYz"),
        ("/tmp/lock.71", "/tmp/lock.*"),
        ("~/.config/deadbeef/python3.11/sha256.txt", "~/.config/deadbeef/python3.11/sha256.txt"),
    ],
)
def test_a_made_up_part_is_starred(path, starred):
    assert steady(path, is_transient=False) == starred


def test_more_is_starred_in_a_file_that_did_not_last():
    assert [steady("./a.aB3xYz", gone) for gone in (False, True)] == ["./a.aB3xYz", "./a.*"]


def test_a_lock_also_stars_an_ending_in_tmp_that_looks_like_a_word():
    assert steady("/tmp/profile-banana/a-banana", False) == "/tmp/profile-banana/a-banana"
    assert steadier("/tmp/profile-banana/a-banana") == "/tmp/profile-*/a-banana"
    assert steadier("~/profile-banana") == "~/profile-banana"


@pytest.mark.parametrize(
    ("name", "letters", "count", "wanted"),
    [
        ("index{}", string.ascii_lowercase + string.digits + "_", 8, "*"),
        ("sed{}", string.ascii_letters + string.digits, 6, "*"),
        (".notes.{}.tmp", string.ascii_letters + string.digits, 6, ".notes.*.tmp"),
        ("a-{}.json", string.hexdigits, 16, "a-*.json"),
        ("run.{}", string.digits, 1, "run.*"),
    ],
)
def test_every_name_that_could_be_drawn_has_one_outline(name, letters, count, wanted):
    draw = random.Random(1)
    names = (name.format("".join(draw.choices(letters, k=count))) for _ in range(2000))
    assert {outline(steady(f"./folder/{one}", True)) for one in names} == {f"./folder/{wanted}"}
