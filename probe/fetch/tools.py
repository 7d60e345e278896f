"""Runs npm, uv, pip or Python for a fetch, and finds the program that a launch names."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from probe.fetch.launch import Launch, shown
from probe.fetch.model import FetchFailed, Job

TIME_LIMIT = 900
LAST_LINES = 12
#: These would point a tool at the project's code or settings, or make it run a package.
_DROPPED = (
    *("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV"),
    *("UV_PROJECT", "UV_WORKING_DIR", "UV_PYTHON", "UV_COMPILE_BYTECODE"),
)


class ToolFailed(FetchFailed):
    def __init__(self, cause: str, output: str) -> None:
        lines = [f"  {shown(line[:2000])[:300]}" for line in output.splitlines() if line.strip()]
        super().__init__("\n".join([cause, *lines[-LAST_LINES:]]))
        self.output = output


def which(name: str) -> str | None:
    """A program on the user's PATH. A relative entry would mean the project, so it is skipped."""
    return shutil.which(name, path=_path())


def run(job: Job, name: str, command: Iterable[str | Path]) -> str:
    """Run a tool and return its output.

    It starts in `/`, where it finds no project's settings. It inherits the lock, so that if we are
    killed, nobody removes the folder until the tool has stopped writing there.
    """
    env = {key: value for key, value in os.environ.items() if key not in _DROPPED}
    env |= {"PATH": _path(), "TMPDIR": str(job.scratch), "NO_COLOR": "1"}
    with open(job.scratch / "output", "w+", errors="replace") as output:
        process = subprocess.Popen(
            list(command),
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[job.lock],
            start_new_session=True,
        )
        try:
            cause = f"{name} failed:" if process.wait(TIME_LIMIT) else ""
        except subprocess.TimeoutExpired:
            cause = f"{name} did not finish in {TIME_LIMIT} seconds:"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        if cause:
            raise ToolFailed(cause, output.read())
        return output.read()


def program(launch: Launch, command: str, folder: Path) -> str:
    """The installed program of that name, or else the user's own, as in `uv run node`."""
    if "/" in command:
        found = shutil.which(os.path.join(launch.cwd, command))
    else:
        found = shutil.which(folder / command) or which(command)
    if not found:
        raise FetchFailed(f"there is no program named `{shown(command)}` in it or on PATH")
    return os.path.normpath(found)


def _path() -> str:
    return os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
