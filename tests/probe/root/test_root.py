"""The root is walked whole or not at all, and erasure is judged by what is left."""

import os

import pytest

from probe.root import layout
from probe.root.walk import erase, walk
from tests.support import namespace


def test_a_walk_meets_every_entry_once_in_either_order(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/b").touch()
    assert [node.path for node in walk(str(tmp_path))] == ["a", "a/b"]
    assert [node.path for node in walk(str(tmp_path), bottom_up=True)] == ["a/b", "a"]


def test_a_walk_does_not_follow_a_folder_that_moves_out_of_the_root(world):
    (world.tmp / "a").mkdir()
    (world.tmp / "a/b").touch()
    nodes = walk(str(world.tmp))
    assert [next(nodes).path, next(nodes).path] == ["a", "a/b"]
    (world.tmp / "a").rename(world.outside / "a")
    with pytest.raises(OSError, match="moved during the walk"):
        list(nodes)


@pytest.mark.namespace
def test_a_file_system_that_is_mounted_in_the_root_is_not_erased(world):
    (world.tmp / "mounted").mkdir()
    with namespace.covered(world.tmp / "mounted"):
        (world.tmp / "mounted/notes").touch()
        assert not erase(str(world.tmp))
        assert (world.tmp / "mounted/notes").exists()


def test_a_link_in_the_roots_place_is_erased_and_not_followed(world):
    (world.outside / "notes").touch()
    (world.tmp / "root").symlink_to(world.outside)
    assert erase(str(world.tmp / "root"))
    assert os.listdir(world.tmp) == [] and os.listdir(world.outside) == ["notes"]


def test_a_root_that_stays_is_not_called_erased(world):
    assert not erase(f"{world.outside}/.")


def test_a_path_under_a_moved_xdg_folder_has_a_twin_in_the_layout(world, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(world.outside))
    assert "/r/home/.config/app" in layout.twins(f"{world.outside}/app", "/r")
