"""Shows the runner the files as its children see them.

The views of a workspace are mounted in a namespace that the runner is not in. It looks into that
through a descriptor of the namespace's `/`.
"""

import os
from pathlib import Path

from probe.containment import within


class Sight:
    """Without views, as in a `copy` workspace, each path is the same for both."""

    def __init__(self, top: int | None = None) -> None:
        self._top = "" if top is None else f"/proc/self/fd/{top}"

    def reach(self, path: str | Path) -> Path:
        """Where the runner reads or writes a child's absolute path, until the children are stopped.

        `resolve` it first: an absolute link on the way would lead out of the views.
        """
        return Path(f"{self._top}{path}")

    def resolve(self, path: str | Path, follow: bool = True) -> str | None:
        """Where an absolute path leads for a child. Without `follow`, a final link stays.

        None if that cannot be told, as in /proc, whose links differ for each process.
        """
        from probe.observe.resolve import resolve

        via: list[str] = []
        target = resolve(os.getpid(), "/", str(path), follow, self._top or "/", via)
        found, *links = (step.removeprefix(self._top) or "/" for step in (target.path, *via))
        if any(within(step, "/proc") for step in (found, *links)):
            return None
        # Past a missing folder, `..` may lead back to a link that has not been looked at.
        if target.state == "unreachable" and (links or ".." in Path(path).parts):
            return self._plain(found)
        return None if target.state in ("hidden", "anonymous") else found

    def _plain(self, path: str) -> str | None:
        """The path, if no part of it is a link."""
        steps = (Path(path), *Path(path).parents[:-1])
        return None if any(os.path.islink(self.reach(step)) for step in steps) else path
