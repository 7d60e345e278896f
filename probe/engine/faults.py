"""Something that went wrong, with its public and its private half kept apart."""

from typing import NamedTuple

from receipts.codes import Code
from receipts.model import Place


class Fault(NamedTuple):
    # These go into the receipt.
    code: Code
    child: str | None = None
    role: str | None = None
    place: Place | None = None
    exit_code: int | None = None
    times: int = 1
    timed_out: bool = False
    #: Shown in the summary, so it holds our own words and checked names only.
    advice: str = ""
    # These go into the private report alone. None may hold an exception's text or an oracle.
    detail: str = ""
    target: str = ""
    operation: str = ""
    program: str = ""


class Halt(Exception):
    """Ends the run's work; cleanup follows. With no fault, one is already on record."""

    def __init__(self, fault: Fault | None = None) -> None:
        self.fault = fault


def out_of_time(code: Code, child: str | None, detail: str) -> Fault:
    """The fault for a wait that ran out, so that it does not read as a wrong result."""
    advice = "Time ran out. If it only needs longer, raise the step's `timeout` or --timeout."
    return Fault(code, child, timed_out=True, advice=advice, detail=detail)


def unexpected(error: BaseException) -> Fault:
    """Keep nothing of an exception but the last line of our own code that it passed."""
    where, trace = "", error.__traceback__
    while trace:
        module = str(trace.tb_frame.f_globals.get("__name__"))
        if module.startswith(("probe.", "receipts.")):
            where = f"in {module}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return Fault(Code.UNEXPECTED_FAILURE, detail=where)
