"""Run one command in a guest under QEMU, against the working tree."""

import argparse
import sys
from pathlib import Path

from scripts.guests import boot, cache
from scripts.guests.catalog import GUESTS
from tests.support import namespace


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/machines", description=__doc__)
    parser.add_argument("machine", choices=GUESTS)
    parser.add_argument("--root", action="store_true", help="run the command as root")
    parser.add_argument("command", nargs="+", help="after `--`")
    arguments = parser.parse_intermixed_args()
    machine = boot.build(GUESTS[arguments.machine])
    namespace.enter([Path(sys.prefix), Path(sys.base_prefix), cache.FOLDER])
    return boot.run(machine, arguments.command, arguments.root, 3600)


if __name__ == "__main__":
    sys.exit(main())
