"""Groups a run's faults into causes, so that like faults are described and fixed together."""

from typing import NamedTuple

from probe.containment import within
from probe.runtime.faults import Fault
from probe.runtime.ledger import Ledger
from receipts.codes import Code, Phase

#: What a child or step ends with when it cannot go on.
FAILURES = (Code.STEP_FAILED, Code.CHILD_FAILED, Code.CHILD_NOT_READY, Code.ATTESTATION_MISSING)


class Cause(NamedTuple):
    code: Code
    phase: Phase
    child: str | None
    step: str | None
    role: str | None
    is_warning: bool
    #: Each distinct fault, with how often it happened.
    faults: dict[Fault, int]

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(fault.target for fault in self.faults if fault.target))


def causes_of(ledger: Ledger) -> list[Cause]:
    """Findings in the order in which they came, then warnings."""
    denied = {e.fault.target for e in ledger.details if e.fault.code == Code.OUTSIDE_WRITE}
    causes: dict[tuple[object, ...], Cause] = {}
    for (fault, phase, step), times in ledger.details.items():
        if fault.code == Code.OUTSIDE_ATTEMPT and any(
            d and within(fault.target, d) for d in denied
        ):
            continue  # Its folder is missing only because we kept the program from making it.
        key = (fault.code, phase, fault.child, step, fault.role, ledger.only_warns(fault))
        causes.setdefault((*key, fault.place), Cause(*key, {})).faults[fault] = times
    return sorted(causes.values(), key=lambda cause: cause.is_warning)
