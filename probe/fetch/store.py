"""Keeps installs on disk, so that only a complete and unchanged one is ever found.

Launches that install the same thing share a shelf: a folder with a lock and numbered installs. An
install is built in its final place, since a Python environment cannot be moved. It counts once its
record, NUMBER.json, is renamed into place beside it, and is never changed after that.
"""

import fcntl
import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from probe.fetch.model import Package
from probe.root.walk import erase
from receipts.folders import user_folder


class Record(msgspec.Struct):
    resolution: str
    with_scripts: bool
    packages: list[Package]
    fingerprint: str


def shelf_for(identity: str) -> Path:
    packages = (user_folder("cache") / "genesis-probe/packages").resolve()
    return packages / hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:20]


def newest(shelf: Path) -> tuple[Path, Record] | None:
    """The last install, unless it is damaged. An older one never stands in for it."""
    try:
        folder = shelf / str(_last_number(shelf))
        record = msgspec.json.decode(folder.with_suffix(".json").read_bytes(), type=Record)
        return (folder, record) if record.fingerprint == fingerprint(folder) else None
    except (OSError, msgspec.DecodeError):
        return None


def next_folder(shelf: Path) -> Path:
    return shelf / str(_last_number(shelf) + 1)


def publish(folder: Path, record: Record) -> None:
    draft = folder.with_suffix(".draft")
    draft.write_bytes(msgspec.json.encode(record))
    draft.replace(folder.with_suffix(".json"))


def fingerprint(folder: Path) -> str:
    """A digest of each entry's path, and of a file's size, time and execute bit or a link's target.

    No file is opened, which keeps this quick enough for every run.
    """
    facts: list[str] = []
    waiting = [str(folder)]
    while waiting:
        for entry in os.scandir(waiting.pop()):
            if entry.is_symlink():
                facts.append(f"{entry.path} {os.readlink(entry)} {os.path.exists(entry)}")
            elif entry.is_dir():
                facts.append(entry.path)
                waiting.append(entry.path)
            else:
                seen = entry.stat()
                runs = seen.st_mode & stat.S_IXUSR
                facts.append(f"{entry.path} {seen.st_size} {seen.st_mtime_ns} {runs}")
    return hashlib.sha256(os.fsencode("\0".join(sorted(facts)))).hexdigest()


@contextmanager
def locked(shelf: Path, on_wait: Callable[[], None]) -> Iterator[int]:
    """Hold the shelf's lock. Whatever is unfinished, before or after, is removed."""
    shelf.mkdir(parents=True, exist_ok=True)
    with open(shelf / "lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            _remove_leftovers(shelf)
            yield lock.fileno()
        finally:
            _remove_leftovers(shelf)


def sweep(packages: Path) -> None:
    """Remove what killed fetches left, on every shelf that no fetch is using."""
    for path in packages.glob("*/lock"):
        with suppress(OSError), open(path, "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove_leftovers(path.parent)


def _last_number(shelf: Path) -> int:
    return max((int(p.stem) for p in shelf.glob("*.json") if p.stem.isdecimal()), default=0)


def _remove_leftovers(shelf: Path) -> None:
    names = set(os.listdir(shelf))
    for name in names:
        if name != "lock" and not name.endswith(".json") and f"{name}.json" not in names:
            erase(str(shelf / name))
