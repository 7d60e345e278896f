"""Brings the files that pytest's own options ask for out of the root, to where they were asked."""

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from probe.root import layout
from probe.suite import junit
from probe.workspace.stage import Stage, signature
from receipts import store

#: In the root, for the outputs that lie outside the project.
FOLDER = f"{layout.WORK}/outputs"
CACHE = f"{FOLDER}/cache"


class Output(NamedTuple):
    #: The file or folder that was asked for.
    real: str
    #: Its stand-in, relative to the root; None if it lies in the project, which has one.
    moved: str | None = None
    is_junit: bool = False


def deliver(root: str, stage: Stage, output: Output, late: dict[str, str]) -> None:
    """Copy the plain files that the run wrote there. `late` goes into JUnit. Raises OSError."""
    project = stage.layers[0]
    source = f"{root}/{output.moved or project.stored + output.real[len(project.real) :]}"
    places = {Path(output.real + p[len(source) :]): p for p in _written(root, stage, source)}
    for place, path in places.items():
        data = _with_real_paths(Path(path).read_bytes(), f"{root}/{layout.COPY}")
        place.parent.mkdir(parents=True, exist_ok=True)
        store.write_atomic(place, junit.with_errors(data, late) if output.is_junit else data)
    if output.moved == CACHE:  # --cache-clear removes entries.
        for entry in Path(output.real).glob("[vd]/**/[!.]*"):
            if entry not in places and entry.is_file():
                entry.unlink(missing_ok=True)


def _written(root: str, stage: Stage, source: str) -> Iterator[str]:
    inside = (f"{folder}/{name}" for folder, _, names in os.walk(source) for name in names)
    for path in (source, *inside):
        if os.path.exists(path) and os.path.realpath(path) == path:  # No link leads elsewhere.
            status = os.lstat(path)
            is_new = stage.copied.get(path[len(root) + 1 :]) != signature(status)
            if stat.S_ISREG(status.st_mode) and is_new:
                yield path


def _with_real_paths(data: bytes, mirror: str) -> bytes:
    """A report that was made in a copy must name the real files. `mirror` precedes their paths."""
    if b"\0" not in data:
        return data.replace(os.fsencode(mirror), b"")
    if os.fsencode(mirror) in data:  # Coverage keeps its data in SQLite.
        with closing(sqlite3.connect(":memory:")) as database, suppress(sqlite3.Error):
            database.deserialize(data)
            if database.execute("SELECT 1 FROM sqlite_master WHERE type = 'trigger'").fetchone():
                return data  # It is not coverage's, and a trigger could run for ever.
            with database:
                database.execute("UPDATE file SET path = replace(path, ?, '')", [mirror])
            return database.serialize()
    return data
