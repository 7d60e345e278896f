"""Builds the disk of an architecture: Debian 12's programs, and our dependencies in a `.venv`."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from scripts.guests import cache, catalog, debian
from scripts.guests.catalog import CHECKOUT, PYTHON, SITE_PACKAGES, UID, USER, Architecture

PACKAGES = (
    *("base-files", "bash", "busybox-static", "coreutils", "curl", "dash", "diffutils"),
    *("findutils", "gcc", "git", "grep", "gzip", "iproute2", "libc-bin", "libc6-dev", "mount"),
    *("netbase", "openssl", "procps", "python3", "sed", "tar", "util-linux"),
)
UNUSED = ("usr/share/doc", "usr/share/info", "usr/share/locale", "usr/share/man")
TEST_PACKAGES = ("freezegun", "pytest", "pytest-xdist", "securesystemslib")
PINS = [Path(__file__).parents[1] / name for name in ("pins.txt", "pins-dev.txt")]

#: What the packages' own scripts, an installer and `python -m venv` would have made.
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\n"
    f"{USER}:x:{UID}:{UID}::/home/{USER}:/bin/bash\n"
    "nobody:x:65534:65534::/nonexistent:/bin/false\n",
    "etc/group": f"root:x:0:\ntty:x:5:\n{USER}:x:{UID}:\nnogroup:x:65534:\n",
    "etc/hosts": "127.0.0.1 localhost guest\n::1 localhost\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "etc/resolv.conf": "nameserver 127.0.0.1\n",
    f"{CHECKOUT[1:]}/.venv/pyvenv.cfg": "home = /usr/bin\ninclude-system-site-packages = false\n",
}
LINKS = {
    "usr/bin/cc": "gcc",
    f"{CHECKOUT[1:]}/.venv/bin/python": "python3",
    f"{CHECKOUT[1:]}/.venv/bin/python3": "/usr/bin/python3",
}


def folder(architecture: Architecture) -> Path:
    """It holds `disk`, and the `busybox` with which a guest starts."""
    inputs = [Path(__file__), Path(debian.__file__), Path(catalog.__file__), *PINS]
    return cache.built(f"system-{architecture.debian}", inputs, partial(_build, architecture))


def _build(architecture: Architecture, made: Path, scratch: Path) -> None:
    tree = scratch / "tree"
    for name in ("bin", "lib", "lib64", "sbin"):
        (tree / "usr" / name).mkdir(parents=True)
        (tree / name).symlink_to(f"usr/{name}")
    with ThreadPoolExecutor() as pool:
        wheels = pool.submit(_install_wheels, architecture, tree / SITE_PACKAGES[1:])
        archive = debian.Archive(scratch / "apt", catalog.RELEASE, architecture.debian)
        for package in archive.with_dependencies(PACKAGES):
            debian.unpack(package, tree, UNUSED)
        wheels.result()
    for name, text in FILES.items():
        (tree / name).write_text(text)
    for name, target in LINKS.items():
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).symlink_to(target)
    # Bytecode is the same on every architecture, and a guest would take minutes over it.
    compiler = [sys.executable, "-W", "ignore", "-m", "compileall", "-qq", "-j0", "-s", tree, "-p/"]
    subprocess.run([*compiler, tree / "usr/lib" / PYTHON, tree / SITE_PACKAGES[1:]], check=True)
    shutil.copy(tree / "bin/busybox", made)
    as_root = ["unshare", "--map-root-user"] if os.geteuid() else []
    format_disk = [*as_root, "/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree]
    subprocess.run([*format_disk, made / "disk", "4G"], check=True, stdout=subprocess.DEVNULL)


def _install_wheels(architecture: Architecture, target: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
    pip += ["--no-compile", "--only-binary=:all:"]
    pip += [
        f"--platform=manylinux{tag}_{architecture.machine}" for tag in ("2014", "_2_28", "_2_34")
    ]
    pip += [f"--target={target}", f"--requirement={PINS[0]}", f"--constraint={PINS[1]}"]
    subprocess.run([*pip, *TEST_PACKAGES], check=True)
