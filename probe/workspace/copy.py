"""Lays out a `copy` workspace, which needs no namespace.

The copy has the project's whole path, under a mirror of `/` in the root. Each folder above it
holds links to its real entries, so that `../library` is found, and a write there is an outside one.
"""

import base64
import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from probe.containment import within
from probe.observe import links
from probe.root import layout
from probe.rules.paths import Area
from probe.workspace import home, toolchains
from probe.workspace.copier import Copier, Progress
from probe.workspace.relocation import Relocation
from probe.workspace.scope import Folder, Scope, real_place
from probe.workspace.stage import Layer, Stage

#: Of a folder above the project, only so many entries get a link.
MAX_SIBLINGS = 5_000
MAX_TOP_FILE_BYTES = 64 * 1024 * 1024
#: A copy's inodes and change times are new, and Git would take every file for changed.
_GIT = {"core.checkStat": "minimal", "core.trustctime": "false"}


def lay_out(
    root: str, scope: Scope, venvs: Iterable[str], left_out: Collection[str], progress: Progress
) -> Stage:
    """Raises Unavailable, or OSError."""
    folders = [f for f in scope.folders if f.in_home not in toolchains.NOT_LINKED or not f.optional]
    scope, poetry = scope._replace(folders=folders), _poetry_environment(scope.project)
    venvs = [*venvs, *poetry]
    mirror, disposable = f"{root}/{layout.COPY}", f"{root}/{layout.HOME}"
    copied = _to_copy(scope, venvs, root)
    relocate = Relocation((folder.real for folder in copied), root)
    left_out = {root, *left_out, *scope.credentials}
    os.makedirs(mirror)
    copier = Copier(mirror, relocate, progress)
    tops = [folder.real for folder in copied]  # A later one may hold an earlier one.
    for top in tops:
        copier.measure(top, {*left_out, *tops}, {*scope.protected, *scope.writable})
    copier.copy()
    for above in {str(up) for top in tops for up in Path(top).parents}:
        _link_siblings(above, mirror, left_out)
    linked = [
        Area(f"{disposable}/{folder.in_home}", folder.shown, real=folder.real)
        for folder in home.furnish(disposable, scope, lambda folder: relocate(folder.real))
        if relocate(folder.real) == folder.real
    ]
    for area in linked:
        _open_shared(area, scope.credentials, scope.protected)
    home.write_git_identity(disposable, scope.project, _GIT)
    env = home.environment(scope, lambda folder: f"{disposable}/{folder.in_home}")
    # Java takes neither folder from the environment.
    env["JAVA_TOOL_OPTIONS"] = f"-Djava.io.tmpdir={root}/{layout.TMP} -Duser.home={disposable}"
    if poetry and "VIRTUAL_ENV" not in os.environ:
        env["VIRTUAL_ENV"] = poetry[0]
    if scope.offline:
        env["UV_OFFLINE"] = "1"  # It builds a project that has moved again, from its cache.
    areas = [Area(mirror + folder.real, folder.shown, real=folder.real) for folder in copied]
    areas += [
        Area(place, area.name_of(mirror + path), disposable=False)
        for path in scope.writable
        for area in areas
        if within(path, area.real)
        for place in (path, mirror + path)
    ]
    areas.append(Area(mirror, disposable=False, real="/"))
    layers = [Layer(layout.COPY + folder.real, folder.real, is_overlay=False) for folder in copied]
    signatures = {path[len(root) + 1 :]: known for path, known in copier.copied.items()}
    return Stage("copy", scope, layers, areas, env, signatures, [], linked, relocate)


def _to_copy(scope: Scope, venvs: Iterable[str], root: str) -> list[Folder]:
    """The project comes first. A folder of the home is linked instead, however large it is."""
    wanted = [folder for folder in scope.folders if not folder.in_home and not folder.optional]
    sources = Relocation([scope.project], root)
    wanted += [Folder(venv, "{share}/venv") for venv in venvs if sources.is_used_by(venv)]
    copied: list[Folder] = []
    for folder in wanted:
        if not any(within(folder.real, other.real) for other in copied):
            copied.append(folder)
    return copied


def _poetry_environment(project: str) -> list[str]:
    """Poetry names a project's environment after its path, so it would not find it from a copy."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(project)).digest())[:8].decode()
    found = Path(real_place(".cache/pypoetry/virtualenvs")).glob(f"*-{digest}-py*")
    return [os.path.realpath(venv) for venv in sorted(found, key=os.path.getmtime)[-1:]]


def _link_siblings(folder: str, mirror: str, left_out: Collection[str]) -> None:
    with suppress(PermissionError), os.scandir(folder) as entries:
        for entry in islice(entries, MAX_SIBLINGS):
            if entry.path not in left_out and not os.path.lexists(mirror + entry.path):
                os.symlink(entry.path, mirror + entry.path)


def _open_shared(area: Area, credentials: Iterable[str], protected: Collection[str]) -> None:
    """Give a shared folder no credential, and a top of its own.

    Tools keep their locks and SQLite files there, and SQLite would resolve a link to the real one.
    """
    with suppress(PermissionError):
        links.unfold(area.path, area.real, area.path)
        for credential in credentials:
            if within(credential, area.real):
                path = area.path + credential[len(area.real) :]
                links.unfold(area.path, area.real, os.path.dirname(path))
                if within(os.path.realpath(os.path.dirname(path)), area.path):
                    Path(path).unlink(missing_ok=True)
        for file in Path(area.path).iterdir():
            is_closed = any(within(area.real_of(str(file)), path) for path in protected)
            is_state = file.name.startswith(".") or file.suffix in (".db", ".sqlite")
            if (
                is_state
                and file.is_file()
                and file.stat().st_size <= MAX_TOP_FILE_BYTES
                and not is_closed
            ):
                links.unfold(area.path, area.real, str(file))
