"""Furnishes the disposable home and the environment with what a workspace shares."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress

from probe.containment import within
from probe.observe import links
from probe.workspace import toolchains
from probe.workspace.scope import Folder, Scope, real_place

GIT_SECONDS = 10
_ALWAYS = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # A hard link cannot lead from a shared cache into the project's stand-in.
    "UV_LINK_MODE": "copy",
}


def furnish(home: str, scope: Scope, target_of: Callable[[Folder], str]) -> list[Folder]:
    """Link each shared folder to its `target_of`. Returns those that got a link of their own."""
    linked: list[Folder] = []
    for folder in sorted(scope.folders, key=lambda folder: len(folder.shown)):
        if folder.in_home and not any(within(folder.shown, other.shown) for other in linked):
            _link(f"{home}/{folder.in_home}", target_of(folder))
            linked.append(folder)
    for name, real in scope.files.items():
        if not any(within(name, folder.in_home) for folder in linked):
            os.makedirs(os.path.dirname(path := f"{home}/{name}"), exist_ok=True)
            shutil.copy2(real, path)
    return linked


def environment(scope: Scope, place_of: Callable[[Folder], str]) -> dict[str, str]:
    passed = {name: os.environ.get(name, "") for name in toolchains.VARIABLES.split()}
    passed = {n: v for n, v in passed.items() if v and not _may_be_private(v)}
    if scope.offline and not os.path.exists(real_place(".config/go/env")):
        passed.setdefault("GOPROXY", "off")  # Go would ask for the dates of modules that it has.
    return _ALWAYS | passed | {f.variable: place_of(f) for f in scope.folders if f.variable}


def write_git_identity(home: str, project: str, more: dict[str, str]) -> None:
    """Give Git the user's name and address. The rest of its settings can hold tokens."""
    if os.path.lexists(path := f"{home}/.gitconfig"):  # The user has shared the whole file.
        return
    if settings := [*_git_settings(project), *more.items()]:
        with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
            for key, value in settings:
                section, _, name = key.partition(".")
                quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
                file.write(f'[{section}]\n\t{name} = "{quoted}"\n')


def _git_settings(project: str) -> Iterator[tuple[str, str]]:
    command = ["git", "config", "--global", "--includes", "-z", "--get-regexp", toolchains.GIT_KEYS]
    with suppress(OSError, subprocess.SubprocessError):
        found = subprocess.run(
            command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_SECONDS
        )
        for entry in filter(None, os.fsdecode(found.stdout).split("\0")):
            key, _, value = entry.partition("\n")
            yield key, value if key.startswith("user.") else os.path.expanduser(value)


def _may_be_private(value: str) -> bool:
    """A folder may be called `tokenizers`, so only words that are not paths are judged."""
    return any(toolchains.may_hold_credential(w) for w in value.split() if not w.startswith("/"))


def _link(path: str, target: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if os.path.isdir(path):  # One that every home starts with, such as `.config`.
        for name in os.listdir(path):
            if os.path.isdir(f"{target}/{name}"):
                _link(f"{path}/{name}", f"{target}/{name}")
        links.fill(path, target)
    else:
        os.symlink(target, path)
