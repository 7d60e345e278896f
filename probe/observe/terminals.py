"""Keeps a wrapped command off its caller's terminals, where its text would show unscanned."""

import errno
import os

from probe.rules.verdict import Opened, Verdict
from receipts.codes import Code

#: For the path of each terminal of the caller, the path of the one that replaces it, if any.
StandIns = dict[str, str | None]


def open_stand_in(stand_ins: StandIns, path: str, flags: int) -> Opened | Verdict:
    """Answer a call that opens `path` for writing."""
    if (stand_in := stand_ins[path]) is None:
        return Verdict(errno.EACCES, Code.OUTSIDE_WRITE, "system", path)
    try:
        return Opened(
            os.open(stand_in, flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY), flags
        )
    except OSError as error:
        return Verdict(error.errno)
