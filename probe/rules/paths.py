"""Defines the rules about paths that the runner gives the observer."""

from typing import NamedTuple

from receipts.model import Place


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
