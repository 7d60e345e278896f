"""Puts a fetched program in the place of its launcher, such as `npx`. A run never downloads."""

import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from probe.fetch import cache, npm
from probe.fetch.launch import Launch, Unsupported, parse
from probe.plan import placeholders
from probe.plan.model import Loaded
from probe.plan.placeholders import escape
from probe.plan.rules import static_names
from probe.runtime.feature import Feature
from probe.runtime.run import Run
from receipts.packages import Package

#: One word of the shell line with which `init` fills in a secret argument, as it is quoted there.
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'"])+""")


class Fetching(NamedTuple):
    offline: bool = False
    allow_scripts: bool = False


class _Command(NamedTuple):
    launch: Launch
    #: Gives the whole command, from the words that replace the launcher.
    around: Callable[[list[str]], list[str]]


class Fetched(Feature):
    """A child whose package has not been fetched runs as it is written."""

    def prepare(self, run: Run) -> None:
        for name in run.plan.children:
            with suppress(Unsupported, cache.FetchFailed):
                command = command_of(run.loaded, name)
                # npx finds a project's own copy by itself, as plans have always relied on.
                if command and (run.options.audits or not npm.in_project(command.launch)):
                    _replace(run, name, command)


def _replace(run: Run, name: str, command: _Command) -> None:
    if (found := cache.find(command.launch)) is None:
        return
    child = run.plan.children[name]
    child.command = command.around(found.program)
    child.env = {variable: escape(value) for variable, value in found.env.items()} | child.env
    child.cwd = escape(found.cwd) if found.cwd else child.cwd
    if found.path:
        inherited = child.env.get("PATH") or escape(os.environ.get("PATH", os.defpath))
        child.env["PATH"] = os.pathsep.join([*map(escape, found.path), inherited])
    run.binding.fetched.append(found.folder)
    run.receipt.packages += [
        Package(name, one.ecosystem, one.name, one.version, one.sha256) for one in found.packages
    ]


def command_of(loaded: Loaded, name: str) -> _Command | None:
    """None for a local command. Raises Unsupported."""
    child, known = loaded.plan.children[name], static_names(loaded.plan)
    values = placeholders.Placeholders(loaded.folder, loaded.plan.vars)

    def early(text: str) -> str:
        expanded: str = placeholders.expand(
            text, lambda used: values.value_of(used) if used in known else f"{{{used}}}"
        )
        return expanded

    words, cwd = child.command or [], early(child.cwd or "{root}")
    cwd = cwd if cwd.startswith("/") else loaded.folder
    if words[:2] != ["sh", "-c"] or not words[2:] or not words[2].startswith("exec "):
        if launch := parse(list(map(early, words)), cwd) if words else None:
            own = words[len(words) - len(launch.arguments) :]
            return _Command(launch, lambda program: [*map(escape, program), *own])
        return None
    quoted = _SHELL_WORD.findall(words[2])[1:]
    extra = dict(enumerate(map(early, words[3:])))
    bare = [
        re.sub(r"\$\{(\d+)\}", lambda m: extra.get(int(m[1]), ""), _unquoted(w)) for w in quoted
    ]
    if not bare or not (launch := parse(bare, cwd)):
        return None
    rest = quoted[len(quoted) - len(launch.arguments) :]
    return _Command(
        launch,
        lambda program: [
            *words[:2],
            " ".join(["exec", escape(shlex.join(program)), *rest]),
            *words[3:],
        ],
    )


def provide(
    loaded: Loaded, name: str, fetching: Fetching, say: Callable[[str], None]
) -> str | None:
    """Have a child's package in the cache, if it needs one. Returns what went wrong."""
    try:
        if command := command_of(loaded, name):
            if not fetching.offline:
                cache.fetch(command.launch, fetching.allow_scripts, say)
            elif not cache.find(command.launch):
                return f"{command.launch.label} has not been fetched; run `genesis-probe fetch`"
    except (Unsupported, cache.FetchFailed) as error:
        return str(error)
    return None


def _unquoted(word: str) -> str:
    return "".join(shlex.split(word))
