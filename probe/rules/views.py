"""Defines the mounts that make a `view` workspace."""

from typing import Literal, NamedTuple


class Mount(NamedTuple):
    """`overlay` keeps the changes to `path` in the folder `source`. The others show `source`."""

    path: str
    kind: Literal["overlay", "writable", "read-only"]
    source: str
