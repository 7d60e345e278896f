"""A tree holds plain files with printable names, up to its limits."""

import os

import pytest

from probe.agents import tree
from probe.runtime.sight import Sight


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


def test_replace_changes_only_what_differs(world):
    top, same = world.project / "top", tree.File(b"same")
    old = {"same": same, "mode": same, "longer": tree.File(b"same too"), "gone/a": same}
    tree.write(top, old | {".git/HEAD": same, "to-folder": same, "to-file/a": same})
    (top / "link").symlink_to(world.outside)
    os.link(top / "same", world.project / "witness")
    new = {"same": same, "mode": tree.File(b"same", True), "longer": same, "to-folder/a": same}
    tree.replace(top, new := new | {"to-file": same, "link/a": same}, Sight())
    assert (tree.read(top), list(world.outside.iterdir())) == (new, [])
    assert (top / ".git/HEAD").exists() and (top / "same").samefile(world.project / "witness")
    for other in ({"": same}, {"": same}, new):
        tree.replace(top, other, Sight())
        assert tree.read(top) == other


def test_replace_writes_through_no_link(world):
    (world.project / "link").symlink_to(world.outside)
    with pytest.raises(OSError, match="reached through a link"):
        tree.replace(world.project / "link/a", {"": tree.File(b"a")}, Sight())
