"""One pytest session in the copy of the tree. Each mutant replaces its function in a fork of it.

A first pass shows that the tests pass and which lines each one reaches, so a mutant meets only
the tests that can notice it, quickest first.
"""

import ast
import os
import signal
import sys
import time
from collections.abc import Sequence
from functools import partial, reduce
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import orjson
import pytest

from probe.conformance.pool import side_by_side
from scripts.benchmarks.mutation.mutants import Mutant, mutants_of
from scripts.benchmarks.mutation.targets import EQUIVALENT, GUARDS, TESTS

#: Seconds after which a test counts as failed, since a mutant may loop for ever.
TEST_LIMIT = 60
#: Tests in one fork of the first pass.
BATCH = 100


class Reach(NamedTuple):
    seconds: float
    position: int
    lines: dict[str, list[int]]


class Mutation:
    """A pytest plugin that takes over the running of the collected tests."""

    def __init__(self, mutants: list[Mutant], quiet: bool) -> None:
        self.all_died = False
        self._mutants, self._quiet = mutants, quiet
        self._items: Sequence[pytest.Item] = ()
        self._failed = False
        self._files = {os.path.abspath(mutant.file): mutant.file for mutant in mutants}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._failed |= report.failed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._items, width = session.items, os.cpu_count() or 1
        for mutant in self._mutants:
            _function_of(mutant)
        if session.testsfailed or (reaches := self._first_pass(width)) is None:
            return True
        tasks = [partial(self._try, mutant, reaches) for mutant in self._mutants]
        killers = dict(side_by_side(tasks, width))
        for position, mutant in enumerate(self._mutants):
            if not (killer := killers[position]):
                print(f"{'SURVIVED' if killer == b'' else 'NO ANSWER'} {mutant}")
            elif not self._quiet:
                print(f"killed {mutant}\n    by {killer.decode()[:160]}")
        killed = sum(map(bool, killers.values()))
        print(f"{killed} of {len(tasks)} mutants were killed, in {len(self._files)} files.")
        self.all_died = killed == len(tasks)
        return True

    def _first_pass(self, width: int) -> list[Reach] | None:
        everything = range(len(self._items))
        tasks = [partial(self._trace, everything[at : at + BATCH]) for at in everything[::BATCH]]
        answers = [orjson.loads(data) if data else ["a test that ended its process"]
                   for _, data in side_by_side(tasks, width)]  # fmt: skip
        rows = [row for answer in answers for row in answer]
        if failures := [row for row in rows if isinstance(row, str)]:
            print("These fail without any mutant:", *failures, sep="\n  ")
            return None
        return sorted(Reach(*row) for row in rows)

    def _trace(self, positions: range) -> bytes:
        lines: dict[str, set[int]] = {}

        def on_line(frame: FrameType, *_: object) -> Any:
            lines.setdefault(self._files[frame.f_code.co_filename], set()).add(frame.f_lineno)
            return on_line

        rows: list[object] = []
        sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename in self._files else None)
        for position in positions:
            lines.clear()
            began = time.monotonic()
            if self._fails(position):
                rows.append(self._items[position].nodeid)
            else:
                rows.append((time.monotonic() - began, position, {f: [*lines[f]] for f in lines}))
        return orjson.dumps(rows)

    def _try(self, mutant: Mutant, reaches: list[Reach]) -> bytes:
        """The name of a test that fails with this mutant; empty if none does."""
        _function_of(mutant).__code__ = mutant.compiled()
        span = {getattr(node, "lineno", 0) for node in ast.walk(mutant.node)}
        for reach in reaches:
            if span.intersection(reach.lines.get(mutant.file, ())) and self._fails(reach.position):
                return self._items[reach.position].nodeid.encode()
        return b""

    def _fails(self, position: int) -> bool:
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), 1)
            os.dup2(null.fileno(), 2)
        signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it did not end"))
        signal.alarm(TEST_LIMIT)
        item, self._failed = self._items[position], False
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        signal.alarm(0)
        return self._failed


def _function_of(mutant: Mutant) -> Any:
    module = import_module(mutant.file.removesuffix(".py").replace("/", "."))
    assert module.__file__ == os.path.abspath(mutant.file), "the copy is not what was imported"
    found = reduce(getattr, mutant.names, module)
    return found.fget if isinstance(found, property) else found


def main() -> int:
    files = [word for word in sys.argv[1:] if word in GUARDS] or list(GUARDS)
    try:
        mutants = [m for f in files for m in mutants_of(f, Path(f).read_text(), GUARDS[f])]
    except LookupError as error:
        sys.exit(f"{error}; bring scripts/benchmarks/mutation/targets.py up to date")
    for (file, *change), why in EQUIVALENT.items():
        same = [
            m for m in mutants if [m.file, ast.unparse(m.node), m.replacement] == [file, *change]
        ]
        if file in files and len(same) != 1:
            sys.exit(f"{file} does not have `{change[0]}` once; take it out of EQUIVALENT")
        for mutant in same:
            mutants.remove(mutant)
            print(f"left out {mutant}, since {why}", flush=True)
    plugin = Mutation(mutants, quiet=any(word.startswith("--q") for word in sys.argv))
    flags = ["-qq", "-s", "--tb=native", "--assert=plain", "-m", "not slow"]
    pytest.main([*flags, "-p", "no:cacheprovider", *TESTS], [plugin])
    return 0 if plugin.all_died else 1


if __name__ == "__main__":
    sys.exit(main())
