"""Having the warden start one program."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from probe.root import layout
from probe.runtime import environment
from probe.runtime.output import Callbacks, follow
from probe.runtime.process import Process
from probe.runtime.run import Run
from probe.warden.messages import Spawn
from receipts.model import Child


class Stdio(NamedTuple):
    """The child's descriptors by number, and ours to read. `launch` takes them all over."""

    theirs: dict[int, int]
    ours: list[tuple[int, Callbacks]]
    #: As in `Spawn`.
    terminal: int | None = None
    stand_ins: Mapping[str, str | None] = {}


def pipes(
    out: Callbacks | None = None, err: Callbacks | None = None, stdin: int | None = None
) -> Stdio:
    """Stdin reads as empty unless a descriptor is given."""
    (out_read, out_write), (err_read, err_write) = os.pipe(), os.pipe()
    stdin = os.open(os.devnull, os.O_RDONLY) if stdin is None else stdin
    ours = [(out_read, out or Callbacks()), (err_read, err or Callbacks())]
    return Stdio({0: stdin, 1: out_write, 2: err_write}, ours)


def launch(
    run: Run,
    name: str,
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: str | None,
    stdio: Stdio,
    serves: bool,
    wire: str | None = None,
) -> Process:
    """All text is already expanded. A relative `cwd` starts at the root."""
    folder = os.path.join(run.root, cwd or layout.WORK)
    full = environment.build(run.root, folder, env) | ({"PROBE_SOCKET": wire} if wire else {})
    process = Process(len(run.processes), name, os.path.basename(argv[0]), serves)
    run.processes.append(process)
    if all(child.name != name for child in run.receipt.children):
        run.receipt.children.append(Child(name))
    with ExitStack() as ends:
        for descriptor in set(stdio.theirs.values()):
            ends.callback(os.close, descriptor)
        streams = (list(stdio.theirs), stdio.terminal, dict(stdio.stand_ins))
        request = Spawn(process.job, name, list(argv), full, folder, wire, *streams)
        process.keeper = run.warden.ask(request, list(stdio.theirs.values()))
    for descriptor, sink in stdio.ours:
        follow(run, process, descriptor, sink)
    if run.receipt.level == "confined":
        next(child for child in run.receipt.children if child.name == name).evidence = "observed"
        run.ledger.checkpoint()
    return process
