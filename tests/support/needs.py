"""What a test needs from the machine. A lack skips it, or fails it under `scripts/test --all`."""

import os
import shutil
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
TOOLS = TOP / ".tools"


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("PROBE_TESTS_REQUIRED") else pytest.skip)(f"needs {what}")


def tool(name):
    """The folder that `scripts/tools` made from tests/tools/NAME.*."""
    require((TOOLS / name / ".installed").exists(), f"`scripts/tools {name}`")
    return TOOLS / name


def program(name):
    require(shutil.which(name), f"{name} on PATH")
    return shutil.which(name)
