"""Defines the rules about paths that the runner gives the observer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from probe.containment import within
from receipts.model import Place


class Area(NamedTuple):
    """A folder in which changes are treated alike. An area inside another overrides it."""

    #: Where programs see it.
    path: str
    #: Its name in the footprint, such as `~` or `.`; empty if its changes are not recorded.
    shown: str = ""
    #: What is written there lands in the root.
    disposable: bool = True
    #: The folder of the machine that it stands in for, if any.
    real: str = ""

    def name_of(self, path: str) -> str:
        """The footprint's name for a path in this area."""
        return self.shown + path[len(self.path) :]

    def real_of(self, path: str) -> str:
        """The path of the machine that a path in this area stands in for; else the path itself."""
        return (self.real.rstrip("/") + path[len(self.path) :] or "/") if self.real else path


def area_of(areas: Iterable[Area], path: str) -> Area | None:
    """The area that holds `path`, from areas that are listed innermost first."""
    return next((area for area in areas if within(path, area.path)), None)


class PathRules(NamedTuple):
    root: str
    protected: tuple[str, ...] = ()
    #: Paths, or globs for `tolerated`, with the position of their allowance in the plan.
    writable: tuple[tuple[str, int], ...] = ()
    tolerated: tuple[tuple[str, int], ...] = ()
    places: tuple[tuple[str, Place], ...] = ()
    #: Where a protected path in the real home lies under the disposable one, and that path.
    twins: tuple[tuple[str, str], ...] = ()
    track_secrets: bool = False
    #: Globs of the files that may hold a secret, with the position of their allowance.
    secret_files: tuple[tuple[str, int], ...] = ()
    #: Innermost first. The root is an area too, whether or not it is listed.
    areas: Sequence[Area] = ()
    #: Globs of the footprint's names that must not change, and those that allowances except.
    forbidden: tuple[str, ...] = ()
    changeable: tuple[tuple[str, int], ...] = ()
    workspace: bool = False
    #: Areas of the root's home that start as links to their real folder.
    linked: Sequence[Area] = ()
    #: Credentials that read as missing, where no mount can hide them.
    hidden: tuple[str, ...] = ()
    #: The position of the allowance for writes that would fail without the probe too, if any.
    doomed: int | None = None
    #: Every signal is judged, and a listener that is kept on loopback is still reported.
    audits: bool = False
    #: Landlock would let an outside file be truncated, so the observer must deny that.
    denies_truncation: bool = False

    def area(self, path: str) -> Area | None:
        return area_of(self.areas, path) or area_of([Area(self.root)], path)

    def real_of(self, path: str) -> str:
        area = self.area(path)
        return area.real_of(path) if area else path

    def is_disposable(self, path: str) -> bool:
        """Whether a change to `path` lands in the root."""
        area = self.area(path)
        return area is not None and area.disposable
