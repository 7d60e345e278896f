"""Decides by a named policy whether to accept evidence. A missing or wrong-typed value fails."""

from typing import NamedTuple


class Decision(NamedTuple):
    name: str
    promotes: bool
    unmet: list[str]
