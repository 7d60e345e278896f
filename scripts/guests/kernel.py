"""Takes a guest's kernel, and the modules that it needs, out of Debian's package."""

import lzma
import re
import sys
from functools import partial
from pathlib import Path

from scripts.guests import cache, catalog, debian
from scripts.guests.catalog import Guest

#: Those for the disks and ports, and those that an installed system would load on demand.
MODULES = (
    *("virtio_pci", "virtio_blk", "virtio_console", "virtio_rng", "crc32c_generic", "ext4"),
    *("overlay", "tcp_diag", "udp_diag", "unix_diag", "veth"),
)


def folder(guest: Guest) -> Path:
    """It holds `vmlinuz`, and `modules`, whose names sort in the order in which to load them."""
    inputs = [Path(__file__), Path(debian.__file__), Path(catalog.__file__)]
    name = f"linux-{guest.linux}-{guest.architecture.debian}"
    return cache.built(name, inputs, partial(_build, guest))


def _build(guest: Guest, made: Path, scratch: Path) -> None:
    archive = debian.Archive(scratch / "apt", guest.suite, guest.architecture.debian)
    package = archive.kernel(f"linux-image-{guest.architecture.debian}")
    if not package.name.startswith(f"linux-image-{guest.linux}."):
        sys.exit(f"Debian's {guest.suite} has {package.name}, which is not Linux {guest.linux}.")
    (tree := scratch / "tree").mkdir()
    debian.unpack(package, tree)
    (image,) = tree.glob("boot/vmlinuz-*")
    image.rename(made / "vmlinuz")
    (made / "modules").mkdir()
    for position, (name, code) in enumerate(_in_order(tree).items()):
        (made / "modules" / f"{position:02}-{name}.ko").write_bytes(code)


def _in_order(tree: Path) -> dict[str, bytes]:
    """Each module that is not built in, after those on which it depends."""
    files = {_name(file.name): file for file in tree.rglob("*.ko*")}
    (listing,) = tree.rglob("modules.builtin")
    built_in = {_name(Path(line).name) for line in listing.read_text().split()}
    found: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name not in found and name not in built_in:
            code = files[name].read_bytes()
            code = lzma.decompress(code) if files[name].suffix == ".xz" else code
            for other in filter(None, re.findall(rb"\0depends=([^\0]*)", code)[0].split(b",")):
                add(_name(other.decode()))
            found[name] = code

    for name in MODULES:
        add(name)
    return found


def _name(file: str) -> str:
    return file.partition(".")[0].replace("-", "_")
