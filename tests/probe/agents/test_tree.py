"""A tree holds plain files with printable names, up to its limits."""

import os

import pytest

from probe.agents import tree


def test_a_link_is_not_followed(world):
    (world.outside / "a").touch()
    (world.project / "link").symlink_to(world.outside)
    with pytest.raises(OSError, match="a link, which is not followed"):
        tree.read(world.project)
    with pytest.raises(OSError, match="reached through a link"):
        tree.read(world.project / "link/a")


def test_a_pipe_is_no_file(world):
    os.mkfifo(world.project / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        tree.read(world.project)


def test_a_name_must_be_printable(world):
    world.write("a\nb", "")
    with pytest.raises(OSError, match="not a printable name"):
        tree.read(world.project)


@pytest.mark.parametrize(("files", "size"), [(tree.MAX_FILES, 0), (1, tree.MAX_BYTES)])
def test_a_tree_may_reach_its_limits_but_not_pass_them(world, files, size):
    for number in range(files):
        os.truncate(world.write(str(number), ""), size)
    assert len(tree.read(world.project)) == files
    world.write("more", "x")
    with pytest.raises(OSError, match="more than 16 MiB or 1000 files"):
        tree.read(world.project)
