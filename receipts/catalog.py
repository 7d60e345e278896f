"""Lists the store's receipts, newest first, without opening more files than are asked for."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec
import orjson

from receipts import reading, store
from receipts.errors import InputError
from receipts.fields import TIME_PATTERN
from receipts.folders import user_folder

_OWN_NAME = re.compile(r"[0-9]{8}T[0-9]{9}Z-[0-9a-f]{32}\.json")
#: A stamp, a hyphen, then the run id.
_ID_START = 20
#: Up to this many files under other names are simply read each time.
CACHE_FROM = 50

#: By file name: the file's change time, and its sort key.
_Cache = dict[str, tuple[int, str]]


def newest_first(folder: Path) -> list[str]:
    """The names of the store's receipt files."""
    return [name for _, name in sorted(_keyed(folder), reverse=True)]


def find(folder: Path, prefix: str) -> list[str]:
    """One file name for each run whose id starts with `prefix`, the store's own if it has one."""
    runs: dict[str, str] = {}
    for key, name in _keyed(folder):
        if key.startswith(prefix, _ID_START):
            runs.setdefault(key[_ID_START:].removesuffix(".json"), name)
    return list(runs.values())


def read(folder: Path, name: str) -> reading.Document:
    """Read one receipt. A pipe or device is refused, since opening it could block for ever."""
    if not os.path.isfile(folder / name):
        raise InputError(f"{folder / name} is not a regular file")
    return reading.read(folder / name)


def _keyed(folder: Path) -> list[tuple[str, str]]:
    """Each name with its sort key, which is the name that the store would have given it."""
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read the store {folder}: {error.strerror}") from None
    own, copied = [], []
    for name in names:
        if _OWN_NAME.fullmatch(name):
            own.append((name, name))
        elif name.endswith(".json") and not name.endswith(".intoto.json") and name[0] != ".":
            copied.append(name)
    return own + _keyed_by_content(folder, copied)


def _keyed_by_content(folder: Path, names: list[str]) -> list[tuple[str, str]]:
    cache_file = _cache_file(folder) if len(names) > CACHE_FROM else None
    cached: _Cache = {}
    if cache_file:
        with suppress(OSError, ValueError):
            cached = msgspec.convert(orjson.loads(cache_file.read_bytes()), _Cache)
    current: _Cache = {}
    base = f"{folder}/"
    for name in names:
        try:
            changed = os.stat(base + name).st_ctime_ns
        except OSError:
            changed = 0
        known = cached.get(name)
        current[name] = known if known and known[0] == changed else (changed, _key(folder, name))
    if cache_file and current != cached:
        # Only speed depends on the cache. A name that is not UTF-8 raises TypeError.
        with suppress(OSError, TypeError):
            cache_file.parent.mkdir(parents=True, exist_ok=True)
            store.write_atomic(cache_file, orjson.dumps(current), 0o600)
    return [(key, name) for name, (_, key) in current.items()]


def _key(folder: Path, name: str) -> str:
    """A file's sort key. One with no time comes first, so that `list` shows it as damaged."""
    with suppress(InputError):
        content = read(folder, name).content
        started, run_id = content.get("startedAt"), content.get("runId")
        if isinstance(started, str) and re.match(TIME_PATTERN, started):
            return f"{store.stamp(started)}-{run_id[:32] if isinstance(run_id, str) else ''}"
    return "~"


def _cache_file(folder: Path) -> Path | None:
    """None for a user with no home folder, who goes without the cache."""
    name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    with suppress(InputError):
        return user_folder("cache") / "genesis-probe" / f"store-{name}.json"
    return None


def is_own_name(name: str) -> bool:
    return _OWN_NAME.fullmatch(name) is not None
