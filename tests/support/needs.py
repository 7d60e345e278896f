"""What a test needs from the machine. A lack skips it, or fails it under `scripts/test --all`."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import namespace

TOP = Path(__file__).resolve().parents[2]
TOOLS = TOP / ".tools"
SERVERS = TOP / "tests/support/servers"


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("PROBE_TESTS_REQUIRED") else pytest.skip)(f"needs {what}")


def require_namespaces():
    if os.geteuid() == 0:
        cure = "give root CAP_SYS_ADMIN (in Docker: --privileged)"
    else:
        cure = "run as root, or allow user namespaces (`unshare --map-root-user --net true` tells)"
    require(namespace.inside(), f"Linux's network and mount namespaces; {cure}")


def tool(name):
    """The folder that `scripts/tools` made from tests/tools/NAME.*."""
    require((TOOLS / name / ".installed").exists(), f"`scripts/tools {name}`")
    return TOOLS / name


def program(name):
    require(shutil.which(name), f"{name} on PATH; install it")
    return shutil.which(name)
