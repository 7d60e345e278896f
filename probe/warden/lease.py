"""A run's private note of what it owns, so that someone else can clean up after it.

It is a file of JSON lines in the store. Runner and warden share a lock on it, so a lease that
can be locked belongs to a run of which both are dead.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

FOLDER = ".runs"


class Holdings(NamedTuple):
    #: The store's copy comes first.
    receipts: list[Path]
    root: str | None
    #: The device and inode of the root, once it has been made.
    root_identity: tuple[int, int] | None
    #: Each keeper's and each job's first process: its pid and birth.
    keepers: list[tuple[int, str]]
    leaders: list[tuple[int, str]]
    #: Outside files that go with the run: path, device and inode.
    litter: list[tuple[str, int, int]]


class Lease:
    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self.descriptor = descriptor

    @classmethod
    def take(cls, run_id: str, receipts: list[Path], root: str | None) -> "Lease":
        folder = receipts[0].parent / FOLDER
        folder.mkdir(mode=0o700, exist_ok=True)
        # It gets its name only once locked, so that `gc` never finds a live run's lease free.
        draft = folder / f".{run_id}"
        lease = cls(folder / run_id, os.open(draft, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600))
        try:
            fcntl.flock(lease.descriptor, fcntl.LOCK_EX)
            lease.note(receipts=[_pack(path) for path in receipts], root=root and _pack(root))
            draft.rename(lease.path)
        except OSError:
            draft.unlink()
            raise
        return lease

    @classmethod
    def abandoned(cls, path: Path) -> "Lease | None":
        """Lock another run's lease; None if that run is alive or has just finished."""
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW)
        except FileNotFoundError:
            return None
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:
                return cls(path, descriptor)
        os.close(descriptor)
        return None

    def note(self, **facts: Any) -> None:
        line = orjson.dumps(facts, option=orjson.OPT_APPEND_NEWLINE)
        if os.write(self.descriptor, line) < len(line):
            raise OSError("the lease is cut short")

    def holdings(self) -> Holdings:
        """Raises ValueError, LookupError or TypeError if the lease is damaged."""
        text = os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0)
        first, *notes = map(orjson.loads, text.split(b"\n")[:-1])
        made = [tuple(note["made"]) for note in notes if "made" in note]
        return Holdings(
            [Path(_unpack(path)) for path in first["receipts"]],
            first["root"] and _unpack(first["root"]),
            made[0] if made else None,
            [tuple(note["keeper"]) for note in notes if "keeper" in note],
            [tuple(note["leader"]) for note in notes if "leader" in note],
            [(_unpack(n["litter"]), n["device"], n["inode"]) for n in notes if "litter" in n],
        )

    def own(self, path: str | Path) -> None:
        """Have this outside file removed with the root, by whoever cleans up."""
        status = os.lstat(path)
        self.note(litter=_pack(os.path.abspath(path)), device=status.st_dev, inode=status.st_ino)

    def release(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def _pack(path: str | Path) -> str:
    return os.fsencode(path).decode("latin-1")


def _unpack(text: str) -> str:
    return os.fsdecode(text.encode("latin-1"))
