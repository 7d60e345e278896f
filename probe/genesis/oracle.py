"""Holds the oracle: what the app really shows, read from the bridge and not the server."""

import hashlib
import secrets
from dataclasses import dataclass, field
from itertools import zip_longest

from children import profile
from receipts.proof import Oracle, commitment

SHOWN_DIFFERENCES = 5
SHOWN_LENGTH = 120


@dataclass(frozen=True, repr=False)
class Truth:
    """An outline (see `profile.outline`) and its salt. Neither leaves before `revealed`."""

    outline: list[str]
    salt_hex: str = field(default_factory=lambda: secrets.token_hex(32))

    @property
    def canonical_json(self) -> str:
        return profile.canonical(self.outline)

    @property
    def sha256(self) -> str:
        """The outline's digest. It is unsalted, so it is as secret as the outline itself."""
        return hashlib.sha256(self.canonical_json.encode()).hexdigest()

    def sealed(self) -> Oracle:
        return Oracle(commitment(self.salt_hex, self.canonical_json))

    def revealed(self) -> Oracle:
        return Oracle(self.sealed().commitment, True, self.canonical_json, self.salt_hex)


def claim_name(position: int) -> str:
    """What a deliverable calls this position of an outline."""
    return f"directChildren[{position - 1}].className" if position else "rootClass"


def differences(oracle: list[str], answer: list[str]) -> list[str]:
    """One line for each position where the outlines differ."""
    return [
        f"{claim_name(position)}: the oracle has {quoted(expected)}, the answer {quoted(given)}"
        for position, (expected, given) in enumerate(zip_longest(oracle, answer))
        if expected != given
    ]


def first(lines: list[str]) -> list[str]:
    rest = len(lines) - SHOWN_DIFFERENCES
    return lines[:SHOWN_DIFFERENCES] + ([f"and {rest} more"] if rest > 0 else [])


def quoted(text: str | None) -> str:
    """Another party's text, made safe for a terminal."""
    return "nothing" if text is None else ascii(text[:SHOWN_LENGTH])
