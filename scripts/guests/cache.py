"""Keeps what is slow to build in .tools/machines, under a digest of all that it was made from."""

import fcntl
import hashlib
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from tests.support.namespace import CHECKOUT

FOLDER = (CHECKOUT / ".tools").resolve() / "machines"
#: Seconds for which an outdated build stays, since another branch may still boot it.
GRACE = 24 * 3600


def built(name: str, inputs: Iterable[Path], build: Callable[[Path, Path], None]) -> Path:
    """The folder that `build(folder, scratch)` has filled, now or earlier; never in part."""
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in inputs)).hexdigest()[:12]
    folder = FOLDER / f"{name}@{digest}"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"Building {name} ...", file=sys.stderr, flush=True)
            for old in FOLDER.glob(f"{name}@*"):
                if old.stat().st_mtime < time.time() - GRACE:
                    shutil.rmtree(old)
            with tempfile.TemporaryDirectory(prefix=f"{name}@unfinished", dir=FOLDER) as scratch:
                (made := Path(scratch, "made")).mkdir()
                build(made, Path(scratch))
                made.rename(folder)
        folder.touch()
    return folder
