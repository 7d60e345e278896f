"""Works out what a run changed in its workspace, from one walk of the finished root."""

import filecmp
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from probe.containment import within
from probe.root.walk import Node
from probe.workspace.stage import Layer, Stage, signature

Change = Literal["created", "modified", "removed"]


class Touched(NamedTuple):
    """An entry that the run has made or written."""

    #: The path that it stands in for.
    real: str
    #: Its path in the project; empty if it lies elsewhere.
    in_project: str = ""


class Changes:
    def __init__(self, root: str, stage: Stage) -> None:
        #: The files and links of the project that differ from the real ones, by their path in it.
        self.project: dict[str, Change] = {}
        self._root, self._stage = root, stage
        self._layers = sorted(stage.layers, key=lambda layer: -len(layer.stored))
        self._unseen = set(stage.copied)
        #: Paths in the project at which the view shows nothing of the real tree.
        self._covered: list[str] = []
        self._present: set[str] = set()

    def see(self, node: Node) -> Touched | None:
        """Take an entry of the root's `workspace` folder. None if it is as the user left it."""
        path = node.path
        layer = next((layer for layer in self._layers if within(path, layer.stored)), None)
        if layer is None or path == layer.stored:
            return Touched(path) if node.type == "file" else None
        rest = path[len(layer.stored) + 1 :]
        touched = Touched(f"{layer.real}/{rest}", rest if layer is self._stage.layers[0] else "")
        if node.type not in ("file", "symlink"):
            return self._see_other(node, layer, touched)
        self._unseen.discard(path)
        status = node.status()
        if self._stage.copied.get(path) == signature(status):
            return None
        real = _status(touched.real)
        existed = real is not None and (layer.is_overlay or path in self._stage.copied)
        same = real is not None and existed and self._has_content_of(path, touched.real, real)
        if touched.in_project:
            self._present.add(rest)
            if layer.is_overlay and real and stat.S_ISDIR(real.st_mode):
                self._covered.append(rest)
            if not (real and same and real.st_mode == status.st_mode):
                is_new = not existed or (real and stat.S_ISDIR(real.st_mode))
                self.project[rest] = "created" if is_new else "modified"
        # An open for writing makes a copy, even if nothing is written.
        return None if real and same and real.st_mtime_ns == status.st_mtime_ns else touched

    def is_as_laid(self, node: Node) -> bool:
        """Whether an entry of the root is a copy that the workspace made, and is untouched."""
        known = self._stage.copied.get(node.path)
        return known is not None and known == signature(node.status())

    def conclude(self) -> None:
        """Add the removals, once every entry has been seen. Raises OSError."""
        top = self._stage.layers[0]
        gone = [path[len(top.stored) + 1 :] for path in self._unseen if within(path, top.stored)]
        gone += [path for covered in self._covered for path in _files(top.real, covered)]
        self.project |= {path: "removed" for path in gone if path not in self._present}

    def stored(self, path: str) -> str:
        """Where the run's version of a path in the project is."""
        return f"{self._root}/{self._stage.layers[0].stored}/{path}"

    def _see_other(self, node: Node, layer: Layer, touched: Touched) -> Touched | None:
        real = _status(touched.real)
        is_merged = node.type == "directory" and real and stat.S_ISDIR(real.st_mode)
        if touched.in_project and layer.is_overlay and real:
            path = f"/proc/self/fd/{node.folder}/{node.name}"
            if not is_merged or _is_opaque(path):
                self._covered.append(touched.in_project)
        return None if real else touched

    def _has_content_of(self, path: str, real: str, status: os.stat_result) -> bool:
        own = f"{self._root}/{path}"
        with suppress(OSError):
            if os.path.islink(own):
                return os.readlink(own) == os.readlink(real)
            return stat.S_ISREG(status.st_mode) and filecmp.cmp(own, real, shallow=False)
        return False


def _status(path: str) -> os.stat_result | None:
    """None also below a link, which a folder of the run's may have replaced."""
    with suppress(OSError):
        status, folder = os.lstat(path), os.path.dirname(path)
        return status if os.path.realpath(folder) == folder else None
    return None


def _is_opaque(folder: str) -> bool:
    """Whether an overlay's folder was removed and made anew."""
    with suppress(OSError):
        return os.getxattr(folder, "user.overlay.opaque", follow_symlinks=False) == b"y"
    return False


def _files(top: str, path: str) -> Iterator[str]:
    """The real files and links at or under a path of the project."""
    pending = [path]
    while pending:
        with suppress(FileNotFoundError, PermissionError):
            mode = os.lstat(f"{top}/{(path := pending.pop())}").st_mode
            if stat.S_ISDIR(mode):
                pending += [f"{path}/{name}" for name in os.listdir(f"{top}/{path}")]
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                yield path
