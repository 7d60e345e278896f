import ctypes
import os

import pytest

from tests.support.needs import require, require_namespaces

MNT_DETACH = 2


class Disk:
    """A small tmpfs over a folder, in the test session's own mount namespace."""

    def __init__(self, folder, options):
        self.folder = folder
        require(self._mount(0, options), "a tmpfs mount")

    def fill(self, spare=0):
        free = os.statvfs(self.folder)
        with open(self.folder / "filler", "ab") as file:
            file.write(bytes(free.f_bavail * free.f_frsize - spare))

    def free(self):
        (self.folder / "filler").unlink()

    def _mount(self, flags, options):
        words = (b"tmpfs", bytes(self.folder), b"tmpfs", ctypes.c_ulong(flags), options.encode())
        return ctypes.CDLL(None).mount(*words) == 0


@pytest.fixture
def disk(world):
    require_namespaces()
    disks = []

    def mount(folder, options="size=256k"):
        disks.append(Disk(folder, options))
        return disks[-1]

    yield mount
    for made in disks:
        ctypes.CDLL(None).umount2(bytes(made.folder), MNT_DETACH)
