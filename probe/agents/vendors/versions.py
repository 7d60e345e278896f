"""Finds which versions of the agent programs this machine has, for `doctor`."""

import os
import re
import shutil
import subprocess
import tempfile
from typing import get_args

from probe.agents.vendors.adapter import Adapter
from probe.agents.vendors.registry import ADAPTERS
from receipts.agents import Vendor


def describe() -> list[str]:
    """A line per agent: the version on PATH against the tested one."""
    return [_describe(ADAPTERS[vendor]) for vendor in get_args(Vendor)]


def install_hint(adapter: Adapter) -> str:
    return f"npm install --global {adapter.PACKAGE}@{adapter.TESTED}"


def _describe(adapter: Adapter) -> str:
    name, tested = adapter.PROGRAM, adapter.TESTED
    if (program := shutil.which(name)) is None:
        return f"{name}: not on PATH; the tested version is {tested} ({install_hint(adapter)})"
    if (found := _version(os.path.abspath(program))) is None:
        return f"{name}: on PATH, but it gave no version; the tested version is {tested}"
    if found == tested:
        return f"{name}: {found}, the tested version"
    return f'{name}: {found}, not the tested {tested}; a plan needs agent_version = "{found}"'


def _version(program: str) -> str | None:
    with tempfile.TemporaryDirectory() as home:
        try:
            done = subprocess.run(
                [program, "--version"],
                env={"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "TMPDIR": home},
                cwd=home,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return None
    found = re.search(rb"\d+\.\d+\.\d+[\w.-]*", done.stdout)
    return found[0].decode() if found else None
