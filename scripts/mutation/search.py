"""Which test meets which mutant, and what the results amount to.

A test first runs without a mutant, which shows that it passes and which mutants it reaches. Tests
are learnt in stages, likeliest first, and the search ends as soon as no mutant is left alive.
"""

import math
import re
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby

from scripts.mutation.mutants import Mutant
from scripts.mutation.pool import Pool, Result, Worker

KILLED, CRASHED, TIMED_OUT = "killed", "crashed", "timed out"
SURVIVED, UNDECIDED = "survived", "undecided"

#: Tests in one fork, and the seconds that one may take without a mutant.
BATCH, TEST_LIMIT = 25, 150.0
#: After each spell of learning, each open mutant gets a step more of tests. Both are in seconds.
SPELL, STEP = 60.0, 0.5
#: After so many crashes, or one time-out, the search for a real kill is given up.
CRASHES = 4


@dataclass
class Case:
    """What is known of one mutant."""

    number: int
    mutant: Mutant
    #: The test that killed it in an earlier run.
    lead: str | None = None
    tried: set[str] = field(default_factory=set)
    #: Seconds, as the tried tests take them without a mutant.
    spent: float = 0
    #: The tests that notice it, by the way in which they do.
    noticed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def open(self) -> bool:
        ended = self.noticed[KILLED] or self.noticed[TIMED_OUT]
        return not ended and len(self.noticed[CRASHED]) < CRASHES


