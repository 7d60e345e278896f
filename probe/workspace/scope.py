"""Finds out what a workspace must stand in for on this machine, before anything starts."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from probe.containment import overlap, within
from probe.plan import keep
from probe.plan import project as projects
from probe.plan.binding import Binding, outside_path
from probe.plan.model import Loaded
from probe.plan.refusal import refuse
from probe.root import layout
from probe.workspace import toolchains

#: The most of a settings file that is read. A larger one is left behind.
MAX_SETTINGS_BYTES = 1024 * 1024
_SYSTEM = ("/proc", "/sys", "/dev/pts")


class Folder(NamedTuple):
    real: str
    #: Its name in the footprint. One that starts with `~/` appears in the disposable home.
    shown: str
    #: The workspace does without a view of it, if it cannot have one.
    optional: bool = False
    variable: str = ""

    @property
    def in_home(self) -> str:
        return self.shown[2:] if self.shown.startswith("~/") else ""


class Scope(NamedTuple):
    #: The project comes first.
    folders: list[Folder]
    #: The real path of each file that is copied into the disposable home, by its path there.
    files: dict[str, str]
    #: The real paths of the credentials that exist.
    credentials: list[str]
    #: Real paths that stay as they are: protected ones, and those that may really be written.
    protected: list[str]
    writable: list[str]
    #: The plan lets no program reach a host.
    offline: bool

    @property
    def project(self) -> str:
        return self.folders[0].real

    def protecting(self, paths: list[str]) -> "Scope":
        """With these real paths protected too, so that nothing there is copied."""
        files = {
            n: real for n, real in self.files.items() if not any(within(real, p) for p in paths)
        }
        return self._replace(files=files, protected=[*self.protected, *paths])


def find(loaded: Loaded, binding: Binding) -> Scope:
    """Raises InputError."""
    plan = loaded.plan
    assert plan.workspace is not None
    protected = [os.path.realpath(path) for path in binding.protected]
    writable = [path for at, path in binding.allowed.items() if plan.allow[at].write]
    project = _checked_project(binding.project, protected, writable)
    table = list(_table_folders())
    settings = {name: _real_path(name, table) for name in toolchains.SETTINGS.split()}
    settings = {name: path for name, path in settings.items() if os.path.isfile(path)}
    credentials = [*filter(os.path.exists, _all_places(toolchains.CREDENTIALS, table))]
    doubtful = filter(os.path.isfile, _all_places(toolchains.SETTINGS, table))
    credentials += [path for path in doubtful if not _is_plain_setting(path)]
    files = {name: path for name, path in settings.items() if path not in credentials}
    folders = [Folder(project, "."), *_git_folders(project)]
    for text in plan.workspace.share:
        shared = _checked_share(outside_path(loaded, text), credentials, protected, writable)
        if os.path.isdir(shared.real):
            folders.append(shared)
        else:
            files[shared.in_home] = shared.real
    venv = os.path.realpath(os.environ.get("VIRTUAL_ENV") or "/")
    if os.path.isfile(f"{venv}/pyvenv.cfg") and not projects.unfit(venv):
        table.append(Folder(venv, "{share}/venv", optional=True))
    _check_kept(loaded, project)
    folders += [f for f in table if not any(within(f.real, path) for path in protected + writable)]
    offline = not (plan.hosts or plan.sinkhole or any(allow.connect for allow in plan.allow))
    scope = Scope(folders, files, list(dict.fromkeys(credentials)), [], writable, offline)
    return scope.protecting(protected)


def home_name(path: str) -> str | None:
    """Where a program that would use this real path looks once its home has moved, as `~/...`."""
    xdg = [folder.partition("/")[2] for folder in layout.XDG.values() if "/" in folder]
    for resolve in (os.path.abspath, os.path.realpath):
        for name in (*xdg, ""):
            if within(resolve(path), folder := resolve(real_place(name))):
                return os.path.normpath(f"~/{name}/{resolve(path)[len(folder) :]}")
    return None


def real_place(name: str) -> str:
    """The real path that a path relative to the home has, following the user's XDG variables."""
    for variable, folder in layout.XDG.items():
        moved, default = os.environ.get(variable, ""), folder.removeprefix(f"{layout.HOME}/")
        if moved.startswith("/") and default != folder and within(name, default):
            return moved + name.removeprefix(default)
    return os.path.expanduser(f"~/{name}")


