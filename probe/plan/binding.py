"""Resolves and checks a plan's paths and secrets on this machine, before anything starts."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from probe.containment import overlap
from probe.plan import project
from probe.plan.model import Child, Loaded, Step
from probe.plan.placeholders import STATIC, Placeholders, names_in
from probe.plan.refusal import refuse
from probe.plan.rules import names_outside_path, origin_of
from probe.secrets.forms import MAX_LENGTH, MIN_LENGTH


class Binding(NamedTuple):
    #: As written, made absolute; links are not resolved.
    protected: list[str]
    #: The real path of each allowance that names one, by its position in the plan.
    allowed: dict[int, str]
    supplied: dict[str, str]
    #: Further paths that no child may read. Features add to it before the root is made.
    unreadable: list[str]
    #: The real path of the project.
    project: str
    #: The folders of the fetched packages. A feature adds them before the root is made.
    fetched: list[str]


def outside_path(loaded: Loaded, text: str) -> str:
    """A path of the plan that lies outside the root. A relative one starts at the plan."""
    text = Placeholders(loaded.folder, loaded.plan.vars).expand(text)
    if (path := os.path.expanduser(text)).startswith("~") or not path:
        refuse(f"the path {text!r}", "it names no folder on this machine")
    return os.path.abspath(os.path.join(loaded.folder, path))


def bind(loaded: Loaded, store: str, keys: Iterable[str], need_secrets: bool = True) -> Binding:
    plan = loaded.plan
    protected = [outside_path(loaded, path) for path in plan.protect]
    guarded = [("the receipt store", store), *(("a key", key) for key in keys)]
    unwritable = [
        (what, os.path.realpath(path))
        for what, path in [*guarded, *(("a protected path", path) for path in protected)]
    ]
    allowed = {}
    for position, allow in enumerate(plan.allow):
        where = origin_of(allow, position + 1)
        if names_outside_path(allow):
            anywhere = allow.value.startswith("*") and not allow.write
            given = outside_path(loaded, "/" * anywhere + allow.value)
            path = allowed[position] = os.path.realpath(given)
        if allow.write:
            if not os.path.exists(path):
                refuse(where, f"`write` names {path}, which does not exist; create it first")
            for what, other in unwritable:
                if overlap(path, other):
                    refuse(where, f"`write` names {path}, which overlaps {what}, {other}")
    for number, fixture in enumerate(plan.fixtures, 1):
        if fixture.source:
            source = os.path.realpath(outside_path(loaded, fixture.source))
            if not os.path.exists(source):
                refuse(f"[fixtures #{number}]", f"`from` names {source}, which does not exist")
            if any(overlap(source, os.path.realpath(key)) for _, key in guarded[1:]):
                refuse(f"[fixtures #{number}]", "`from` would copy a key into the root")
    named = plan.workspace and plan.workspace.project
    top = os.path.realpath(outside_path(loaded, named)) if named else project.find(loaded.folder)
    return Binding(protected, allowed, _supplied(loaded) if need_secrets else {}, [], top, [])


def _supplied(loaded: Loaded) -> dict[str, str]:
    values = {}
    for name, secret in loaded.plan.secrets.items():
        if variable := secret.from_env:
            where = "--secret" if loaded.wraps else f"[secrets.{name}] `from_env`"
            if variable not in os.environ:
                refuse(where, f"the variable {variable} is not set")
            values[name] = os.environ[variable]
            if values[name].encode(errors="ignore") != os.fsencode(values[name]):
                refuse(where, f"{variable} is not UTF-8 text")
            if not MIN_LENGTH <= len("".join(values[name].split())) <= MAX_LENGTH:
                refuse(where, f"{variable} must have {MIN_LENGTH} to {MAX_LENGTH} characters "
                       "to be tracked")  # fmt: skip
    return values


def missing_program(loaded: Loaded, table: Child | Step) -> str | None:
    """The program of a child or step, if it is not there to be run.

    One in the root, or one that is named through a later value, cannot be missed yet.
    """
    given = [*(table.command or ())[:1], table.env.get("PATH", os.environ.get("PATH", os.defpath))]
    known = Placeholders(loaded.folder, loaded.plan.vars)
    if not table.command or not all(n.startswith((*STATIC, "var.")) for n in names_in(given)):
        return None
    program, path = known.expand(given)
    in_root = not all(name.startswith((*STATIC, "var.")) for name in names_in(table.cwd))
    cwd = "" if in_root else known.expand(table.cwd or "")
    folders = [""] if "/" in program else path.split(os.pathsep)
    places = [os.path.join(cwd, folder, program) for folder in folders]
    if "/" in program and not os.path.isabs(places[0]):
        return None
    return None if any(os.path.isfile(p) and os.access(p, os.X_OK) for p in places) else program
