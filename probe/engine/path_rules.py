"""Compiles a plan, and its workspace if it has one, to the observer's rules about paths."""

import os
from collections.abc import Iterator

from probe.containment import overlap, within
from probe.plan import project
from probe.plan.binding import Binding
from probe.plan.model import Plan
from probe.plan.rules import in_root
from probe.root import layout
from probe.rules.paths import Area, PathRules
from probe.runtime.run import Run
from receipts.model import Place


def path_rules(run: Run) -> PathRules:
    plan, binding, root = run.plan, run.binding, run.root
    key = [str(run.options.sign)] if run.options.sign else []
    allowed = [(plan.allow[at].kind, path, at) for at, path in binding.allowed.items()]
    temporary = ("/tmp", "/var/tmp", "/dev/shm", os.path.dirname(root))
    places: dict[str, Place] = dict.fromkeys(temporary, "temporary")
    places |= {run.loaded.folder: "project", os.path.expanduser("~"): "home"}
    places = {binding.project: "project", **places}
    rules = PathRules(
        root=root,
        protected=tuple(map(os.path.realpath, (*binding.protected, *binding.unreadable, *key))),
        writable=tuple((path, at) for kind, path, at in allowed if kind == "write"),
        tolerated=tuple((path, at) for kind, path, at in allowed if kind == "attempt"),
        places=tuple((os.path.realpath(p), place) for p, place in places.items() if p != "/"),
        twins=tuple(_twins(plan, binding, root)),
        track_secrets=bool(plan.secrets or plan.providers),
        secret_files=tuple(_secret_files(plan, binding, root)),
        doomed=run.options.doomed,
        audits=run.options.audits,
        areas=sorted(_areas(run), key=lambda area: -len(area.path)),
    )
    if plan.forbid:
        changeable = [(n, at) for at, a in enumerate(plan.allow) for n in names(run, a.change)]
        forbidden = [name for path in plan.forbid for name in names(run, path)]
        rules = rules._replace(forbidden=tuple(forbidden), changeable=tuple(changeable))
    if stage := run.processes.stage:
        hidden = () if stage.mounts else tuple(stage.scope.credentials)
        moved = tuple((stage.relocate(glob), at) for glob, at in rules.secret_files)
        rules = rules._replace(
            workspace=True, linked=stage.linked, hidden=hidden, secret_files=moved
        )
    return rules


def names(run: Run, path: str | None) -> list[str]:
    """The footprint's names for a path of the plan."""
    from probe.plan.names import names_of

    folders = [*_stood_in_for(run), *((area.path, area.shown) for area in _really_written(run))]
    return names_of(run.loaded, path, folders) if path else []


def _stood_in_for(run: Run) -> list[tuple[str, str]]:
    """The real path and the name of the project, and of each shared folder."""
    if run.scope:
        return [(folder.real, folder.shown) for folder in run.scope.folders]
    return [] if project.unfit(run.binding.project) else [(run.binding.project, ".")]


def _really_written(run: Run) -> Iterator[Area]:
    """What `write` allowances open. It gets a name, so that `forbid` holds there too."""
    known = _stood_in_for(run)
    for at, path in run.binding.allowed.items():
        if run.plan.forbid and run.plan.allow[at].write:
            inside = (name + path[len(top) :] for top, name in known if within(path, top))
            yield Area(path, next(inside, f"{{write}}/{at + 1}"), disposable=False)


def _areas(run: Run) -> Iterator[Area]:
    root = run.root
    yield from _really_written(run)
    yield Area(root, "{root}")
    yield Area(f"{root}/{layout.HOME}", "~")
    yield Area(f"{root}/{layout.TMP}", "/tmp")
    yield Area(f"{root}/{layout.SHM}")
    if stage := run.processes.stage:
        yield Area(f"{root}/{layout.WORKSPACE}", disposable=False)
        yield from stage.areas
    elif not project.unfit(run.binding.project):  # For what a `write` allowance lets through.
        yield Area(run.binding.project, ".", disposable=False)


def _twins(plan: Plan, binding: Binding, root: str) -> Iterator[tuple[str, str]]:
    """A fixture at a twin is the plan's own copy, which the program is meant to use."""
    fixtures = [f"{root}/{in_root(fixture.to)}" for fixture in plan.fixtures]
    for path in binding.protected:
        for twin in dict.fromkeys(layout.twins(path, root)):
            if not any(overlap(twin, fixture) for fixture in fixtures):
                yield twin, os.path.realpath(path)


def _secret_files(plan: Plan, binding: Binding, root: str) -> Iterator[tuple[str, int]]:
    for at, allow in enumerate(plan.allow):
        if allow.kind == "secret_in" and (at in binding.allowed or "/" in allow.value):
            yield binding.allowed.get(at) or f"{root}/{in_root(allow.value)}", at
