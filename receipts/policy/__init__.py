"""Policies: pure functions from evidence to a decision. A missing or wrong-typed value fails."""

from typing import NamedTuple


class Decision(NamedTuple):
    name: str
    promotes: bool
    unmet: list[str]
