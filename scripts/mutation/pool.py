"""Starting the workers, and sharing jobs out among them."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class WorkerLost(Exception):
    """A worker could not start or has ended. The message is the end of its output."""


class Result(NamedTuple):
    #: `passed`, `skipped`, `failed` (an assertion), `crashed` or `timed out`.
    outcome: str
    seconds: float
    #: Whether the product met an exception that it does not expect, in any process.
    crashed: bool
    #: Without a mutant: the numbers of those that would have changed something.
    reached: list[int]


class Worker:
    def __init__(self, copy: Path, tests: Sequence[str]) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        self._process = subprocess.Popen(
            [sys.executable, "-m", "scripts.mutation.worker", copy, *tests],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=env | {"LANG": "C.UTF-8", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            text=True,
        )

    def hear(self) -> Any:
        if not (line := self._process.stdout.readline()):
            self._log.seek(0)
            raise WorkerLost(self._log.read()[-3000:])
        return json.loads(line)

    def run(
        self, mutant: int | None, limits: dict[str, float], seconds: float
    ) -> dict[str, Result]:
        """Run the tests in order, as far as the first that does not pass, within `seconds`."""
        request = [-1 if mutant is None else mutant, limits, seconds]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return {test: Result(*row) for test, row in zip(limits, self.hear(), strict=False)}

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._log.close()


class Pool:
    def __init__(self, copy: Path, tests: Sequence[str], size: int) -> None:
        self._workers = [Worker(copy, tests) for _ in range(size)]

    def collected(self) -> dict[str, bool]:
        """The tests that every worker has, and whether each is slow."""
        first, *others = [worker.hear() for worker in self._workers]
        return {test: slow for test, slow in first.items() if all(test in o for o in others)}

    def each(self, work: Callable[[Worker, Any], None], jobs: Iterable[Any]) -> None:
        waiting = iter(list(jobs))

        def serve(worker: Worker) -> None:
            for job in waiting:
                work(worker, job)

        threads = ThreadPoolExecutor(len(self._workers))
        try:
            list(threads.map(serve, self._workers))
        finally:
            threads.shutdown(wait=False)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
