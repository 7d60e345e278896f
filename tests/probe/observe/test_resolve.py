"""`resolve` against the kernel's own resolution, on random trees with links."""

import errno
import os
import random
import stat
import sys
from collections import Counter

import pytest

from probe.observe.paths import Target
from probe.observe.resolve import resolve, with_emptiness

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

NAMES = ["a", "b", "c", "d"]


def random_path(rng, start):
    """It has no leading `..`, so it stays in the tree unless a link leads up."""
    parts = rng.choices([*NAMES, *NAMES, ".", ""], k=rng.randint(1, 3))
    if rng.random() < 0.3:
        parts.insert(rng.randint(1, len(parts)), "..")
    path = "/".join(parts).lstrip("/") or "."
    return f"{start}/{path}" if rng.random() < 0.25 else path


def grow(rng, folder, start, depth):
    for name in NAMES:
        kind = rng.choice(["file", "folder", "folder", "link", "link", "nothing"])
        if kind == "file":
            (folder / name).touch()
        elif kind == "link":
            (folder / name).symlink_to(random_path(rng, start))
        elif kind == "folder":
            (folder / name).mkdir()
            if depth:
                grow(rng, folder / name, start, depth - 1)


def opened(folder, path, flags):
    """The kernel's name and kind for what `path` opens, or its errno."""
    try:
        handle = os.open(path, flags, dir_fd=folder)
    except OSError as error:
        return error.errno
    kinds = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link", stat.S_IFREG: "file"}
    found = os.readlink(f"/proc/self/fd/{handle}"), kinds[stat.S_IFMT(os.fstat(handle).st_mode)]
    os.close(handle)
    return found


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_the_kernel(tmp_path, seed):
    rng, seen = random.Random(seed), Counter()
    for tree in range(25):
        start = tmp_path.resolve().joinpath(str(tree), *"xxxx")
        start.mkdir(parents=True)
        grow(rng, start, start, 2)
        folder = os.open(start, os.O_PATH)
        for _ in range(60):
            path, follow = random_path(rng, start), rng.random() < 0.6
            ours = resolve(os.getpid(), str(start), path, follow)
            theirs = opened(folder, path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
            seen[ours.state] += 1
            if not isinstance(theirs, int):
                assert ours[:2] == theirs, path
            elif ours.state == "file":  # A final slash: we judge a call that would have failed.
                assert theirs == errno.ENOTDIR, path
            else:
                assert ours.state in ("missing", "unreachable") and ours.error == theirs, path
            if theirs == errno.ENOENT and follow and ours.path.startswith(f"{tmp_path}/"):
                made = opened(folder, path, os.O_WRONLY | os.O_CREAT)
                if not isinstance(made, int):
                    os.unlink(made[0])
                    assert ours == Target(made[0], "missing"), path
                    seen["created"] += 1
        os.close(folder)
    assert set(seen) == {"file", "folder", "link", "missing", "unreachable", "created"}


@pytest.mark.parametrize(("links", "state"), [(40, "file"), (41, "unreachable")])
def test_it_follows_as_many_links_as_the_kernel(tmp_path, links, state):
    (tmp_path / "0").touch()
    for number in range(links):
        (tmp_path / str(number + 1)).symlink_to(str(number))
    assert resolve(os.getpid(), str(tmp_path), str(links), True).state == state
    assert (tmp_path / str(links)).exists() == (state == "file")


def test_proc_self_is_the_callers(world):
    other = world.spawn(["cat"], stdin=-1)
    assert resolve(other.pid, "/", "/proc/self/cwd/x", True)[:2] == (
        f"{world.project}/x",
        "missing",
    )
    assert resolve(other.pid, "/", "/dev/stdout", True).state == "anonymous"


def test_a_path_cannot_climb_above_its_top(tmp_path):
    top = str(tmp_path.resolve())
    (tmp_path / "link").symlink_to("/../x")
    assert resolve(os.getpid(), top, "../link", True, top).path == f"{top}/x"


def test_emptiness(tmp_path):
    folder = Target(str(tmp_path), "folder")
    assert with_emptiness(folder).state == "empty-folder"
    (tmp_path / "x").touch()
    assert with_emptiness(folder) == folder
