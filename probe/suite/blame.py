"""Keeps which test each span is, what its markers allow, and the findings that it has not heard."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from probe.runtime.faults import Fault
from receipts.codes import Code
from receipts.model import AllowanceKind

#: Stands for a test where pytest itself, a plugin or a `conftest.py` was at work.
SESSION = "session"
#: Distinct findings that are kept for one span.
MAX_FAULTS = 20
#: What pytest reports by itself, or what is about the run and no test.
_NO_TESTS = frozenset(
    {
        Code.STEP_FAILED,
        Code.PROBE_INTERRUPTED,
        Code.SESSION_LIMIT_EXCEEDED,
        Code.EXPECTED_FILE_MISSING,
        Code.CHILD_TERMINATION_UNVERIFIED,
        Code.CLEANUP_FAILED,
        Code.UNEXPECTED_FAILURE,
    }
)


class Grant(NamedTuple):
    kind: AllowanceKind
    excuses: Callable[[Fault], bool]


class Blame:
    def __init__(self) -> None:
        #: The name of the shared fixture that a span is, if it is one.
        self.fixtures: dict[int, str] = {}
        self._tests: dict[int, str] = {}
        self._grants: dict[int, list[Grant]] = {}
        #: By span and test.
        self._unheard: dict[int, dict[str, dict[Fault, None]]] = {}

    def begin(self, spans: Iterable[int], test: str, grants: list[Grant]) -> None:
        """A shared fixture's span passes to each test that uses it, and has its grants alone."""
        for span in spans:
            self._tests[span], self._grants[span] = test, grants

    def charge(self, fault: Fault) -> AllowanceKind | None:
        """Returns the kind of the grant that excuses it, or else keeps it for its test."""
        for grant in self._grants.get(fault.span, ()):
            if grant.excuses(fault):
                return grant.kind
        if fault.code not in _NO_TESTS:
            test = self._tests.get(fault.span, SESSION)
            own = self._unheard.setdefault(fault.span, {}).setdefault(test, {})
            if len(own) < MAX_FAULTS:
                own[fault._replace(times=1)] = None
        return None

    def take(self, spans: Iterable[int]) -> list[Fault]:
        """The findings of the test that has these spans now."""
        return [
            fault
            for span in spans
            for fault in self._unheard.get(span, {}).pop(self._tests.get(span, SESSION), ())
        ]

    def take_rest(self) -> dict[str, list[Fault]]:
        """What came after its test had ended, by test."""
        rest: dict[str, list[Fault]] = {}
        for by_test in self._unheard.values():
            for test, faults in by_test.items():
                rest.setdefault(test, []).extend(faults)
        self._unheard.clear()
        return rest
