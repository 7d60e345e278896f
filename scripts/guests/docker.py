"""Runs one command on this machine's own kernel, in the container of tests/support/container.py."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.guests.catalog import UID
from tests.support import container


def run(command: Sequence[str], as_root: bool) -> int:
    """Call it from inside the layer of tests/support/namespace.py."""
    uid, home = 0 if as_root else UID, Path("/tmp/home")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8"}
    with container.overlaid("/tmp"), container.overlaid("/var/tmp"):
        home.mkdir(mode=0o700)
        os.chown(home, uid, uid)
        words = ["setpriv", "--pdeathsig=KILL", *container.command(command, uid)]
        return subprocess.call(words, env=env)
