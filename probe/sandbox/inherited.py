"""Keeps the descriptors that a job inherits from leading around the views.

They were opened outside the views' namespace. So one may stand for a real file whose name now
shows a disposable one, and a path that starts at a folder's descriptor meets no view at all.
"""

import os
import stat
from contextlib import suppress


def through_views(descriptors: dict[int, int], covered: set[tuple[int, int]]) -> dict[int, int]:
    """Open each folder again, and add to `covered` each file that its name no longer leads to.

    A folder that the views hide is left out.
    """
    passed = {}
    for number, descriptor in descriptors.items():
        status, name = os.fstat(descriptor), os.readlink(f"/proc/self/fd/{descriptor}")
        if stat.S_ISDIR(status.st_mode):
            os.close(descriptor)
            with suppress(OSError):
                passed[number] = os.open(name, os.O_RDONLY | os.O_DIRECTORY)
            continue
        passed[number] = descriptor
        if status.st_nlink and name.startswith("/") and not _names(name, status):
            covered.add((status.st_dev, status.st_ino))
    return passed


def _names(path: str, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.lstat(path), file)
    except OSError:
        return False
