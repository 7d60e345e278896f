"""Holds what the runner knows of one program that the warden has started."""

import os
import signal
from collections.abc import Callable

from probe.runtime.faults import Fault
from receipts.codes import Code

TAIL_BYTES = 8 * 1024


class Process:
    def __init__(self, job: int, name: str, program: str, serves: bool) -> None:
        self.job = job
        self.name = name
        self.program = program
        #: A child, whose failure ends the run; otherwise whoever launched it judges its exit.
        self.serves = serves
        #: Gives the fault for a serving child that has exited by itself, if that is one.
        self.judge_exit: Callable[[], Fault | None] = self.crash
        #: It has sent `ready` on its wire, or its output has matched its `ready.log`.
        self.said_ready = False
        #: The port in its `ready` message.
        self.reported_port: int | None = None
        self.keeper = 0
        self.pid: int | None = None
        #: Negative after a signal.
        self.exit_code: int | None = None
        self.start_error = 0
        #: It and all its descendants have ended.
        self.empty = False
        self.open_streams = 0
        #: The streams that are waiting for whoever reads the relayed output.
        self.relaying: set[int] = set()
        #: We closed a stream of it that nobody read any more, so some output went unscanned.
        self.output_cut = False
        #: The end of its output, with secrets masked.
        self.tail = b""

    @property
    def exited(self) -> bool:
        return self.exit_code is not None

    @property
    def status(self) -> int | None:
        """The exit status as a shell would give it."""
        code = self.exit_code
        return 128 - code if code is not None and code < 0 else code

    def keep_tail(self, text: bytes) -> None:
        self.tail = (self.tail + text[-TAIL_BYTES:])[-TAIL_BYTES:]

    def crash(self) -> Fault | None:
        return self.ending(Code.CHILD_FAILED) if self.exit_code else None

    def ending(self, code: Code, when: str = "") -> Fault:
        """The fault for having ended as it did."""
        if self.start_error:
            how = f"could not be started: {os.strerror(self.start_error)}"
        elif self.exit_code is not None and self.exit_code < 0:
            how = f"was ended by signal {-self.exit_code} ({signal.strsignal(-self.exit_code)})"
        else:
            how = f"exited with status {self.exit_code}"
        detail = f"{self.program} {how} {when}".rstrip()
        advice = f"{self.name} {how}." if self.start_error else ""
        return Fault(code, self.name, exit_code=self.status, advice=advice, detail=detail)
