"""Describes what went wrong, with its public and its private half kept apart."""

import errno
from typing import NamedTuple

from probe import bugs
from receipts.claims import OUT_OF_TIME
from receipts.codes import Code
from receipts.model import Place

_SHORTAGES = {
    errno.EMFILE: "file descriptors; raise `ulimit -n`",
    errno.ETOOMANYREFS: "file descriptors; raise `ulimit -n`",  # It limits those in transit too.
    errno.ENFILE: "file descriptors; the system's table is full",
    errno.ENOMEM: "memory; free some, or raise `ulimit -v`",
}


class Fault(NamedTuple):
    # These go into the receipt.
    code: Code
    child: str | None = None
    role: str | None = None
    place: Place | None = None
    exit_code: int | None = None
    times: int = 1
    timed_out: bool = False
    earlier: bool = False
    #: Shown in the summary, so it holds our own words and checked names only.
    advice: str = ""
    # These go into the private report alone. None may hold an exception's text or an oracle.
    detail: str = ""
    target: str = ""
    operation: str = ""
    program: str = ""
    span: int = 0


class Halt(Exception):
    """Ends the run's work; cleanup follows. With no fault, one is already on record."""

    def __init__(self, fault: Fault | None = None) -> None:
        self.fault = fault


def out_of_time(code: Code, child: str | None, detail: str) -> Fault:
    """The fault for a wait that ran out, so that it does not read as a wrong result."""
    return Fault(code, child, timed_out=True, advice=OUT_OF_TIME, detail=detail)


def of_warden(bug: str, error: int) -> Fault:
    """The fault for a warden that has failed, with this errno if any."""
    if error in _SHORTAGES:
        return unexpected(OSError(error, ""))
    return Fault(Code.UNEXPECTED_FAILURE, detail=f"the warden failed with {bug}")


def unexpected(error: BaseException) -> Fault:
    """The fault for an exception that nothing was meant to raise."""
    if isinstance(error, OSError) and error.errno in _SHORTAGES:
        advice = f"The run was short of {_SHORTAGES[error.errno]}."
        return Fault(Code.EVIDENCE_UNAVAILABLE, advice=advice)
    if isinstance(error, MemoryError):
        return unexpected(OSError(errno.ENOMEM, ""))
    return Fault(Code.UNEXPECTED_FAILURE, detail=bugs.place_of(error))


def blocked(advice: str, child: str | None = None, detail: str = "") -> Halt:
    """The halt for evidence that cannot be had."""
    return Halt(Fault(Code.EVIDENCE_UNAVAILABLE, child, advice=advice, detail=detail))


def failed(child: str | None, detail: str) -> Fault:
    """The fault for a step with a wrong result."""
    return Fault(Code.STEP_FAILED, child, detail=detail)
