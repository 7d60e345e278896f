"""Reads and writes a lock: the reviewed behaviour of servers, or of a plan's children and steps."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final, Literal

import msgspec
import orjson

from probe.audit.model import Server
from probe.containment import fits
from probe.report.footprint import Actor
from probe.report.random_names import outline, steadier
from probe.rules.caches import is_cache
from receipts import jsonio, store
from receipts.errors import InputError

SCHEMA: Final = "genesis-probe.lock/1"
_CACHE = re.compile(r"~/\.cache/|.*/__pycache__(/|$)")


class Part(msgspec.Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    pass


class Behaviour(Part):
    #: Paths or globs that are written.
    files: list[str] = []
    #: The outlines of files that did not last. They are no globs, and cover no lasting file.
    transient: list[str] = []
    #: Each host, with the secrets that go to it.
    hosts: dict[str, list[str]] = {}
    programs: list[str] = []
    #: For a tool, what the server lists for it.
    definition: dict[str, Any] | None = None


class Reviewed(msgspec.Struct, order=True, frozen=True, omit_defaults=True):
    kind: str
    what: str
    tool: str = ""


class Entry(Part):
    version: str | None = None
    instructions: str | None = None
    #: Of a server's start-up; in `actors`, all that a child or step does.
    startup: Behaviour = msgspec.field(default_factory=Behaviour)
    tools: dict[str, Behaviour] = {}
    prompts: list[dict[str, Any]] = []
    resources: list[dict[str, Any]] = []
    concerns: list[Reviewed] = []


class Lock(Part):
    schema: Literal["genesis-probe.lock/1"]
    #: From `audit`.
    servers: dict[str, Entry] = {}
    #: From `run`, by the plan's name.
    plans: dict[str, dict[str, Entry]] = {}


def read(path: Path, may_be_new: bool) -> Lock:
    """Raises InputError."""
    if not os.path.lexists(path):
        if not may_be_new:
            raise InputError(f"the lock {path} does not exist; add --update to write it")
        return Lock(SCHEMA)
    try:
        text = jsonio.decode_text(jsonio.read_bytes(path))
        if re.search(r"(?m)^(<{7}|>{7}) ", text):
            raise InputError("it has the marks of a merge conflict")
        content = orjson.loads(text) if text.strip() or not may_be_new else {"schema": SCHEMA}
        return msgspec.convert(content, Lock)
    except (InputError, ValueError) as error:
        raise InputError(f"{path} is not a lock that this version reads: {error}") from None


def write(path: Path, lock: Lock) -> None:
    """Raises OSError. What a reviewer could not see is written as an escape."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS | orjson.OPT_APPEND_NEWLINE
    data = jsonio.visible(orjson.dumps(msgspec.to_builtins(lock), option=options))
    if len(data) > jsonio.MAX_BYTES:
        raise OSError(0, f"it would pass the limit of {jsonio.MAX_BYTES >> 20} MiB")
    store.write_atomic(Path(os.path.realpath(path)), data)


def entry_of(server: Server) -> Entry:
    tools = {name: behaviour_of(tool, tool.definition) for name, tool in server.tools.items()}
    reviewed = sorted({Reviewed(e.kind, e.what, e.tool or "") for e in server.evidence})
    lists = (_sorted(server.prompts), _sorted(server.resources))
    startup = behaviour_of(server.startup)
    return Entry(server.version, server.instructions, startup, tools, *lists, reviewed)


def behaviour_of(actor: Actor, definition: dict[str, Any] | None = None) -> Behaviour:
    """Without what differs between machines: caches, passing files of /tmp, Python's version."""
    own = [f for f in actor.files if not (is_cache(f.path) or _CACHE.match(f.path))]
    files = {steadier(f.path) for f in own if f.change != "transient"}
    passing = {outline(f.path) for f in own if f.change == "transient" and f.path[:5] != "/tmp/"}
    hosts = {f"{h.host}:{h.port}" if h.port else h.host: h.secrets for h in actor.hosts}
    programs = {re.sub(r"^python[\d.]+$", "python", program) for program in actor.programs}
    return Behaviour(sorted(files), sorted(passing), hosts, sorted(programs), definition)


def covers(patterns: Iterable[str], path: str) -> bool:
    """Only `**` reaches into folders, so that one random name does not cover a whole tree."""
    return any(path == pattern or _fits_glob(path, pattern) for pattern in patterns)


def _fits_glob(path: str, pattern: str) -> bool:
    same_depth = path.count("/") == pattern.count("/")
    return ("**" in pattern or ("*" in pattern and same_depth)) and fits(path, pattern)


def updated(old: Entry | None, new: Entry, called: Iterable[str]) -> Entry:
    """The new entry, but a glob that still fits stays, and so does a tool that was not called."""
    if old is None:
        return new
    uncalled = (new.tools.keys() & old.tools.keys()) - set(called)
    for name in uncalled:
        new.tools[name] = msgspec.structs.replace(
            old.tools[name], definition=new.tools[name].definition
        )
    new.concerns = sorted({*new.concerns, *(c for c in old.concerns if c.tool in uncalled)})
    pairs = [(old.tools[name], tool) for name, tool in new.tools.items() if name in old.tools]
    for before, now in [(old.startup, new.startup), *pairs]:
        globs = [glob for glob in before.files if "*" in glob]
        by_glob = [p for p in now.transient if p not in before.transient and covers(globs, p)]
        paths = (*now.files, *by_glob)
        now.files = sorted({next((g for g in globs if covers([g], p)), p) for p in paths})
        now.transient = [path for path in now.transient if path not in by_glob]
    return new


def _sorted(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(entries, key=lambda entry: orjson.dumps(entry, option=orjson.OPT_SORT_KEYS))
