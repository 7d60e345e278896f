"""Which part of a file under a `write` allowance is the run's, and so is searched for secrets."""

import os

import pytest

from probe.observe.written import AllowedWrites, Written

WHOLE, TREE = Written(), Written(whole_tree=True)


@pytest.mark.parametrize(
    ("opens", "start"),
    [
        ([os.O_APPEND], 3),
        ([os.O_APPEND, os.O_APPEND], 3),
        ([os.O_APPEND, os.O_RDWR], 0),
        ([os.O_RDWR, os.O_APPEND], 0),
        ([os.O_APPEND | os.O_TRUNC], 0),
    ],
)
def test_the_runs_part_begins_where_it_could_first_write(tmp_path, opens, start):
    writes, file = AllowedWrites(), tmp_path / "log"
    file.write_text("old")
    for flags in opens:
        writes.opened(str(file), flags)
        file.write_text(file.read_text() + "more")
    assert writes.paths[str(file)].start == start


def test_a_file_that_is_emptied_later_is_the_runs_whatever_it_was_before(tmp_path):
    writes, file = AllowedWrites(), tmp_path / "log"
    file.write_text("old")
    for flags in (os.O_APPEND, os.O_TRUNC):
        writes.opened(str(file), flags)
    assert writes.of(str(file)) == WHOLE


def test_a_tree_from_the_root_stays_the_runs_wherever_its_parts_go():
    writes = AllowedWrites()
    writes.moved("/root/d", "/out/d", from_root=True)
    writes.moved("/out/d/inner", "/out/e", from_root=False)
    assert writes.of("/out/d/a/b") == writes.of("/out/e/a") == TREE
    assert writes.of("/out/other") is None


def test_moving_makes_nothing_else_the_runs(tmp_path):
    writes, folder = AllowedWrites(), str(tmp_path)
    writes.created(folder)
    writes.created(f"{folder}/mine")
    writes.moved(folder, "/out/d", from_root=False)
    writes.moved("/out/theirs", "/out/renamed", from_root=False)
    assert writes.paths == dict.fromkeys([folder, f"{folder}/mine", "/out/d", "/out/d/mine"], WHOLE)
    assert writes.of("/out/d/theirs") is None


def test_a_folder_that_came_whole_from_the_root_moves_whole(tmp_path):
    writes = AllowedWrites()
    (tmp_path / "inner").mkdir()
    writes.moved("/root/d", str(tmp_path), from_root=True)
    writes.moved(f"{tmp_path}/inner", "/out/e", from_root=False)
    assert writes.of("/out/e/a") == TREE


@pytest.mark.parametrize(
    ("flags", "in_memory", "is_read"),
    [
        (os.O_RDWR, True, True),
        (os.O_RDWR, False, False),
        (os.O_RDWR | os.O_TRUNC, True, False),
        (os.O_WRONLY, True, False),
    ],
)
def test_a_file_is_read_at_its_open_only_if_a_map_could_change_it_unseen(
    tmp_path, monkeypatch, flags, in_memory, is_read
):
    monkeypatch.setattr("probe.observe.mapped.hides_writes", lambda _: in_memory)
    writes, file = AllowedWrites(), tmp_path / "data"
    file.write_text("old")
    writes.opened(str(file), flags)
    assert bool(writes.of(str(file)).digest) == is_read
