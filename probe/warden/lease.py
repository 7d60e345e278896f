"""Keeps a private list of what a run owns, so that someone else can clean up after it.

It is a file of JSON lines in the store, named after the run. Runner and warden share a lock on
it, so a lease that can be locked belongs to a run of which both are dead.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import orjson

from probe.root import layout
from probe.warden import processes
from probe.warden.identity import identify

FOLDER = ".runs"

#: A pid, and its `processes.birth`.
Known = tuple[int, str | None]


class DamagedLease(ValueError):
    """The lease cannot be read, or describes another run."""


class Holdings(NamedTuple):
    run_id: str
    #: The store's copy comes first.
    receipts: list[Path]
    root: str | None
    #: None until the root has been made.
    root_identity: str | None
    #: The runner and the warden, each keeper, and each job's first process.
    owners: list[Known]
    keepers: list[Known]
    leaders: list[Known]
    #: Outside files that go with the run, each with its identity.
    outside_files: list[tuple[str, str]]
    #: The IPC objects that the run made: kind, handle, and `ipc.scope()` at the time.
    ipc: Sequence[tuple[str, str, str]] = ()


class _Head(msgspec.Struct):
    receipts: list[str]
    root: str | None


class _Note(msgspec.Struct):
    made: str | None = None
    owner: Known | None = None
    keeper: Known | None = None
    leader: Known | None = None
    #: Release 0.1 wrote this key as `litter`, and `gc` must still read its leases.
    outside_file: tuple[str, str] | None = msgspec.field(default=None, name="litter")
    ipc: tuple[str, str, str] | None = None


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
            lease.note_process("owner", os.getpid())
            draft.rename(lease.path)
        except OSError:
            draft.unlink()
            lease.close()
            raise
        return lease

    @classmethod
    def abandoned(cls, path: Path) -> "Lease | None":
        """Lock another run's lease; None if that run is alive or has just finished.

        Raises OSError if it cannot be opened, or is not a plain file of this user's.
        """
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK)
        except FileNotFoundError:
            return None
        status = os.fstat(descriptor)
        # Whoever can write a lease chooses what `gc` ends and erases.
        if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid():
            os.close(descriptor)
            raise OSError(errno.EPERM, "it is not a plain file of this user's")
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:
                return cls(path, descriptor)
        os.close(descriptor)
        return None

    def note(self, **facts: Any) -> None:
        # The first newline closes a note that a full disk has cut short.
        line = b"\n%b\n" % orjson.dumps(facts)
        if os.write(self.descriptor, line) < len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def note_process(self, role: str, pid: int) -> None:
        with suppress(OSError):  # On a full disk `gc` still finds processes by their mark.
            self.note(**{role: (pid, processes.birth(pid))})

    def own(self, path: str | Path) -> None:
        """Have this outside file removed with the root, by whoever cleans up."""
        whole = os.path.abspath(path)
        self.note(litter=(_pack(whole), identify(whole)))

    def own_ipc(self, kind: str, handle: str) -> None:
        """Have this IPC object removed by `gc`, should the warden not get to it."""
        from probe.kernel import ipc

        with suppress(OSError):
            self.note(ipc=(kind, _pack(handle), ipc.scope()))

    def holdings(self) -> Holdings:
        """Read the lease, skipping unreadable notes. Raises DamagedLease."""
        text = os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0)
        first, *lines = text.strip().split(b"\n")
        receipts, root = _read_head(first, self.path.name)
        notes = []
        for line in filter(None, lines):
            with suppress(ValueError):
                notes.append(msgspec.convert(orjson.loads(line), _Note))
        return Holdings(
            self.path.name,
            receipts,
            root,
            next((note.made for note in notes if note.made), None),
            [note.owner for note in notes if note.owner],
            [note.keeper for note in notes if note.keeper],
            [note.leader for note in notes if note.leader],
            [(_unpack(n.outside_file[0]), n.outside_file[1]) for n in notes if n.outside_file],
            [note.ipc for note in notes if note.ipc],
        )

    def release(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def close(self) -> None:
        os.close(self.descriptor)


def _read_head(line: bytes, run_id: str) -> tuple[list[Path], str | None]:
    try:
        head = msgspec.convert(orjson.loads(line), _Head)
    except ValueError:
        raise DamagedLease("its first line cannot be read") from None
    receipts, root = [Path(_unpack(p)) for p in head.receipts], head.root and _unpack(head.root)
    if not receipts or not receipts[0].name.endswith(f"-{run_id}.json"):
        raise DamagedLease("it names another run's receipt")
    if root is not None and not root.endswith(f"/{layout.root_name(run_id)}"):
        raise DamagedLease("it names a folder that is not this run's root")
    return receipts, root


def _pack(path: str | Path) -> str:
    return os.fsencode(path).decode("latin-1")


def _unpack(text: str) -> str:
    if not text.startswith("/") or "\0" in text or max(text) > "\xff":
        raise DamagedLease("it holds something else in place of a path")
    return os.fsdecode(text.encode("latin-1"))
