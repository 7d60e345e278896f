"""Words a footprint in a few grouped lines: with paths for the operator, or with counts alone."""

import re
from collections.abc import Iterator

from probe.report import footprint
from probe.report.footprint import Actor, File
from probe.rules.caches import is_cache
from probe.runtime.run import Run
from receipts.escaping import printable

#: For each actor and place, so many groups and programs are named.
GROUPS, PROGRAMS, ACTORS, WIDTH = 4, 10, 6, 80
_PLACES = {"~": "its home", ".": "the project", "/tmp": "/tmp", "{root}": "the root"}
_NEW = ("created", "transient")
#: Files that make something run later, without being asked.
_FLAGS = {
    "shell profile": r"~/(\.(bash(rc|_profile|_login|_logout|_aliases)|profile|[kc]shrc|tcshrc"
    r"|z(shrc|shenv|profile|login|logout))|\.(bashrc\.d|config/(fish|environment\.d))/.+)",
    "autostart entry": r"~/(\.(config/(autostart|systemd/user)|local/share/systemd/user)/.+"
    r"|\.x(profile|initrc|session))",
    "Git hook": r"[~.](/.+)?/(\.git/(.+/)?hooks|\.githooks|\.husky|git/hooks)/.+(?<!\.sample)",
}
_FLAGGED = re.compile("|".join(f"(?P<_{n}>{p})" for n, p in enumerate(_FLAGS.values()))).fullmatch


def flag_of(path: str) -> str | None:
    found = _FLAGGED(path)
    return list(_FLAGS)[int(str(found.lastgroup)[1:])] if found else None


def lines(run: Run, with_paths: bool) -> list[str]:
    said, found = [], footprint.actors(run)
    for actor in found.values():
        actor.files = [f for f in actor.files if not is_cache(f.path, f.change in _NEW)]
    busy = [
        (name, actor)
        for name, actor in found.items()
        if actor.files or actor.hosts or actor.programs[1:]
    ]
    for name, actor in busy[:ACTORS]:
        if with_paths:
            said += [f"Footprint of {name}:", *(f"  {line}" for line in _with_paths(run, actor))]
        else:
            said.append(f"Footprint of {name}: {'; '.join(_with_counts(actor))}.")
    if len(busy) > ACTORS:
        said.append(f"And the footprints of {len(busy) - ACTORS} more.")
    if omitted := run.processes.totals.traces.omitted:
        said.append(f"The footprint is not whole: {omitted:,} calls were past its limit.")
    if said and not (with_paths or run.options.footprint or run.options.private_report):
        said[-1] += " --footprint FILE lists them."
    return said


def _by_place(actor: Actor) -> dict[str, list[File]]:
    places: dict[str, list[File]] = {place: [] for place in (*_PLACES.values(), "shared folders")}
    for file in actor.files:
        top = "/tmp" if file.path[0] == "/" else file.path.partition("/")[0]
        places[_PLACES.get(top, "shared folders")].append(file)
    return {place: files for place, files in places.items() if files}


def _with_counts(actor: Actor) -> Iterator[str]:
    for place, files in _by_place(actor).items():
        flags = sorted({flag for file in files if (flag := flag_of(file.path))})
        flagged = f" (flagged: {', '.join(flags)})" * bool(flags)
        yield f"{_count(len(files), 'change')} in {place}{flagged}"
    if actor.hosts:
        yield f"{_count(len({entry.host for entry in actor.hosts}), 'host')} asked for"
    yield f"{_count(len(actor.programs), 'program')} run"


def _with_paths(run: Run, actor: Actor) -> Iterator[str]:
    def shown(text: str) -> str:
        text = printable(run.tracked.finder.mask(text)).replace("\n", "\\n")
        return text if len(text) <= WIDTH else f"{text[: WIDTH - 3]}..."

    flagged = [(flag, file) for file in actor.files if (flag := flag_of(file.path))]
    for flag, file in flagged[:GROUPS]:
        yield f"! {flag} {file.change}: {shown(file.path)}"
    if len(flagged) > GROUPS:
        yield f"! and {len(flagged) - GROUPS} more such files"
    for place, files in _by_place(actor).items():
        groups = _grouped(files)
        named = [f"{shown(path)} ({_changes(members)})" for path, members in groups[:GROUPS]]
        rest = sum(len(members) for _, members in groups[GROUPS:])
        yield f"in {place}: {', '.join(named)}" + f", and {rest:,} more" * bool(rest)
    if names := list(dict.fromkeys(entry.host for entry in actor.hosts)):
        more = f", and {len(names) - GROUPS:,} more" * (len(names) > GROUPS)
        yield f"hosts: {', '.join(map(shown, names[:GROUPS]))}{more}"
    if programs := actor.programs:
        more = f", and {len(programs) - PROGRAMS} more" * (len(programs) > PROGRAMS)
        yield f"ran: {', '.join(map(shown, programs[:PROGRAMS]))}{more}"


def _grouped(files: list[File]) -> list[tuple[str, list[File]]]:
    """Single files if they are few, and else their folders. What lasts comes first."""
    groups: dict[str, list[File]] = {}
    for file in files:
        names = file.path.split("/")
        depth = 3 if names[0] == "" or names[1:2] in ([".config"], [".cache"], [".local"]) else 2
        folder = "/".join(names[:depth]) + "/"
        groups.setdefault(folder if len(files) > GROUPS else file.path, []).append(file)
    named = [
        (path if members[1:] else members[0].path, members) for path, members in groups.items()
    ]
    return sorted(named, key=lambda g: (all(f.change == "transient" for f in g[1]), g[0]))


def _changes(files: list[File]) -> str:
    if len(files) == 1:
        return files[0].change
    changes = [file.change for file in files]
    return ", ".join(f"{changes.count(change):,} {change}" for change in sorted(set(changes)))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
