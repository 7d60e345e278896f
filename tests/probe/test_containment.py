import random
from pathlib import PurePosixPath

import pytest

from probe.containment import fits, overlap, within


@pytest.mark.parametrize(
    ("path", "folder", "inside"),
    [
        ("/a/b", "/a/b", True),
        ("/a/b/c", "/a/b", True),
        ("/a/bc", "/a/b", False),
        ("/a", "/a/b", False),
        ("/x/a/b", "/a/b", False),
        ("/a", "/", True),
        ("/", "/", True),
    ],
)
def test_within(path, folder, inside):
    assert within(path, folder) is inside


@pytest.mark.parametrize("seed", range(3))
def test_both_agree_with_pathlib(seed):
    rng, names = random.Random(seed), ["a", "ab", "a.", "a b", "..a", "\udcff", "\n"]
    for _ in range(500):
        one, two = (PurePosixPath("/", *rng.choices(names, k=rng.randrange(4))) for _ in range(2))
        assert within(str(one), str(two)) == one.is_relative_to(two)
        assert overlap(str(one), str(two)) == (one.is_relative_to(two) or two.is_relative_to(one))


@pytest.mark.parametrize(
    ("pattern", "fitting", "other"),
    [
        ("/a/b", "/a/b/c", "/a/bc"),
        ("/a/b/", "/a/b", "/a"),
        ("/a/b-*", "/a/b-1/c", "/a/c-1"),
        ("/a/*", "/a/b/c", "/a"),
        ("/a/*.log", "/a/b/c.log", "/a/c.log2"),
        ("/a/b[0-9]", "/a/b7", "/a/bx"),
        ("/a[1]/b", "/a[1]/b", "/a2/b"),
        ("/a[1]/b-?", "/a[1]/b-x", "/a[1]/b-xy"),
        ("/*/cache", "/opt/app/cache/x", "/opt/app/caches"),
    ],
)
def test_what_a_glob_covers(pattern, fitting, other):
    assert fits(fitting, pattern) and not fits(other, pattern)
