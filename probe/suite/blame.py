"""Keeps which test each span is, what its markers allow, and the findings that it has not heard."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from probe.runtime.faults import Fault
from receipts.codes import Code
from receipts.model import AllowanceKind

#: Stands for a test where pytest itself, a plugin or a `conftest.py` was at work.
SESSION = "session"
#: Distinct findings that are kept for one test.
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
        self._tests: dict[int, str] = {}
        self._grants: dict[int, list[Grant]] = {}
        self._unheard: dict[int, dict[Fault, None]] = {}

    def begin(self, spans: Iterable[int], test: str, grants: list[Grant]) -> None:
        """A shared fixture's span stays its first test's, and gains the grants of each."""
        for span in spans:
            self._tests.setdefault(span, test)
            if grants:
                self._grants.setdefault(span, []).extend(grants)

    def charge(self, fault: Fault) -> AllowanceKind | None:
        """Returns the kind of the grant that excuses it, or else keeps it for its test."""
        for grant in self._grants.get(fault.span, ()):
            if grant.excuses(fault):
                return grant.kind
        if (
            fault.code not in _NO_TESTS
            and len(own := self._unheard.setdefault(fault.span, {})) < MAX_FAULTS
        ):
            own[fault._replace(times=1)] = None
        return None

    def take(self, spans: Iterable[int]) -> list[Fault]:
        return [fault for span in spans for fault in self._unheard.pop(span, ())]

    def take_rest(self) -> dict[str, list[Fault]]:
        """What came after its test had ended, by test."""
        rest: dict[str, list[Fault]] = {}
        for span in list(self._unheard):
            rest.setdefault(self._tests.get(span, SESSION), []).extend(self.take([span]))
        return rest