def environments(loaded: Loaded) -> Iterator[str]:
    """The virtual environments that the plan's programs may run in."""
    programs = [actor.command[0] for actor in loaded.plan.actors.values() if actor.command]
    found = filter(None, map(shutil.which, (*programs, "python3")))
    folders = [os.environ.get("VIRTUAL_ENV") or "/", *(str(Path(p).parent.parent) for p in found)]
    yield from {os.path.realpath(f) for f in folders if os.path.isfile(f"{f}/pyvenv.cfg")}


def _checked_project(project: str, protected: list[str], writable: list[str]) -> str:
    where = "the workspace"
    if what := projects.unfit(project):
        refuse(where, f"its project would be {what}; change to a project's folder first")
    if not os.path.isdir(project):
        refuse(where, f"`project` names {project}, which is not a folder")
    if any(overlap(project, system) for system in _SYSTEM):
        refuse(where, f"its project would be {project}, which is no ordinary folder")
    for paths, what in ((protected, "is protected"), (writable, "may really be written")):
        if holder := next((path for path in paths if within(project, path)), None):
            refuse(where, f"its project lies in {holder}, which {what}; name a narrower path")
    return project


def _check_kept(loaded: Loaded, project: str) -> None:
    start = os.path.relpath(os.path.realpath(loaded.folder), project)
    for pattern, _ in keep.wanted(loaded.plan, "." if within(start, "..") else start):
        if within(pattern, ".."):
            advice = "have the program write it in the project, its home or $TMPDIR"
            refuse(f"cannot keep {pattern}", f"it lies outside the project; {advice}")


def _checked_share(
    given: str, credentials: list[str], protected: list[str], writable: list[str]
) -> Folder:
    real, where = os.path.realpath(given), f"cannot share {given}"
    home = os.path.realpath(os.path.expanduser("~"))
    if not os.path.exists(real):
        refuse(where, "it does not exist")
    if what := projects.unfit(real) or ("above your home folder" * within(home, real)):
        refuse(where, f"it is {what}; name what the program needs from it")
    if any(within(real, path) for path in credentials):
        refuse(where, "it holds credentials, which stay behind; pass a token with --secret")
    if any(within(real, path) for path in protected):
        refuse(where, "it is protected")
    if any(within(real, path) for path in writable):
        refuse(where, "a `write` allowance lets it really be written; drop one of the two")
    if any(overlap(real, system) for system in _SYSTEM):
        refuse(where, "it is no ordinary folder")
    name = home_name(given)
    if not os.path.isdir(real) and not (name and os.path.isfile(real)):
        refuse(where, "outside your home only a folder can be shared")
    return Folder(real, name or f"{{share}}/{os.path.basename(real)}")


def _table_folders() -> Iterator[Folder]:
    for name, variable in toolchains.folders():
        moved = os.environ.get(variable, "").split(os.pathsep)[0] if variable else ""
        real = os.path.realpath(moved if moved.startswith("/") else real_place(name))
        if os.path.isdir(real) and not projects.unfit(real):
            is_set = moved or variable in toolchains.ALWAYS_SET
            yield Folder(real, f"~/{name}", True, variable if is_set else "")


def _real_path(name: str, table: list[Folder]) -> str:
    """A file of the home, which has moved with its toolchain's folder."""
    holder = next((folder for folder in table if within(name, folder.in_home)), None)
    path = holder.real + name.removeprefix(holder.in_home) if holder else real_place(name)
    return os.path.realpath(path)


def _all_places(names: str, table: list[Folder]) -> Iterator[str]:
    """A variable that moves a folder may leave an older file at the usual place."""
    for name in names.split():
        yield from (_real_path(name, table), os.path.realpath(os.path.expanduser(f"~/{name}")))


def _is_plain_setting(path: str) -> bool:
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        text = file.read(MAX_SETTINGS_BYTES)
        return not file.read(1) and not toolchains.may_hold_credential(text.replace("\0", ""))
    return False


def _git_folders(project: str) -> Iterator[Folder]:
    """The repository of a linked worktree or a submodule, after gitrepository-layout(5)."""
    with suppress(OSError, ValueError):
        if (folder := Path(project, ".git")).is_file():
            pointer = os.fsdecode(folder.read_bytes()).strip()
            folder = Path(project, pointer.removeprefix("gitdir: "))
        with suppress(FileNotFoundError):
            folder /= os.fsdecode((folder / "commondir").read_bytes()).strip()
        if (folder / "HEAD").is_file() and not within(os.path.realpath(folder), project):
            yield Folder(os.path.realpath(folder), "./.git")
