"""Compiles the observer's fast path with `cc`, or with $CC. Run alone, it builds in the checkout.

The fast path is optional, so a failure is only reported.
"""

import os
import runpy
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "probe/observe"
FLAGS = ("-O2", "-shared", "-fPIC", "-fstack-protector-strong", "-Wall", "-Wextra")


def build(folder: Path) -> Path | None:
    """The binary in `folder`, where it replaces any other; None if it cannot be made."""
    if sys.platform != "linux":
        return None
    compiled = runpy.run_path(str(PACKAGE / "compiled.py"))
    target = folder / str(compiled["file_name"]())
    if target.exists():
        return target
    try:
        compiler = shlex.split(os.environ.get("CC") or "cc")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            made = Path(scratch, target.name)
            subprocess.run([*compiler, *FLAGS, "-o", made, compiled["SOURCE"]], check=True)
            for stale in set(folder.glob("fast_path-*.so")) - {target}:
                stale.unlink()
            return made.replace(target)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"genesis-probe goes without its compiled fast path: {error}", file=sys.stderr)
        return None


if __name__ == "__main__":
    build(PACKAGE)
