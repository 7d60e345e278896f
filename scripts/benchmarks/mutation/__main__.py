"""Make each rejecting branch of the guards accept, and demand that a test fails."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.mutation.targets import GUARDS

COPIED = ("probe", "children", "receipts", "scripts", "tests", "guides")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/mutate", description=__doc__)
    parser.add_argument("files", nargs="*", metavar="FILE", help="only these guarded files")
    parser.add_argument("--quiet", action="store_true", help="leave out the mutants that died")
    arguments = parser.parse_args()
    if unknown := set(arguments.files) - set(GUARDS):
        parser.error(f"{min(unknown)} is not one of {', '.join(GUARDS)}")
    with tempfile.TemporaryDirectory(prefix="mutate-") as copy:
        for name in COPIED:
            shutil.copytree(name, Path(copy, name), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy("pyproject.toml", copy)
        command = [sys.executable, "-m", "scripts.benchmarks.mutation.session", *sys.argv[1:]]
        alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
        return subprocess.call(command, cwd=copy, env=os.environ | alone)


if __name__ == "__main__":
    sys.exit(main())
