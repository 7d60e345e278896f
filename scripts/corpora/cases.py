"""Reads the commands of the corpus from cases.toml."""

from pathlib import Path

import msgspec


class Case(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    #: The recipes that make its project and its tools.
    needs: list[str]
    #: The working folder, under ~/src.
    folder: str
    #: Split into words as a shell would, with no expansion.
    command: str
    #: Whether the user has activated the folder's .venv.
    venv: bool = False
    #: Whether the folder is moved under /tmp first.
    under_tmp: bool = False
    quick: bool = False


def load() -> dict[str, Case]:
    table = Path(__file__).with_suffix(".toml").read_bytes()
    return msgspec.toml.decode(table, type=dict[str, Case])
