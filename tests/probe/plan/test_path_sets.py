"""The quick answers are those that comparing every pair would give."""

import random
from fnmatch import fnmatchcase
from itertools import combinations

from probe.containment import overlap
from probe.plan.path_sets import GlobIndex, overlapping


def some_paths(rng):
    names = ["a", "b", "a-b", "a.b", "ab", "[", "]"]
    return ["/".join(rng.choices(names, k=rng.randint(1, 3))) for _ in range(rng.randrange(6))]


def test_overlapping_paths_are_found():
    rng = random.Random(0)
    for _ in range(2000):
        paths = some_paths(rng)
        assert bool(overlapping(paths)) == any(overlap(*pair) for pair in combinations(paths, 2))


def test_a_glob_finds_a_path_if_any_matches():
    rng, pieces = random.Random(0), ["a", "b", "/", "*", "?", "[ab]", "[!a]", "[", "]", "."]
    for _ in range(3000):
        paths, glob = some_paths(rng), "".join(rng.choices(pieces, k=rng.randint(1, 4)))
        matches = [path for path in paths if fnmatchcase(path, glob)]
        assert GlobIndex(paths).match(glob) in (matches or [None])
