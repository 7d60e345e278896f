"""Puts together what each child and step did in its disposable world. All of it is private."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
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
    periods = [*(traces for _, traces in run.processes.periods), run.processes.totals.traces]
    names = [process.name for process in run.processes.all]
    found = {}
    for name in dict.fromkeys(names):
        jobs = {job for job, owner in enumerate(names) if owner == name}
        contacts = [contact for contact in run.ledger.contacts if contact.actor == name]
        found[name] = of([_of_jobs(traces, jobs) for traces in periods], contacts)
    talking = [step.name for step in run.receipt.steps if step.name not in found]
    return found | {str(step): actor for step, actor in by_step(run, talking).items()}


def by_step(run: Run, steps: Iterable[str | None]) -> dict[str | None, Actor]:
    """What anyone did during each of these steps; under None, during no step."""
    periods: dict[str | None, list[Traces]] = defaultdict(list)
    contacts: dict[str | None, list[Contact]] = defaultdict(list)
    for step, traces in (*run.processes.periods, (None, run.processes.totals.traces)):
        periods[step].append(traces)
    for contact in run.ledger.contacts:
        contacts[contact.step].append(contact)
    return {step: of(periods[step], contacts[step]) for step in steps}


def steadied(actor: Actor, clean: Callable[[str], str]) -> Actor:
    """With each name through `clean`, and a `*` for what would differ in the next run."""
    files = {File(steady(clean(f.path), f.change == "transient"), f.change) for f in actor.files}
    programs = {steady(clean(program), False) for program in actor.programs}
    return Actor(sorted(files), list(actor.hosts), sorted(programs))


def save(run: Run, target: Path) -> None:
    """Write it all. Raises OSError."""

    def clean(text: str) -> str:
        return os.fsencode(run.tracked.finder.mask(text)).decode(errors="backslashreplace")

    found = {name: steadied(actor, clean) for name, actor in actors(run).items()}
    content = {"schema": SCHEMA, "actors": msgspec.to_builtins(found)}
    if omitted := run.processes.totals.traces.omitted:
        content["omitted"] = omitted
    data = orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    store.write_atomic(Path(os.path.realpath(target)), data, 0o600)


def of(periods: list[Traces], contacts: list["Contact"]) -> Actor:
    programs = {program for traces in periods for _, program in traces.programs}
    return Actor(_files(periods), _hosts(contacts), sorted(programs))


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
