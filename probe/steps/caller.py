"""Gives a wrapped command the caller's streams: pipes for pipes, a terminal for a terminal.

The command never holds anything of the caller's that it can write to. It writes to a stream of
ours, which is scanned and masked on its way there.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from probe.kernel import procfs
from probe.plan.model import Loaded
from probe.runtime.console import Console, write_all
from probe.runtime.launch import Stdio
from probe.runtime.options import Options
from probe.runtime.output import Callbacks
from probe.runtime.run import Run
from probe.steps import inherited
from probe.steps.job_control import JobControl
from receipts.escaping import printable

#: The major device number of /dev/pts/N, and the place of `tty_nr` in `procfs.stat_fields`.
_PSEUDO_TERMINALS, _TERMINAL_FIELD = 136, 4


@contextmanager
def callers_stdio(run: Run, control: JobControl) -> Iterator[Stdio]:
    """Leave this before waiting for the output's end: it keeps the command's terminal open."""
    theirs, targets = _sort_descriptors(run.loaded, run.options, run.console)
    stand_ins: dict[str, str | None] = dict.fromkeys(_controlling_terminal())
    ours, terminal = [], None
    with ExitStack() as undo:
        if 0 not in targets:
            theirs[0] = _stdin(undo)
        for numbers in _by_destination(targets):
            target = targets[numbers[0]]
            if os.isatty(target):
                from probe.steps.screen import Screen

                screen = Screen(target, numbers, control, run.waiting.loop)
                undo.callback(screen.close)
                (reading, writing), sink = screen.ends(), screen.sink()
                terminal = numbers[0] if screen.keyboard else terminal
                paths = _controlling_terminal() if inherited.is_controlling(target) else []
                stand_ins |= dict.fromkeys(paths or _own_path(target), screen.stand_in.path)
            else:
                (reading, writing), sink = os.pipe(), Callbacks(masked=partial(write_all, target))
            theirs |= dict.fromkeys(numbers, writing)
            ours.append((reading, sink))
        yield Stdio(theirs, ours, terminal, stand_ins)


def _sort_descriptors(
    loaded: Loaded, options: Options, console: Console
) -> tuple[dict[int, int], dict[int, int]]:
    """By the command's numbers: copies to give it, and where what it writes to the others goes."""
    # Under --events, stdout is ours, and the command's goes to stderr.
    copies, targets = {}, {1: 2 if options.events else 1, 2: 2}
    if os.isatty(0):
        targets[0] = 0
    for number, relayed, obstacle in inherited.survey(loaded, options.sign):
        if obstacle:
            note = f"descriptor {number} is {printable(obstacle)}, so the command does not get it"
            console.say(f"genesis-probe: {note}.")
        elif relayed:
            targets[number] = number
        else:
            copies[number] = os.dup(number)
    return copies, targets


def _by_destination(targets: dict[int, int]) -> list[list[int]]:
    """Numbers that lead to one place share one stream, which keeps the order of their text."""
    groups: dict[object, list[int]] = {}
    for number, target in targets.items():
        groups.setdefault(inherited.destination(target), []).append(number)
    return list(groups.values())


def _stdin(undo: ExitStack) -> int:
    if inherited.access_of(0) == os.O_RDONLY or inherited.is_empty_device(0):
        return os.dup(0)
    from probe.steps.stdin import read_only_stdin

    return undo.enter_context(read_only_stdin())


def _controlling_terminal() -> list[str]:
    """Its path, if it has one that a command could write to. It need not be one of our streams."""
    with suppress(OSError):
        device = int(procfs.stat_fields(os.getpid())[_TERMINAL_FIELD])
        path = f"/dev/pts/{os.minor(device)}"
        if os.major(device) == _PSEUDO_TERMINALS and os.path.exists(path):
            return [path]
    return []


def _own_path(terminal: int) -> list[str]:
    with suppress(OSError):  # A terminal from outside a container has none.
        return [os.ttyname(terminal)]
    return []