class Search:
    def __init__(
        self, pool: Pool, cases: list[Case], known: dict[str, Result], deadline: float
    ) -> None:
        self._pool, self._cases, self._deadline = pool, cases, deadline
        self._tests = pool.collected()
        #: Each test's result without a mutant.
        self.known: dict[str, Result] = {}
        #: Tests that do not always pass without a mutant, and so prove nothing.
        self.unsound: set[str] = set()
        self._reaching: dict[int, list[str]] = defaultdict(list)
        self._kills: Counter[tuple[str, str]] = Counter()
        for test in self._tests:
            if test in known:
                self._note(test, known[test])

    def run(self, patience: float) -> None:
        """`patience` bounds the seconds of tests that one mutant may use."""
        seconds = 0.0
        for stage in (self._leads, self._related, self._quick, self._slow):
            while self._left() and (tests := [test for test in stage() if test not in self.known]):
                self._pool.each(partial(self._learn, time.monotonic() + SPELL), _batches(tests))
                self._round(seconds := min(seconds + STEP, patience), longest=seconds / 2)
        while self._left() and any(c.spent < patience and self._untried(c) for c in self._open()):
            self._round(seconds := min(2 * seconds + STEP, patience), longest=math.inf)

    def _round(self, seconds: float, longest: float) -> None:
        """Long tests wait for the end of the learning, which may yet find a quicker killer."""
        self._pool.each(partial(self._attack, seconds, longest), self._open())
        progress = f"{len(self.known)} of {len(self._tests)} tests learnt"
        print(f"{progress}; {len(self._open())} mutants are open.", file=sys.stderr)

    def verdict(self, case: Case) -> tuple[str, str]:
        """A mutant survives only when every test that could have killed it has had its turn."""
        for way in (KILLED, CRASHED, TIMED_OUT):
            if case.noticed[way]:
                return way, f"in {case.noticed[way][0][:160]}"
        reaching = [test for test in self._reaching[case.number] if self._counts(test, case)]
        if untried := self._untried(case):
            return UNDECIDED, f"{len(untried)} of the {len(reaching)} tests that reach it are left"
        if unknown := sum(t not in self.known and self._counts(t, case) for t in self._tests):
            return UNDECIDED, f"time ran out before {unknown} tests had run"
        # A related test may have failed before it got as far as this guard.
        if unsound := [t for t in self.unsound if t in reaching or _related(t, case.mutant.file)]:
            return UNDECIDED, f"{min(unsound)[:160]} fails without a mutant"
        return SURVIVED, f"all {len(reaching)} tests pass" if reaching else "no test reaches it"

    def _open(self) -> list[Case]:
        return [case for case in self._cases if case.open]

    def _left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def _leads(self) -> list[str]:
        leads = {case.lead for case in self._cases}
        return [test for test in self._tests if test in leads]

    def _related(self) -> list[str]:
        files = {case.mutant.file for case in self._open()}
        return [test for test in self._quick() if any(_related(test, file) for file in files)]

    def _quick(self) -> list[str]:
        return [test for test, slow in self._tests.items() if not slow] if self._open() else []

    def _slow(self) -> list[str]:
        cases = self._open()
        return [test for test in self._tests if any(self._counts(test, case) for case in cases)]

    def _counts(self, test: str, case: Case) -> bool:
        """A slow test counts only for related modules: all of them would take too long."""
        return not self._tests[test] or _related(test, case.mutant.file)

    def _learn(self, until: float, worker: Worker, tests: list[str]) -> None:
        while tests and self._left() and time.monotonic() < until:
            results = self._run(worker, None, dict.fromkeys(tests, TEST_LIMIT))
            for test, result in results.items():
                if result.outcome not in ("passed", "skipped"):
                    result = self._run(worker, None, {test: TEST_LIMIT}).get(test)
                if result:
                    self._note(test, result)
            tests = tests[len(results) :]

    def _note(self, test: str, result: Result) -> None:
        self.known[test] = result
        if result.outcome not in ("passed", "skipped"):
            self.unsound.add(test)
        for number in result.reached:
            self._reaching[number].append(test)

    def _run(
        self, worker: Worker, case: Case | None, limits: dict[str, float]
    ) -> dict[str, Result]:
        """Nothing that ends after the deadline counts, since the deadline may have cut it short."""
        if not (left := self._left()):
            return {}
        results = worker.run(case and case.number, limits, left)
        return results if self._left() else {}

    def _untried(self, case: Case) -> list[str]:
        tests = (test for test in self._reaching[case.number] if self._counts(test, case))
        return [test for test in tests if test not in case.tried and test not in self.unsound]

    def _attack(self, seconds: float, longest: float, worker: Worker, case: Case) -> None:
        while case.open and case.spent < seconds and self._left():
            limits, spent = {}, case.spent
            for test in self._ranked(case):
                due = test == case.lead or self.known[test].seconds <= longest
                if due and spent < seconds and len(limits) < BATCH:
                    limits[test] = _limit(self.known[test])
                    spent += self.known[test].seconds
            if not limits:
                return
            for test, result in self._run(worker, case, limits).items():
                if case.open and (way := self._way(test, result)):
                    self._confirm(worker, case, test, way)
                if self._left():
                    case.tried.add(test)
                    case.spent += self.known[test].seconds

    def _ranked(self, case: Case) -> list[str]:
        """By cost for each chance of a kill. Further cases of one test function promise less."""
        mutant = case.mutant
        words = _words(f"{mutant.file} {mutant.name}")

        def cost(test: str) -> float:
            promise = 1 + len(words & _words(test)) + 3 * _related(test, mutant.file)
            promise += 3 * self._kills[_function_of(test), mutant.file]
            return 0 if test == case.lead else (self.known[test].seconds + 0.01) / promise**2

        repeats, costs = Counter(map(_function_of, case.tried)), {}
        for test in sorted(self._untried(case), key=cost):
            repeats[_function_of(test)] += 1
            costs[test] = cost(test) * repeats[_function_of(test)]
        return sorted(costs, key=costs.__getitem__)

    def _way(self, test: str, result: Result) -> str | None:
        if result.outcome == "failed":
            return CRASHED if result.crashed and not self.known[test].crashed else KILLED
        # The product now lacks what the test needs, such as level `confined`.
        if (self.known[test].outcome, result.outcome) == ("passed", "skipped"):
            return CRASHED
        return result.outcome if result.outcome in (CRASHED, TIMED_OUT) else None

    def _confirm(self, worker: Worker, case: Case, test: str, way: str) -> None:
        """A failure is the mutant's doing if the test then passes without it, and fails with it."""
        if (test, way) != (case.lead, KILLED):
            control = self._run(worker, None, {test: TEST_LIMIT}).get(test)
            if control and control.outcome != "passed":
                self.unsound.add(test)
            if not control or test in self.unsound:
                return
            # A hang is dear to repeat, so it is believed unless the machine has slowed down.
            if way != TIMED_OUT or control.seconds > 2 * self.known[test].seconds + STEP:
                again = self._run(worker, case, {test: _limit(control)}).get(test)
                if not again or not (way := self._way(test, again)):
                    return
        case.noticed[way].append(test)
        self._kills[_function_of(test), case.mutant.file] += way == KILLED


def _batches(tests: list[str]) -> list[list[str]]:
    files = (list(same) for _, same in groupby(tests, lambda test: test.split("::")[0]))
    return [same[at : at + BATCH] for same in files for at in range(0, len(same), BATCH)]


def _limit(usual: Result) -> float:
    """Seconds after which a test has hung. It outlasts the product's own waits of ten seconds."""
    return 13 + 4 * usual.seconds


def _function_of(test: str) -> str:
    return test.partition("[")[0]


@cache
def _words(text: str) -> frozenset[str]:
    """The stems of the words of a name or a path."""
    stems = {word.lower()[:5] for word in re.findall("[A-Z]?[a-z]{3,}|[A-Z]{3,}", text)}
    return frozenset(stems - {"test", "tests", "probe", "self", "the", "not", "and"})


def _related(test: str, file: str) -> bool:
    """Whether a test's path or name holds the name of the module or of its package."""
    return not _words(_function_of(test)).isdisjoint(_words(file))
