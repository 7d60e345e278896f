"""Answers questions about many paths without comparing each with every other. No I/O."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import pairwise

from probe.containment import within


def overlapping(paths: Iterable[str]) -> tuple[str, str] | None:
    """A path and another that is the same or lies in it, if there are two such."""
    # Sorted by their parts, the paths in a folder come straight after it.
    ordered = sorted(paths, key=lambda path: path.split("/"))
    return next((pair for pair in pairwise(ordered) if within(pair[1], pair[0])), None)


class GlobIndex:
    """Finds a path that matches a glob, trying only those that start or end as the glob does."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._forwards = sorted(paths)
        self._backwards = sorted(path[::-1] for path in self._forwards)
        self._text = "\0".join(self._forwards)
        self._answers: dict[str, str | None] = {}

    def match(self, glob: str) -> str | None:
        if glob not in self._answers:
            found = (path for path in self._candidates(glob) if fnmatchcase(path, glob))
            self._answers[glob] = next(found, None)
        return self._answers[glob]

    def _candidates(self, glob: str) -> Iterable[str]:
        literals = re.split(r"[][*?]", glob)
        by_start = _starting_with(literals[0], self._forwards)
        by_end = _starting_with(literals[-1][::-1], self._backwards)
        has_many = min(len(by_start), len(by_end)) > 1
        if has_many and "[" not in glob and max(literals, key=len) not in self._text:
            return ()  # For a glob such as `*name*`, whose ends rule nothing out.
        if len(by_start) <= len(by_end):
            return (self._forwards[position] for position in by_start)
        return (self._backwards[position][::-1] for position in by_end)


def _starting_with(start: str, ordered: list[str]) -> range:
    end = bisect_right(ordered, start, key=lambda text: text[: len(start)])
    return range(bisect_left(ordered, start), end)
