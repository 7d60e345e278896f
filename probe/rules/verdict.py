"""Defines what the observer concludes: of one call, and of a whole run."""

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
    #: The span of the process that made the call; see `kernel.spans`.
    span: int = 0


class Opened(NamedTuple):
    """A file that the observer opened on the caller's behalf. It becomes the call's result."""

    descriptor: int
    flags: int


PROCEED = Verdict()


class Written(NamedTuple):
    """Which part of a file under a `write` allowance is the run's."""

    #: The content before this offset was there before the run.
    start: int = 0
    #: The file's size and change time, which no program can set, when the run first opened it.
    before: tuple[int, int] | None = None
    #: It came from the root, so all that it holds is the run's.
    whole_tree: bool = False
    #: Of its content, if a memory map could change that and leave `before` as it is.
    digest: str = ""


class Traces(NamedTuple):
    """What the jobs did in their disposable world, in one period of the run."""

    #: The job, the footprint's name for the path, whether it was there before and after, and
    #: whether it is a folder.
    files: list[tuple[int, str, bool, bool, bool]] = []
    programs: list[tuple[int, str]] = []
    #: The calls so far that were past the journal's limits.
    omitted: int = 0


class Totals(NamedTuple):
    """What the observer has counted, told once every process has ended."""

    cancelled_calls: int = 0
    #: How often each kind of harmless attempt was denied.
    harmless: dict[str, int] = {}
    #: What is left in the private /dev/shm.
    shared_memory: list[str] = []
    #: What the run wrote under `write` allowances, by path.
    written: dict[str, Written] = {}
    #: Of the last period.
    traces: Traces = Traces()
