"""Remembers what the run wrote under `write` allowances, so that only that is searched for secrets.

The rest of such a folder is other people's, and may rightly hold a secret.
"""

import os
from contextlib import suppress

from probe.containment import within
from probe.observe import mapped
from probe.rules.verdict import Written


class AllowedWrites:
    def __init__(self) -> None:
        self.paths: dict[str, Written] = {}

    def opened(self, path: str, flags: int) -> None:
        known, now = self.paths.get(path), Written()
        with suppress(OSError):
            status = os.stat(path)
            if not flags & os.O_TRUNC:
                start = status.st_size if flags & os.O_APPEND else 0
                now = Written(start, (status.st_size, status.st_ctime_ns))
        if known and now.before:
            now = known._replace(start=min(known.start, now.start))
        if now.before and not now.digest and flags & os.O_RDWR and mapped.hides_writes(path):
            now = now._replace(digest=mapped.digest(path).hex())
        self.paths[path] = now

    def created(self, path: str) -> None:
        self.paths[path] = Written()

    def moved(self, source: str, destination: str, from_root: bool) -> None:
        """Follow a rename or a link. The call may yet fail, so the source is kept too."""
        if from_root or ((known := self.of(source)) and known.whole_tree):
            self.paths[destination] = Written(whole_tree=True)
            return
        inner = [p for p in self.paths if within(p, source)] if os.path.isdir(source) else [source]
        for path in inner:
            if written := self.of(path):
                self.paths[destination + path.removeprefix(source)] = written

    def of(self, path: str) -> Written | None:
        """What the run wrote at `path`, also as part of a tree that it moved there."""
        if path in self.paths:
            return self.paths[path]
        while (path := os.path.dirname(path)) not in ("/", ""):
            if (written := self.paths.get(path)) and written.whole_tree:
                return written
        return None
