"""Describes a workspace that has been laid out, in the terms that both modes share."""

import os
from collections.abc import Callable
from typing import NamedTuple

from probe.rules.paths import Area
from probe.rules.views import Mount
from probe.workspace.scope import Scope
from receipts.model import WorkspaceMode

#: What tells an untouched copy from a changed one.
Signature = tuple[int, ...]


class Unavailable(Exception):
    """The workspace cannot be made. The text is public, so it holds our own words only."""


class Layer(NamedTuple):
    """A folder of the root that holds a real folder's changes, or a whole copy of it."""

    #: Relative to the root.
    stored: str
    real: str
    is_overlay: bool


class Stage(NamedTuple):
    mode: WorkspaceMode
    scope: Scope
    #: The project's comes first.
    layers: list[Layer]
    areas: list[Area]
    env: dict[str, str]
    #: Of each file and link that was copied, by its path in the root.
    copied: dict[str, Signature]
    mounts: list[Mount] = []
    linked: list[Area] = []
    #: Rewrites the real paths in a text to where programs find them.
    relocate: Callable[[str], str] = str


def signature(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
