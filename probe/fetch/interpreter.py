"""Makes the empty Python environment of an install, on an interpreter that suits the launch."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from probe.fetch import tools
from probe.fetch.launch import shown
from probe.fetch.model import FetchFailed, Job
from probe.fetch.ranges import python_allows

#: These flags keep Python from loading any installed package, or a .pth file.
BARE = ("-I", "-S")
_DESCRIBE = "import sys; print(*sys.version_info[:3], sys.executable)"


def make_environment(job: Job, wanted: str, uv: str | None) -> str:
    """`wanted` is a version, bounds or a path. Returns the interpreter that was used."""
    if python := wanted if os.path.isabs(wanted) else next(_suitable(job, wanted), None):
        tools.run(job, "venv", [python, *BARE, "-m", "venv", "--without-pip", job.folder])
    elif uv:
        job.say(f"asking uv for Python {shown(wanted)}")
        words = ("--no-project", "--managed-python", f"--python={wanted}")
        tools.run(job, "uv", [uv, "venv", *words, job.folder])
    else:
        raise FetchFailed(f"it needs Python {shown(wanted)}; put that Python, or uv, on PATH")
    return os.path.realpath(job.folder / "bin/python")


def _suitable(job: Job, wanted: str) -> Iterator[str]:
    """Our own interpreter first, and then those on PATH, from the newest."""
    if python_allows(wanted, sys.version_info[:3]):
        yield os.path.realpath(sys.executable)
    for found in filter(None, (tools.which(f"python3.{minor}") for minor in range(20, 7, -1))):
        with suppress(tools.ToolFailed):  # a version manager's stand-in for a Python it lacks
            said = tools.run(job, "Python", [found, *BARE, "-c", _DESCRIBE])
            match = re.search(r"^(\d+) (\d+) (\d+) (/.*)", said, re.MULTILINE)
            if match and python_allows(wanted, tuple(map(int, match.groups()[:3]))):
                yield os.path.realpath(match[4])
