"""Decides which of the caller's open descriptors above 2 a wrapped command gets.

Pipes, read-only files and copies of stdout or stderr are passed on. Anything else would let the
command write where nobody looks. A parent often leaks such a descriptor by accident, so it is
refused only if the command names it, and otherwise left out.
"""

import fcntl
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from probe.containment import within
from probe.plan.binding import outside_path
from probe.plan.model import Loaded
from probe.warden.messages import MAX_DESCRIPTORS
from receipts.errors import InputError

_EMPTY_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


class Inherited(NamedTuple):
    number: int
    #: The command writes to it, so it gets a stream that is scanned on its way there.
    relayed: bool = False
    #: What it is, if it cannot be passed on. This may hold a path.
    obstacle: str = ""


def survey(loaded: Loaded, key: Path | None) -> list[Inherited]:
    """Classify the caller's descriptors. Python's own are not inheritable, so they are skipped."""
    numbers = []
    for number in sorted(map(int, os.listdir("/dev/fd"))):
        with suppress(OSError):  # The listing's own descriptor is closed by now.
            if number > 2 and os.get_inheritable(number):
                numbers.append(number)
    hidden = [outside_path(loaded, path) for path in loaded.plan.protect] + [str(key)] * bool(key)
    protected = [os.path.realpath(path) for path in hidden]
    found, room = [], MAX_DESCRIPTORS - 3
    for number in numbers:
        entry = _classify(number, protected)
        if not entry.obstacle and (room := room - 1) < 0:
            entry = Inherited(number, obstacle=f"past the limit of {MAX_DESCRIPTORS - 3}")
        found.append(entry)
    return found


def refuse_named(loaded: Loaded, key: Path | None) -> None:
    """Raises InputError if the command names a descriptor that it cannot have."""
    (step,) = loaded.plan.steps
    text = " ".join([*(step.command or ()), *step.env.values()])
    for number, _, obstacle in survey(loaded, key):
        if obstacle and names(text, number):
            raise InputError(
                f"the command uses descriptor {number}, which is {obstacle} and cannot be passed "
                f"on; use a pipe, as in {number}> >(cat >FILE), or a path with --allow-write"
            )


def names(command: str, number: int) -> bool:
    """Whether it holds `/dev/fd/N`, `>&N` or `--status-fd N`, and does not open N by itself."""
    uses = re.search(rf"(/fd/|[<>]& ?|-fd[= ]){number}\b", command)
    return bool(uses) and not re.search(rf"(^|[\s;({{]){number}[<>]", command)


def is_empty_device(descriptor: int) -> bool:
    """Whether it is a device like /dev/null, which keeps nothing."""
    return _path_of(descriptor) in _EMPTY_DEVICES


def access_of(descriptor: int) -> int:
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE


def is_controlling(descriptor: int) -> bool:
    """Whether it is this process's controlling terminal."""
    with suppress(OSError):
        os.tcgetpgrp(descriptor)
        return os.path.basename(_path_of(descriptor)) != "ptmx"  # A master answers too.
    return False


def destination(descriptor: int) -> object:
    """A value that is equal for descriptors that lead to the same place."""
    status = os.fstat(descriptor)
    return "/dev/tty" if is_controlling(descriptor) else (status.st_dev, status.st_ino)


def _classify(number: int, protected: Sequence[str]) -> Inherited:
    mode, access, path = os.fstat(number).st_mode, access_of(number), _path_of(number)
    writable = access != os.O_RDONLY
    if 0 <= os.sysconf("SC_OPEN_MAX") <= number:
        return Inherited(number, obstacle="past the limit of `ulimit -n`")
    if is_empty_device(number):
        return Inherited(number)
    streams = (0, 1, 2) if os.isatty(number) else (1, 2) if writable else ()
    if destination(number) in map(destination, streams):
        return Inherited(number, relayed=True)
    if any(within(path, folder) for folder in protected):
        return Inherited(number, obstacle=f"the protected path {path}")
    if stat.S_ISFIFO(mode) and access != os.O_RDWR:
        return Inherited(number, relayed=writable)
    if (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) and not writable:
        return Inherited(number)
    if stat.S_ISSOCK(mode):
        return Inherited(number, obstacle="a socket")
    kind = "writable file" if stat.S_ISREG(mode) else "two-way pipe or device"
    return Inherited(number, obstacle=f"the {kind} {path}")


def _path_of(descriptor: int) -> str:
    return os.path.realpath(f"/dev/fd/{descriptor}")
