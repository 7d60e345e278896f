"""Warns of each stdio server that does not exit once its input has been closed."""

from collections.abc import Callable
from functools import partial

from probe.runtime.faults import Fault
from probe.runtime.findings import Findings
from probe.runtime.options import CLEANUP_RESERVE
from probe.runtime.process import Process
from probe.runtime.waiting import Waiting
from probe.runtime.watch import settle
from receipts.codes import Code

#: Seconds to exit and save its state: for every server; for one without a `linger` allowance;
#: and further seconds for one that is still working, or waiting for a processor.
FIRST_WAIT, SECOND_WAIT, BUSY_WAIT = 1.0, 4.0, 15.0


def judge_stdio_servers(servers: list[Process], findings: Findings, waiting: Waiting) -> None:
    if findings.halted:
        return
    for server in servers:
        server.serves = False

    def running() -> list[Process]:
        return [server for server in servers if not server.exited]

    def cut_short() -> bool:
        return findings.halted or bool(waiting.loop.signal)

    def wait(seconds: float, or_until: Callable[[], bool] = lambda: False) -> None:
        waiting.despite_halt(lambda: not running() or cut_short() or or_until(), seconds)

    wait(FIRST_WAIT)
    servers = [server for server in running() if not findings.excused("linger", server.name)]
    if (
        waiting.seconds_left < CLEANUP_RESERVE + SECOND_WAIT + BUSY_WAIT
    ):  # Too late to judge fairly.
        return
    wait(SECOND_WAIT)
    if busy := running():
        resting = waiting.loop.submit(partial(settle, busy, cut_short, BUSY_WAIT))
        wait(BUSY_WAIT, lambda: resting.done)
        waiting.drain()
    for server in [] if cut_short() else running():
        detail = f"{server.program} still ran {FIRST_WAIT + SECOND_WAIT:g} s after its input ended"
        findings.report(Fault(Code.OUTLIVED_INPUT, server.name, detail=detail))
