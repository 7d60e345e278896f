"""Closes the input of the stdio servers, and warns of each one that does not exit."""

from collections.abc import Callable
from functools import partial

from probe.engine.conditions import settle
from probe.runtime.faults import Fault
from probe.runtime.options import CLEANUP_RESERVE
from probe.runtime.process import Process
from probe.runtime.run import Run
from receipts.codes import Code

#: Seconds to exit and save its state: for every server; for one without a `linger` allowance;
#: and further seconds for one that is still working, or waiting for a processor.
FIRST_WAIT, SECOND_WAIT, BUSY_WAIT = 1.0, 4.0, 15.0


def close_stdio_servers(run: Run) -> None:
    names = [name for name in list(run.sessions) if run.plan.children[name].mcp == "stdio"]
    for name in names:
        run.sessions[name].close()
    if run.halted:
        return
    servers = [process for process in run.processes if process.name in names]
    for server in servers:
        server.serves = False

    def running() -> list[Process]:
        return [server for server in servers if not server.exited]

    def cut_short() -> bool:
        return run.halted or bool(run.loop.signal)

    def wait(seconds: float, or_until: Callable[[], bool] = lambda: False) -> None:
        run.linger(lambda: not running() or cut_short() or or_until(), seconds)

    wait(FIRST_WAIT)
    servers = [server for server in running() if not run.excused("linger", server.name)]
    if run.seconds_left < CLEANUP_RESERVE + SECOND_WAIT + BUSY_WAIT:  # Too late to judge fairly.
        return
    wait(SECOND_WAIT)
    if busy := running():
        resting = run.loop.submit(partial(settle, busy, cut_short, BUSY_WAIT))
        wait(BUSY_WAIT, lambda: resting.done)
        run.drain()
    for server in [] if cut_short() else running():
        detail = f"{server.program} still ran {FIRST_WAIT + SECOND_WAIT:g} s after its input ended"
        run.report(Fault(Code.OUTLIVED_INPUT, server.name, detail=detail))
