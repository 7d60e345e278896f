"""Finds how behaviour differs from its lock. Doing less is no drift. No I/O."""

import difflib
from collections.abc import Iterator
from typing import Any

import orjson

from probe.audit.lock import Behaviour, Entry, covers
from probe.audit.model import Drift, Server
from probe.report.random_names import outline

#: Lines of two texts that are compared. Longer ones are shown whole, since that takes no time.
MAX_COMPARED = 2_000


def between(old: Entry | None, new: Entry) -> list[Drift]:
    if old is None:
        return [Drift(None, "entry", ["+ the lock has no entry for it"])]
    found = [
        *_changed(None, "instructions", old.instructions, new.instructions),
        *_changed(None, "prompts", old.prompts, new.prompts),
        *_changed(None, "resources", old.resources, new.resources),
        *_new_behaviour(None, [old.startup], new.startup),
    ]
    for name, tool in new.tools.items():
        before, now = old.tools.get(name), tool.definition or {}
        if before is None:
            found.append(Drift(name, "tool", [f"+{line}" for line in _lines(now)]))
        for key in sorted({*(before.definition or {}), *now}) if before else ():
            found += _changed(
                name, key, ((before and before.definition) or {}).get(key), now.get(key)
            )
        # What a server does by a timer falls into whichever call is running.
        found += _new_behaviour(name, [before or Behaviour(), old.startup], tool)
    return found


def review(server: Server, locked: Entry | None) -> None:
    """Mark the concerns that the lock records."""
    known = locked.concerns if locked else []
    for at, sight in enumerate(server.evidence):
        alike = (
            one.what for one in known if (one.kind, one.tool) == (sight.kind, sight.tool or "")
        )
        server.evidence[at] = type(sight)(
            sight.kind, sight.tool, sight.what, covers(alike, sight.what)
        )


def _changed(tool: str | None, what: str, old: Any, new: Any) -> Iterator[Drift]:
    before, after = _lines(old), _lines(new)
    if before == after and type(old) is type(new):
        return
    if max(len(before), len(after)) > MAX_COMPARED or before == after:
        diff = [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    else:
        lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
        diff = [" ..." if line.startswith("@@") else line for line in lines]
    yield Drift(tool, what, diff)


def _new_behaviour(tool: str | None, known: list[Behaviour], now: Behaviour) -> Iterator[Drift]:
    files = [pattern for one in known for pattern in one.files]
    passing = {*map(outline, files), *(path for one in known for path in one.transient)}
    hosts = {host for one in known for host in one.hosts}
    sent = {
        (secret, host) for one in known for host, names in one.hosts.items() for secret in names
    }
    names = {host.rpartition(":")[0] for host in hosts}
    new = {
        "host": [host for host in now.hosts if host not in hosts and host not in names],
        "secret destination": [
            f"{secret} to {host}"
            for host, secrets in now.hosts.items()
            for secret in secrets
            if (secret, host) not in sent
        ],
        "program": [p for p in now.programs if not any(covers(one.programs, p) for one in known)],
        "written path": [path for path in now.files if not covers(files, path)],
        "temporary file": [p for p in now.transient if p not in passing and not covers(files, p)],
    }
    for what, items in new.items():
        if items:
            yield Drift(tool, what, [f"+{item}" for item in items])


def _lines(value: Any) -> list[str]:
    if value is None or isinstance(value, str):
        return value.split("\n") if value else []
    options = orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS
    return orjson.dumps(value, option=options).decode().split("\n")
