"""Finds the project of a run: the folder that a workspace stands in for, and that `.` names."""

import os
from contextlib import suppress
from pathlib import Path

from probe.containment import within


def working_folder() -> str:
    with suppress(FileNotFoundError):
        return os.getcwd()
    return "/"


def checkout_of(*folders: str) -> Path | None:
    """The top of the Git checkout that holds the first of `folders` to be in one."""
    for folder in map(Path, folders):
        for top in (folder, *folder.parents):
            if os.path.lexists(top / ".git"):
                return top
    return None


def unfit(folder: str) -> str | None:
    """What a real path is, if that keeps it from being a project or being shared."""
    known = {"~": "your home folder", "/": "the top of the file system", "/tmp": "/tmp itself"}
    for path, what in known.items():
        if folder == os.path.realpath(os.path.expanduser(path)):
            return what
    return None


def find(plan_folder: str) -> str:
    """The enclosing checkout; else the working folder, or the plan's if it lies elsewhere."""
    plan_folder, here = os.path.realpath(plan_folder), working_folder()
    candidates = [checkout_of(plan_folder), checkout_of(here)]
    candidates += [Path(here)] * within(plan_folder, here)
    return next((str(top) for top in candidates if top and not unfit(str(top))), plan_folder)
