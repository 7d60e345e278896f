"""Finds the user's own folders for state and caches."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from receipts.errors import InputError


def user_folder(kind: Literal["state", "cache"], otherwise: str = "") -> Path:
    """The folder of this kind. With no home, InputError says to set HOME or `otherwise`."""
    import platformdirs

    with suppress(RuntimeError):
        folder = (
            platformdirs.user_state_path() if kind == "state" else platformdirs.user_cache_path()
        )
        if folder.is_absolute():
            return folder
    variable = otherwise or f"XDG_{kind.upper()}_HOME"
    raise InputError(f"this user has no home folder; set HOME or {variable}")
