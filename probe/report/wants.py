"""Finds what a program that failed may have wanted from the real home, which it cannot see."""

import os
import re
from collections.abc import Iterator

from probe.containment import overlap, within
from probe.report import footprint
from probe.root import layout
from probe.runtime.run import Run
from probe.workspace import toolchains
from probe.workspace.scope import real_place

#: Folders that hold many programs' things, of which one at a time is shared.
_COMMON = (".config", ".cache", ".local", ".local/share", ".local/state")
#: Never suggested, besides the toolchains' own credentials.
_PRIVATE = (
    ".ssh .gnupg .aws .azure .kube .docker .config/gcloud .config/gh .password-store .pki "
    ".local/share/keyrings .gitconfig .config/git"
)
_PATH = r"""/([^\s'"`:;,()<>\[\]|&]+)"""


def missed(run: Run, actor: str) -> list[str]:
    """Paths such as `~/.tool`, the likeliest first."""
    shared = [f.in_home for f in run.scope.folders] + list(run.scope.files) if run.scope else []
    found = dict.fromkeys(filter(None, map(_shareable, _hints(run, actor))))
    return [
        f"~/{name}"
        for name in found
        if not any(within(name, other) for other in shared if other)
        if not any(overlap(real_place(name), path) for path in run.binding.protected)
        if not within(run.binding.project, os.path.realpath(real_place(name)))
    ]


def comes_along(path: str) -> bool:
    """Whether a workspace would bring a path of the home without being asked."""
    names = [*(name for name, _ in toolchains.folders()), *toolchains.SETTINGS.split()]
    return any(overlap(path, f"~/{name}") for name in names)


def holder_in_home(real: str) -> str | None:
    """What to share so that a write to this real path lands in the root."""
    home = os.path.realpath(os.path.expanduser("~"))
    name = _shareable(real[len(home) + 1 :]) if within(real, home) else None
    return f"~/{name}" if name and os.path.isdir(real_place(name)) else None


def _hints(run: Run, actor: str) -> Iterator[str]:
    """Relative to the home: what its output names, what it made there, and its programs' names."""
    home = re.escape(f"{run.root}/{layout.HOME}")
    tails = (process.tail for process in run.processes.all if process.name == actor)
    table = run.plan.actors.get(actor)
    for text in (*map(os.fsdecode, tails), *((table and table.command) or ())):
        for path in re.findall(rf"(?:{home}|(?<![\w/])~|\$HOME|\$\{{HOME\}}){_PATH}", text):
            yield from (path, path.rstrip("."))
    if own := footprint.actors(run).get(actor):
        yield from (file.path[2:] for file in own.files if file.path.startswith("~/"))
        for program in set(own.programs) - {"sh", "bash", "zsh", "dash", "env"}:
            yield from (f".{program}", f".{program}rc", f".config/{program}")
            yield f".local/share/{program}"


def _shareable(path: str) -> str | None:
    """The entry of the real home that holds a path, if there is one and it is no credential."""
    names = os.path.normpath(path).split("/")
    tops = ("/".join(names[:depth]) for depth in range(1, len(names) + 1))
    top = next((top for top in tops if top not in _COMMON), "")
    if not top or names[0] in ("", ".", "..") or "\0" in top:
        return None
    private = top in f"{_PRIVATE} {toolchains.CREDENTIALS}".split()
    return top if os.path.exists(real_place(top)) and not private else None
