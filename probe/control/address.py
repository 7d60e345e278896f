"""Says where control sockets live: in a folder of the store that only its owner can enter."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from receipts.errors import InputError
from receipts.store import store_folder

#: `sun_path` holds 104 bytes on the BSDs and 108 on Linux.
MAX_ADDRESS = 100


def control_folder() -> Path:
    return store_folder() / f".control-{os.geteuid()}"


def require_private(folder: Path) -> None:
    """Refuse a folder that is not ours alone. In a shared store, anyone could make it first."""
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise InputError(f"{folder} is not a private folder of yours; remove it and try again")


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """An address of `path` that fits a Unix socket, for the length of one bind or connect."""
    if len(os.fsencode(path)) <= MAX_ADDRESS:
        yield str(path)
        return
    import tempfile

    # Not TMPDIR, which may be long as well.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        os.symlink(path.parent, f"{scratch}/to")
        yield f"{scratch}/to/{path.name}"
