"""What the observer does with one call."""

from typing import NamedTuple

from receipts.codes import Code
from receipts.model import Place


class Verdict(NamedTuple):
    #: None lets the call run, under Landlock. Otherwise it ends with this errno; 0 is success.
    error: int | None = None
    code: Code | None = None
    place: Place | None = None
    target: str = ""
    #: The position in the plan of the allowance that this call used.
    allowance: int | None = None
    #: What the call returns when `error` is 0.
    value: int = 0
    #: The name of the row of `noise.TABLE` under which it was denied.
    harmless: str = ""
    #: More about `code`, for the private report.
    detail: str = ""


class Opened(NamedTuple):
    """A file that the observer opened on the caller's behalf. It becomes the call's result."""

    descriptor: int
    flags: int


PROCEED = Verdict()
