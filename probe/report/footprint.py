"""Puts together what each child and step did in its disposable world. All of it is private."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
import orjson

from probe.report.random_names import steady
from probe.rules.verdict import Traces
from probe.runtime.run import Run
from receipts import store

if TYPE_CHECKING:
    from probe.runtime.contacts import Contact

SCHEMA = "genesis-probe.footprint/1"

Change = Literal["created", "modified", "removed", "transient"]
#: By whether the path was there before, and after.
_CHANGES: dict[tuple[bool, bool], Change] = {
    (False, True): "created",
    (True, True): "modified",
    (True, False): "removed",
    (False, False): "transient",
}


class File(msgspec.Struct, frozen=True, order=True):
    path: str
    change: Change


class Host(msgspec.Struct):
    host: str
    #: None if the name was only looked up.
    port: int | None
    #: The names of the secrets that were meant for it, whether or not they were let through.
    secrets: list[str]


class Actor(msgspec.Struct):
    files: list[File] = []
    hosts: list[Host] = []
    programs: list[str] = []


def actors(run: Run) -> dict[str, Actor]:
    """With the names as they were. A step that talks to a child has what happened meanwhile."""
    periods = [*run.processes.periods, (None, run.processes.totals.traces)]
    names = [process.name for process in run.processes.all]
    found = {}
    for name in dict.fromkeys([*names, *(step.name for step in run.receipt.steps)]):
        jobs = {job for job, owner in enumerate(names) if owner == name}
        own = [t if step == name else _of_jobs(t, jobs) for step, t in periods]
        programs = {program for traces in own for _, program in traces.programs}
        contacts = [c for c in run.ledger.contacts if name in (c.actor, c.step)]
        found[name] = Actor(_files(own), _hosts(contacts), sorted(programs))
    return found


def save(run: Run, target: Path) -> None:
    """Write it all, with a `*` for what would differ in the next run. Raises OSError."""

    def clean(text: str) -> str:
        return os.fsencode(run.tracked.finder.mask(text)).decode(errors="backslashreplace")

    found = actors(run)
    for actor in found.values():
        files = {
            File(steady(clean(f.path), f.change == "transient"), f.change) for f in actor.files
        }
        actor.files = sorted(files)
        actor.programs = sorted({steady(clean(program), False) for program in actor.programs})
    content = {"schema": SCHEMA, "actors": msgspec.to_builtins(found)}
    if omitted := run.processes.totals.traces.omitted:
        content["omitted"] = omitted
    data = orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    store.write_atomic(Path(os.path.realpath(target)), data, 0o600)


def _of_jobs(traces: Traces, jobs: set[int]) -> Traces:
    files = [file for file in traces.files if file[0] in jobs]
    return Traces(files, [program for program in traces.programs if program[0] in jobs])


def _hosts(contacts: list["Contact"]) -> list[Host]:
    """A look-up has an entry of its own only if no connection followed."""
    secrets: dict[str, dict[int | None, set[str]]] = {}
    for contact in contacts:
        secrets.setdefault(contact.host, {}).setdefault(contact.port, set()).update(contact.secrets)
    found = []
    for host, ports in sorted(secrets.items()):
        in_name = ports.pop(None, set())
        called = [Host(host, port, sorted(in_name | sent)) for port, sent in ports.items()]
        found += sorted(called, key=lambda h: h.port or 0) or [Host(host, None, sorted(in_name))]
    return found


def _files(periods: Iterable[Traces]) -> list[File]:
    """A folder is listed only if nothing in it is."""
    states: dict[str, tuple[bool, bool]] = {}
    folders = set()
    for traces in periods:
        for _, path, before, after, is_folder in traces.files:
            states[path] = (states[path][0] if path in states else before, after)
            if is_folder:
                folders.add(path)
    implied = folders & {path.rpartition("/")[0] for path in states}
    return [File(path, _CHANGES[state]) for path, state in states.items() if path not in implied]
