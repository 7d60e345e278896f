"""The guests: each of Debian 12's two kernels, on each architecture."""

from typing import NamedTuple


class Architecture(NamedTuple):
    #: As `uname -m`, QEMU and wheels name it.
    machine: str
    debian: str
    board: str
    processor: str
    console: str


class Guest(NamedTuple):
    linux: str
    #: The suite of Debian that has this kernel.
    suite: str
    architecture: Architecture


RELEASE = "bookworm"
KERNELS = {"6.1": RELEASE, "6.12": f"{RELEASE}-backports"}
ARCHITECTURES = {
    "x86_64": Architecture("x86_64", "amd64", "q35", "Nehalem", "ttyS0"),
    "arm64": Architecture("aarch64", "arm64", "virt", "cortex-a72", "ttyAMA0"),
}
GUESTS = {
    f"{linux}-{name}": Guest(linux, suite, architecture)
    for linux, suite in KERNELS.items()
    for name, architecture in ARCHITECTURES.items()
}

#: The ordinary user of a guest, and where it finds the working tree.
USER, UID, CHECKOUT = "developer", 1000, "/srv/genesis-probe"
PYTHON = "python3.11"
SITE_PACKAGES = f"{CHECKOUT}/.venv/lib/{PYTHON}/site-packages"
