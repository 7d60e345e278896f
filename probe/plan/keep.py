"""Reads a plan's `keep` paths, and tells which files they name. It does no I/O."""

import posixpath
from typing import NamedTuple

from probe.containment import fits
from probe.plan.model import Plan
from probe.root import layout


class Wanted(NamedTuple):
    #: A file, a folder or a glob, relative to the project or else to the root.
    pattern: str
    in_project: bool

    def names(self, path: str, in_project: bool) -> bool:
        patterns = (self.pattern, self.pattern.replace("**/", ""))
        return in_project == self.in_project and any(fits(path, p) for p in patterns)


def is_in_project(path: str, with_workspace: bool) -> bool:
    """With a workspace, a path is the project's unless it starts with a folder of the root."""
    top = path.split("/")[0]
    return with_workspace and top not in ("{root}", layout.WORK, layout.HOME, layout.TMP)


def wanted(plan: Plan, start: str) -> list[Wanted]:
    """`start` is the plan's folder, relative to the project."""
    return [
        Wanted(posixpath.normpath(f"{start}/{path}"), True)
        if is_in_project(path, plan.workspace is not None)
        else Wanted(path.removeprefix("{root}/").rstrip("/"), False)
        for path in plan.keep
    ]
