"""Lays out a `view` workspace: copy-on-write views at the real paths, and a private /tmp.

Nothing is mounted in the root, so erasing the root cannot reach a real folder.
"""

import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterable

from probe.containment import within
from probe.kernel import mounts
from probe.root import layout
from probe.rules.paths import Area
from probe.rules.views import Mount
from probe.workspace import home
from probe.workspace.scope import Folder, Scope
from probe.workspace.stage import Layer, Stage, Unavailable, signature

#: A file in /tmp that the plan names is copied up to this size. A larger one is read-only.
MAX_CARRIED_BYTES = 64 * 1024 * 1024


def tried(
    root: str,
    scope: Scope,
    obstacle: Callable[[list[Mount]], str | None],
    needed: Iterable[str] = (),
    texts: Iterable[str] = (),
) -> "View":
    """A view whose mounts are known to work. Raises Unavailable."""
    try:
        view = View(root, scope, needed, texts)
    except OSError as error:  # Docker's overlay, for one, refuses the mark that hides a credential.
        why = f"the temporary folder cannot hold a view ({error.strerror})"
        raise Unavailable(obstacle([]) or why) from None
    if found := obstacle(view.mounts):
        raise Unavailable(found)
    return view


class View:
    def __init__(
        self, root: str, scope: Scope, needed: Iterable[str], texts: Iterable[str]
    ) -> None:
        """Make all that the mounts need. Raises Unavailable, or OSError.

        Of the real /tmp, the folders that hold the `needed` paths stay visible and closed. What
        else the plan's `texts` name there gets a view.
        """
        self._root, self._scope, self._tmp = root, scope, os.path.realpath("/tmp")
        self._private = f"{layout.VIEWS}/tmp"
        self._stage = Stage("view", scope, [], [], {}, {}, [])
        self._points = mounts.points()
        self._placed: dict[str, Mount] = {}
        if any(within(self._tmp, path) for path in scope.writable):
            raise Unavailable("a `write` allowance names the real /tmp, which a view would hide")
        os.makedirs(f"{root}/{self._private}")
        os.chmod(f"{root}/{self._private}", 0o1777)
        for folder in scope.folders:
            self._overlay(folder)
        self._place(
            Mount(self._tmp, "writable", f"{root}/{self._private}"), Area(self._tmp, "/tmp")
        )
        self._stage.layers.append(Layer(self._private, self._tmp, is_overlay=False))
        for path in (root, *scope.writable):
            self._keep_real(path)
        own = [root, sys.prefix, sys.base_prefix, __file__, os.path.expanduser("~")]
        own += [*scope.protected, *scope.writable, *(folder.real for folder in scope.folders)]
        for top in self._tops([*own, *needed]):
            self._carry(top, closed=True)
        named = re.compile(r"(?<![\w./~-])/tmp/[^/\s'\":;,|&<>()]+").findall
        for top in self._tops(path for text in texts for path in (text, *named(text))):
            self._carry(top, closed=False)
        for credential in scope.credentials:
            self._hide(credential)

    @property
    def mounts(self) -> list[Mount]:
        """Outermost first."""
        return sorted(self._placed.values(), key=lambda mount: len(mount.path))

    def finish(self) -> Stage:
        """Once the mounts are known to work. Raises OSError."""
        disposable = f"{self._root}/{layout.HOME}"
        home.furnish(disposable, self._scope, lambda folder: folder.real)
        home.write_git_identity(disposable, self._scope.project, {})
        env = home.environment(self._scope, lambda folder: folder.real)
        return self._stage._replace(env=env, mounts=self.mounts)

    def _place(self, mount: Mount, area: Area | None) -> None:
        self._placed[mount.path] = mount
        self._stage.areas.extend([area] if area else [])
        if os.path.dirname(mount.path) == self._tmp:
            point = f"{self._root}/{self._private}/{os.path.basename(mount.path)}"
            os.mkdir(point) if os.path.isdir(mount.path) else os.mknod(point)

    def _overlay(self, folder: Folder) -> bool:
        """Give a folder a view, unless it has one. False if an optional one cannot have any."""
        if any(within(folder.real, layer.real) for layer in self._overlays()):
            return True
        status, whose = os.stat(folder.real), "the project" if folder.shown == "." else "a share"
        foreign = os.geteuid() and (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())
        if foreign or any(within(p, folder.real) and p != folder.real for p in self._points):
            if folder.optional:
                return False
            why = "belongs to another user or group" if foreign else "has a mount in it"
            raise Unavailable(f"{whose} {why}")
        stored = f"{layout.VIEWS}/{len(self._stage.layers)}/changes"
        os.makedirs(upper := f"{self._root}/{stored}")
        _imitate(upper, status)
        self._stage.layers.append(Layer(stored, folder.real, is_overlay=True))
        area = Area(folder.real, folder.shown, real=folder.real)
        self._place(Mount(folder.real, "overlay", upper), area)
        return True

    def _overlays(self) -> list[Layer]:
        return [layer for layer in self._stage.layers if layer.is_overlay]

    def _keep_real(self, path: str) -> None:
        """The root, and what a `write` allowance names, are the same inside as outside."""
        holders = [area for area in self._stage.areas if within(path, area.path)]
        if holders and path not in self._placed:
            shown = max(holders, key=lambda area: len(area.path)).name_of(path)
            area = None if path == self._root else Area(path, shown, disposable=False)
            self._place(Mount(path, "writable", path), area)

    def _tops(self, paths: Iterable[str]) -> list[str]:
        """The entries of the real /tmp that hold these paths."""
        found = []
        for path in (path for path in paths if path.startswith("/") and "\0" not in path):
            for form in (re.sub("^/tmp/", f"{self._tmp}/", path), os.path.realpath(path)):
                name = form.removeprefix(f"{self._tmp}/").split("/")[0]
                if name not in ("", ".", "..") and os.path.lexists(f"{self._tmp}/{name}"):
                    found.append(f"{self._tmp}/{name}")
        return list(dict.fromkeys(found))

    def _carry(self, top: str, closed: bool) -> None:
        """Show an entry of the real /tmp in the private one."""
        stored = f"{self._private}/{os.path.basename(top)}"
        if top in self._placed or stored in self._stage.copied:
            return
        status, name = os.lstat(top), f"/tmp/{os.path.basename(top)}"
        small = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_CARRIED_BYTES
        if stat.S_ISLNK(status.st_mode) or (small and not closed and os.access(top, os.R_OK)):
            shutil.copy2(top, f"{self._root}/{stored}", follow_symlinks=False)
            self._stage.copied[stored] = signature(os.lstat(f"{self._root}/{stored}"))
        elif (
            closed or not stat.S_ISDIR(status.st_mode) or not self._overlay(Folder(top, name, True))
        ):
            # Landlock's grant of the private /tmp covers what is mounted in it.
            self._place(Mount(top, "read-only", top), Area(top, disposable=False))

    def _hide(self, credential: str) -> None:
        """In a toolchain's view it is missing. Anywhere else it reads as empty."""
        holders = [layer for layer in self._overlays() if within(credential, layer.real)]
        layer = max(holders, key=lambda layer: len(layer.real), default=None)
        if any(
            within(credential, other) and credential != other for other in self._scope.credentials
        ):
            return
        if layer and layer.real not in (self._scope.project, credential):
            *folders, name = credential[len(layer.real) + 1 :].split("/")
            upper, real = f"{self._root}/{layer.stored}", layer.real
            for folder in folders:
                os.makedirs(upper := f"{upper}/{folder}", exist_ok=True)
                _imitate(upper, os.stat(real := f"{real}/{folder}"))
            os.mknod(f"{upper}/{name}", stat.S_IFCHR, 0)  # An overlay's mark for "removed".
        elif not within(credential, self._tmp) or self._tops([credential])[0] in self._placed:
            empty = f"{self._root}/{layout.VIEWS}/empty-{len(self._placed)}"
            os.mkdir(empty) if os.path.isdir(credential) else os.mknod(empty, 0o400)
            self._placed[credential] = Mount(credential, "read-only", empty)


def _imitate(folder: str, real: os.stat_result) -> None:
    """An overlay shows a folder with the owner and mode that it has among the changes."""
    if os.geteuid() == 0:
        os.chown(folder, real.st_uid, real.st_gid)
    os.chmod(folder, stat.S_IMODE(real.st_mode) | stat.S_IRWXU)
    os.utime(folder, ns=(real.st_atime_ns, real.st_mtime_ns))
