"""Fetches, checks and caches the part of neo.mjs that the BigData app needs."""

import base64
import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

import orjson

from probe.genesis.missing import Missing
from receipts.folders import user_folder

VERSION = "13.1.0"
PACKAGE = f"neo.mjs@{VERSION}"
INTEGRITY = (
    "sha512-FT0jTyH6tdzKPFv/GC1+wXRERSyjw/ZVFrkJmqsrNijYbQQT"
    "rVncA5NGt9W83ftwFweAZDmXf9uuA1fWurW0tw=="
)
KEPT = ("src", "examples/grid/bigData", "package.json", "LICENSE")
LANDMARKS = (
    "src/MicroLoader.mjs",
    "examples/grid/bigData/index.html",
    "examples/grid/bigData/neo-config.json",
)
FETCH_SECONDS = 600
BY_HAND = f"or unpack the tarball of `npm pack {PACKAGE}` and pass --neo DIR"


def given(folder: Path) -> Path:
    """The copy that --neo names. A tarball unpacks into `package`, so its parent will do too."""
    for candidate in (folder, folder / "package"):
        if _complete(candidate):
            return candidate.resolve()
    absent = next(name for name in LANDMARKS if not os.path.isfile(folder / name))
    raise Missing(f"The --neo folder has no {absent}. Leave the flag out, {BY_HAND}.")


def version_of(folder: Path) -> str | None:
    try:
        version = orjson.loads((folder / "package.json").read_bytes())["version"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return version if isinstance(version, str) else None


def cache_folder() -> Path:
    return user_folder("cache") / "genesis-probe" / f"neo.mjs-{VERSION}"


def is_cached() -> bool:
    return _complete(cache_folder())


def fetch() -> None:
    """Fill the cache in one step, so that it is either whole or absent."""
    cache = cache_folder()
    if not (npm := shutil.which("npm")):
        raise Missing(f"npm is not on PATH, and it fetches {PACKAGE}. Install Node.js, {BY_HAND}.")
    try:
        cache.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fetch-", dir=cache.parent) as scratch:
            _unpack(_pack(npm, Path(scratch)), Path(scratch))
            if not is_cached():  # a run beside this one may have been quicker
                shutil.rmtree(cache, ignore_errors=True)
                os.rename(Path(scratch, "package"), cache)
    except OSError as error:
        if not is_cached():
            raise Missing(
                f"{PACKAGE} cannot be cached ({error.strerror}). Set XDG_CACHE_HOME, {BY_HAND}."
            ) from None


def _complete(folder: Path) -> bool:
    return all(os.path.isfile(folder / name) for name in LANDMARKS)


def _pack(npm: str, scratch: Path) -> Path:
    command = [npm, "pack", PACKAGE, "--ignore-scripts", "--silent"]
    tarball = scratch / f"neo.mjs-{VERSION}.tgz"
    try:
        subprocess.run(
            command,
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=FETCH_SECONDS,
            check=True,
        )
        with tarball.open("rb") as file:
            digest = hashlib.file_digest(file, "sha512").digest()
    except (subprocess.SubprocessError, FileNotFoundError):
        raise Missing(f"`npm pack {PACKAGE}` failed. Run it to see why, {BY_HAND}.") from None
    if f"sha512-{base64.b64encode(digest).decode()}" != INTEGRITY:
        raise Missing(
            f"npm gave a tarball of {PACKAGE} that fails the integrity check, so it was discarded. "
            "Check npm's registry setting and cache."
        )
    return tarball


def _unpack(tarball: Path, target: Path) -> None:
    """Extract what is in `KEPT`. The digest is pinned, so the member names are known to be safe."""
    with tarfile.open(tarball, "r|gz") as archive:
        for member in archive:
            path = PurePosixPath(member.name)
            wanted = any(path.is_relative_to(f"package/{name}") for name in KEPT)
            if wanted and (content := archive.extractfile(member)):
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                (target / path).write_bytes(content.read())
