"""Starts a run's programs through the warden, and hears what becomes of them."""

import os
import select
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from probe.root import layout
from probe.rules.traffic import AnswerChannel, Connection, Query, Traffic
from probe.rules.verdict import Totals, Traces
from probe.runtime import environment, sightings
from probe.runtime.faults import of_warden
from probe.runtime.findings import Findings
from probe.runtime.ledger import Ledger
from probe.runtime.loop import Loop
from probe.runtime.output import Callbacks, Reader
from probe.runtime.process import Process
from probe.runtime.sight import Sight
from probe.runtime.tracked import Tracked
from probe.warden import messages
from probe.warden.client import WardenClient
from probe.warden.lease import Lease
from probe.warden.messages import Spawn
from receipts.model import Child

if TYPE_CHECKING:
    from probe.workspace.stage import Stage

#: Events that are handled in one go, so that a flood cannot keep the runner from its time limits.
EVENTS_AT_ONCE = 256


class Stdio(NamedTuple):
    """The child's descriptors by number, and ours to read. Starting it takes them all over."""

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


class Processes:
    def __init__(
        self,
        root: str,
        lease: Lease,
        ledger: Ledger,
        findings: Findings,
        loop: Loop,
        supplied: Mapping[str, str],
    ) -> None:
        #: In the order of their start, which is their job number.
        self.all: list[Process] = []
        #: What the observer counted, known once every process has ended.
        self.totals = Totals()
        #: The footprint's periods that have ended, each with the step that it was, if any.
        self.periods: list[tuple[str | None, Traces]] = []
        self.stage: Stage | None = None
        self.sight = Sight()
        #: Takes each look-up, and each connection to a name. A feature sets it before the gate.
        self.on_traffic: Callable[[Traffic], None]
        #: Each may add to the environment of a program that is about to start.
        self.environment_changes: list[Callable[[dict[str, str]], None]] = []
        self.warden = WardenClient(lease, root, self._hear)
        self.tracked = Tracked(supplied, lambda *secret: self.warden.ask(messages.Track(*secret)))
        self._root, self._ledger, self._findings, self._loop = root, ledger, findings, loop
        self._reader = Reader(loop, findings, self.tracked)
        loop.watch(self.warden.channel.end, self._listen)

    def start(
        self,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        stdio: Stdio,
        serves: bool,
        wire: str | None = None,
    ) -> Process:
        """All text is already expanded. A relative `cwd` starts at the root."""
        folder, receipt = os.path.join(self._root, cwd or layout.WORK), self._ledger.receipt
        full = self.environment(folder, env) | ({"PROBE_SOCKET": wire} if wire else {})
        if self.stage:
            argv, folder = list(map(self.stage.relocate, argv)), self.stage.relocate(folder)
        process = Process(len(self.all), name, os.path.basename(argv[0]), serves)
        self.all.append(process)
        if all(child.name != name for child in receipt.children):
            receipt.children.append(Child(name))
        with ExitStack() as ends:
            for descriptor in set(stdio.theirs.values()):
                ends.callback(os.close, descriptor)
            streams = (list(stdio.theirs), stdio.terminal, dict(stdio.stand_ins))
            request = Spawn(process.job, name, list(argv), full, folder, wire, *streams)
            process.keeper = self.warden.ask(request, list(stdio.theirs.values()))
        for descriptor, callbacks in stdio.ours:
            self._reader.follow(process, descriptor, callbacks)
        if receipt.level == "confined":
            next(child for child in receipt.children if child.name == name).evidence = "observed"
            self._ledger.checkpoint()
        return process

    def environment(self, folder: str, own: Mapping[str, str]) -> dict[str, str]:
        """All the variables of a program that starts in `folder`."""
        if not self.stage:
            built = environment.build(self._root, folder, own)
        else:
            built = environment.build(self._root, folder, {**self.stage.env, **own})
            built = {name: self.stage.relocate(value) for name, value in built.items()}
        for change in self.environment_changes:
            change(built)
        return built

    def end_period(self, step: str | None) -> None:
        """Charge what has changed since the last call to `step`, besides whoever did it."""
        if traces := self.warden.ask(messages.Cut()):
            self.periods.append((step, traces))

    def named(self, name: str) -> Process:
        """The latest process that was started under `name`."""
        return next(process for process in reversed(self.all) if process.name == name)

    def sync(self) -> None:
        """Hear all that the warden has seen so far."""
        self.warden.ask(messages.Sync())

    def _listen(self) -> None:
        end, poller = self.warden.channel.end, select.poll()
        poller.register(end, select.POLLIN)
        with self._findings.guard():
            # A request's reply may have taken the events that made the channel readable.
            for _ in range(EVENTS_AT_ONCE):
                if not poller.poll(0):
                    break
                self.warden.hear()
        if self.warden.lost:
            self._loop.unwatch(end)

    def _hear(self, event: Any) -> None:
        match event:
            case messages.Used(allowance):
                self._ledger.receipt.allowances[allowance].used = True
                self._ledger.checkpoint()
            case Totals():
                self.totals, self._ledger.receipt.cancelled_calls = event, event.cancelled_calls
            case messages.Crashed(bug, error):
                self._findings.halt(of_warden(bug, error))
            case messages.Mounted(top):
                self.sight = Sight(top)
            case messages.Started(job, pid):
                self.all[job].pid = pid
            case messages.Emptied(job):
                self.all[job].empty = True
            case messages.Exited(job):
                self._exited(self.all[job], event)
            case messages.Left(job):
                sightings.report_left(self._findings, self.all[job].name, event)
            case AnswerChannel() | Query() | Connection():
                self.on_traffic(event)
            case messages.Seen(job):
                sightings.report_seen(self._findings, self.all[job].name, event)

    def _exited(self, process: Process, event: messages.Exited) -> None:
        process.exit_code, process.start_error = event.code, event.error
        fault = process.judge_exit() if process.serves and not event.stopped else None
        if fault and not self._findings.halted and not self._loop.signal:
            self._findings.halt(fault)
