"""Rewrites a child's text so that it holds no secret, and nothing of this run or machine."""

import os
import re
from collections.abc import Mapping
from typing import Any

from probe.plan import project
from probe.root import layout
from probe.runtime.run import Run
from probe.secrets.finder import Finder

#: What lies deeper in a value is cut off, since our own code could not follow it.
MAX_DEPTH = 100


class Portable:
    def __init__(self, run: Run, hidden: Mapping[str, str] = {}) -> None:
        """`hidden` has further secrets to mask, which the run itself never held."""
        root, top = run.root, run.binding.project
        further = Finder({name: os.fsdecode(_bytes(value)) for name, value in hidden.items()})
        self._finders = [run.tracked.finder, further]
        self._names = {os.path.expanduser("~"): "{home}", root: "{root}"}
        self._names |= {os.path.realpath(os.path.expanduser("~")): "{home}"}
        self._names |= {f"{root}/{layout.HOME}": "~", f"{root}/{layout.TMP}": "/tmp"}
        self._names |= {} if project.unfit(top) else {top: ".", f"{root}/{layout.COPY}{top}": "."}
        self._names |= dict.fromkeys(run.binding.fetched, "{package}")
        self._names.pop("/", None)
        longest_first = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._path = re.compile(rf"(?:(?<=file://)|(?<![\w./-]))(?:{longest_first})(?![\w-])")

    def text(self, text: str) -> str:
        for finder in self._finders:
            text = finder.mask(text) if finder.longest else text
        text = self._path.sub(lambda found: self._names[found[0]], text)
        return _bytes(text).decode(errors="backslashreplace")

    def value(self, value: Any, depth: int = 0) -> Any:
        """The same for every key and text of a JSON value."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict | list) and depth == MAX_DEPTH:
            return "(nested too deeply)"
        if isinstance(value, dict):
            return {self.text(key): self.value(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, depth + 1) for item in value]
        fits = not isinstance(value, int | float) or -(2**63) <= value < 2**63
        return value if fits else str(value)


def _bytes(text: str) -> bytes:
    """In UTF-8 whatever the locale, as a server and a configuration have it."""
    return text.encode(errors="surrogateescape")
