"""Check the working tree on other machines. Exit 1 if a check fails, is skipped or is missing.

A guest is Debian 12 under QEMU, with no network device. An ordinary user runs the security tests,
conformance, both workspace modes, a mocked host and the rehearsal there. `container` is this
machine's kernel under Docker's default limits, and needs root. The first use of a guest fetches
its packages into .tools/machines.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from scripts.guests import boot, cache, docker, inside
from scripts.guests.catalog import GUESTS, PYTHON
from tests.support import namespace

CONTAINER = "container"
MACHINES, QUICK = [*GUESTS, CONTAINER], ["6.1-arm64", "6.1-x86_64", CONTAINER]
#: Seconds after which a guest counts as hung.
LIMIT, QUICK_LIMIT = 7200, 900
#: The Debian package of each program that builds or boots a guest.
PROGRAMS = {
    "apt-get": "apt",
    "cpio": "cpio",
    "/sbin/mke2fs": "e2fsprogs",
    "qemu-system-aarch64": "qemu-system-arm",
    "qemu-system-x86_64": "qemu-system-x86",
}


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/machines",
        usage="%(prog)s [--quick] [--jobs N] [MACHINE ...]\n"
        "       %(prog)s [--root] MACHINE -- COMMAND ...",
        description=__doc__,
        epilog="With a command, it runs just that, in the checkout, and exits with its status.",
    )
    add = parser.add_argument
    add("machines", nargs="*", metavar="MACHINE", help=f"{', '.join(MACHINES)}; all by default")
    add("--quick", action="store_true", help=f"a few checks, by default on {', '.join(QUICK)}")
    add("--jobs", type=int, choices=range(1, 6), default=1, metavar="N", help="machines at a time")
    add("--root", action="store_true", help="run the command as root")
    cut = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_intermixed_args(words[:cut])
    arguments.command = words[cut + 1 :]
    if unknown := [name for name in arguments.machines if name not in MACHINES]:
        parser.error(f"no machine is called {unknown[0]}; there are {', '.join(MACHINES)}")
    if "--" in words and (not arguments.command or len(arguments.machines) != 1 or arguments.quick):
        parser.error("give one machine before `--` and a command after it, without --quick")
    if arguments.root and not arguments.command:
        parser.error("--root is for a command; the checks choose their own user")
    arguments.machines = arguments.machines or (QUICK if arguments.quick else MACHINES)
    return arguments


def prepare(names: Sequence[str]) -> dict[str, boot.Machine]:
    """Build the guests among these machines, and then leave the network."""
    if CONTAINER in names and os.geteuid() != 0:
        sys.exit("The container needs root. Without it, name the guests to check.")
    if guests := [name for name in names if name in GUESTS]:
        if lacking := [package for file, package in PROGRAMS.items() if not shutil.which(file)]:
            sys.exit(f"The guests need these packages of Debian: {' '.join(lacking)}")
        if f"python{sys.version_info.major}.{sys.version_info.minor}" != PYTHON:
            sys.exit(f"The guests take their wheels and bytecode from a .venv of {PYTHON}.")
    os.umask(0o022)
    try:
        built = {name: boot.build(GUESTS[name]) for name in guests}
    except subprocess.CalledProcessError as error:
        sys.exit(f"A guest could not be built: {Path(error.cmd[0]).name} failed, as it says above.")
    needed = [Path(sys.prefix), Path(sys.base_prefix), cache.FOLDER.parent]
    namespace.enter([path for path in needed if path.exists()])
    if CONTAINER in names and not namespace.inside():
        sys.exit("The container needs the right to make namespaces.")
    return built


def check(name: str, guest: boot.Machine | None, quick: bool) -> bool:
    print(f"---- {name}", flush=True)
    checks, prefix = ["python", "-m", inside.__name__], "quick-" * quick
    if guest:
        limit = QUICK_LIMIT if quick else LIMIT
        return boot.run(guest, [*checks, f"{prefix}guest", name], True, limit) == 0
    around = inside.main("around-containers")
    return docker.run([*checks, f"{prefix}container"], as_root=True) == around == 0


def check_apart(name: str, quick: bool) -> bool:
    """Build and check one machine in a process of its own, and print its output in one piece."""
    command = ["setpriv", "--pdeathsig=TERM", sys.executable, "-m", __package__, name]
    command += ["--quick"] * quick
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    print(done.stdout.decode(errors="replace"), end="", flush=True)
    return done.returncode == 0


def main() -> int:
    arguments = parse(sys.argv[1:])
    names, quick = arguments.machines, arguments.quick
    if arguments.command:
        if guest := prepare(names).get(names[0]):
            return boot.run(guest, arguments.command, arguments.root, LIMIT)
        return docker.run(arguments.command, arguments.root)
    if arguments.jobs > 1:
        with ThreadPoolExecutor(arguments.jobs) as pool:
            held = list(pool.map(partial(check_apart, quick=quick), names))
    else:
        guests = prepare(names)
        held = [check(name, guests.get(name), quick) for name in names]
    if len(names) > 1:
        rows = (f"{'ok  ' if ok else 'FAIL'} {name}" for name, ok in zip(names, held, strict=True))
        print("---- all machines", *rows, sep="\n")
    return 0 if all(held) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
