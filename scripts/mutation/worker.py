"""One pytest session in the sandbox. It collects once, and runs each request in a fork of itself.

It speaks JSON lines: first the list of its tests, then a list of results for each request.
"""

import ctypes
import gc
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
import traceback
from functools import partial
from importlib import import_module, reload
from pathlib import Path
from typing import Any, TextIO

import pytest

from scripts.mutation import sandbox
from scripts.mutation.instrument import SWITCH
from scripts.mutation.switch import FILE, Board

#: The tests' own way to wait. When its assertion fails, time has run out.
WAITING = "eventually"
#: It counts a module's imports, and the switch is one more.
LEFT_OUT = "tests/probe/test_api.py::test_importing_costs_nothing"


class Server:
    """A pytest plugin that takes over the running of the collected tests."""

    def __init__(self, requests: TextIO, answers: TextIO) -> None:
        self._requests, self._answers = requests, answers
        self._outcome = "passed"
        self._items: dict[str, pytest.Item] = {}

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        """By now the tests have made their own namespaces, where the board has to be."""
        file = Path(os.path.basename(FILE))
        file.write_bytes(bytes(Board(active=-1)))
        file.chmod(0o666)
        self._board = reload(import_module(SWITCH)).board

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and self._outcome == "passed":
            self._outcome = _outcome_of(call.excinfo.value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            return True
        self._items = {item.nodeid: item for item in session.items}
        self._say({name: bool(i.get_closest_marker("slow")) for name, i in self._items.items()})
        gc.freeze()
        for line in self._requests:
            self._say(self._serve(*json.loads(line)))
        return True

    def _say(self, answer: object) -> None:
        print(json.dumps(answer), file=self._answers, flush=True)

    def _serve(self, mutant: int, limits: dict[str, float], seconds: float) -> list[Any]:
        """Run tests until one does not pass. Each has its limit, and all have `seconds`."""
        reading, writing = os.pipe()
        pid = sandbox.start_apart(partial(self._run, mutant, list(limits), writing))
        os.close(writing)
        results, deadline = [], time.monotonic() + seconds
        with open(reading, "rb", buffering=0) as lines:
            for limit in limits.values():
                began = time.monotonic()
                ready = select.select([lines], [], [], max(0, min(limit, deadline - began)))[0]
                line = lines.readline().decode() if ready else ""
                lost = ["crashed" if ready else "timed out", time.monotonic() - began, True]
                results.append(json.loads(line) if line else [*lost, self._reached()])
                if results[-1][0] not in ("passed", "skipped"):
                    break
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            lines.readall()  # Its end shows that the test's process has gone.
        return results

    def _run(self, mutant: int, names: list[str], results: int) -> None:
        with open(os.devnull, "r+b") as null:
            for stream in (0, 1, 2):
                os.dup2(null.fileno(), stream)
        for name in names:
            ctypes.memset(ctypes.byref(self._board), 0, ctypes.sizeof(self._board))
            self._board.active, self._outcome = mutant, "passed"
            item, began = self._items[name], time.monotonic()
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            reached = self._reached() if mutant < 0 else []
            result = [self._outcome, time.monotonic() - began, self._board.crashed, reached]
            os.write(results, f"{json.dumps(result)}\n".encode())
            if self._outcome not in ("passed", "skipped"):
                return

    def _reached(self) -> list[int]:
        return [mark.start() for mark in re.finditer(b"\1", bytes(self._board.reached))]


def _outcome_of(error: BaseException) -> str:
    if isinstance(error, pytest.skip.Exception):
        return "skipped"
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    late = isinstance(error, subprocess.TimeoutExpired | TimeoutError)
    if late or frame.f_code.co_name == WAITING:
        return "timed out"
    # In a test, `(problem,) = problems` asserts that there is exactly one.
    counted = isinstance(error, ValueError) and "values to unpack" in str(error)
    counted &= frame.f_code.co_name.startswith("test_")
    asserted = counted or (isinstance(error, AssertionError) and SWITCH not in frame.f_globals)
    return "failed" if asserted or isinstance(error, pytest.fail.Exception) else "crashed"


def main(copy: str, *tests: str) -> None:
    requests, answers = open(os.dup(0)), open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)
    try:
        sandbox.enter(Path.cwd(), Path(copy))
    except OSError as error:
        sys.exit(f"Mutants run only in namespaces of their own, and this user {error}")
    flags = ["-qq", "-s", "--tb=native", "--assert=plain", "-p", "no:cacheprovider"]
    pytest.main([*flags, "--deselect", LEFT_OUT, *tests], [Server(requests, answers)])


if __name__ == "__main__":
    main(*sys.argv[1:])
