"""Compares a folder of kept files with the sizes and digests in their receipt."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from receipts.errors import InputError
from receipts.model import KeptFile

#: A file's size and SHA-256, or what keeps it from having them.
Measure = tuple[int, str] | str


def mismatches(kept: Sequence[KeptFile], found: Mapping[str, Measure]) -> Iterator[str]:
    """A path with a `#N` in it stands for any one file of that size and digest, at such a path."""
    named = {file.path for file in kept if "#" not in file.path}
    unclaimed: dict[Measure, list[str]] = {}
    for path in sorted(found.keys() - named):
        unclaimed.setdefault(found[path], []).append(path)
    for file in sorted(kept, key=lambda file: file.path.count("#")):
        if "#" in file.path:
            alike = unclaimed.get((file.bytes, file.sha256), [])
            if path := next((path for path in alike if _could_be(path, file.path)), ""):
                alike.remove(path)
            else:
                yield f"{file.path} is missing, or was changed"
            continue
        measured = found.get(file.path, "is missing")
        if isinstance(measured, str):
            yield f"{file.path} {measured}"
        elif measured[0] != file.bytes:
            yield f"{file.path} was changed: it has {measured[0]} bytes, not {file.bytes}"
        elif measured[1] != file.sha256:
            yield f"{file.path} was changed: its SHA-256 differs"
    for path in sorted(path for paths in unclaimed.values() for path in paths):
        yield f"{path} is extra: the receipt does not list it"


def _could_be(path: str, listed: str) -> bool:
    names, shown = path.split("/"), listed.split("/")
    return len(names) == len(shown) and all(
        part == name or part.startswith("#") for name, part in zip(names, shown, strict=True)
    )


def survey(folder: Path, kept: Sequence[KeptFile], own: Collection[Path]) -> dict[str, Measure]:
    """Everything but folders under `folder`. No link is followed, and only kept files are read.

    `own` are the receipt and its envelope, which may travel in the same folder.
    """
    if not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder; --evidence takes the one that the run wrote")
    wanted = {file.path for file in kept}
    has_hidden_names = any("#" in path for path in wanted)
    skipped = {os.path.realpath(path) for path in own}
    top = os.path.realpath(folder)
    found: dict[str, Measure] = {}
    pending = [top]
    while pending:
        current = pending.pop()
        try:
            entries = list(os.scandir(current))
        except OSError as error:
            raise InputError(f"cannot list {current}: {error.strerror}") from None
        for entry in entries:
            path = os.path.relpath(entry.path, top)
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            elif path in wanted or (has_hidden_names and entry.path not in skipped):
                found[path] = _measure(entry.path)
            elif entry.path not in skipped:
                found[path] = "was not read"
    return found


def _measure(path: str) -> Measure:
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return "is a link or a special file, not a regular one"
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            return file.tell(), digest
    except OSError as error:
        return f"cannot be read: {error.strerror}"
