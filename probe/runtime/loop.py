"""Runs the runner's event loop. All state of a run changes on the main thread, inside `turn`."""

import os
import selectors
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from probe.warden.server import ENDING_SIGNALS

T = TypeVar("T")

#: While stops are discounted, no turn sleeps longer, so a stop's start is known this closely.
HEARTBEAT = 0.25
#: Other threads block these, so that the main thread knows of a stop before it reads the clock.
MAIN_THREAD_SIGNALS = (signal.SIGTSTP, signal.SIGCONT)


class Task(Generic[T]):
    """Blocking work on a thread that is abandoned if the run ends first."""

    def __init__(self, work: Callable[[], T], wake: Callable[[], None]) -> None:
        self.done = False
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=(work, wake), daemon=True).start()

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value

    def _run(self, work: Callable[[], T], wake: Callable[[], None]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            self._error = error
        self.done = True
        wake()


class Loop:
    def __init__(self) -> None:
        #: The first ending signal that has arrived.
        self.signal: int | None = None
        #: How often this process has been continued since `discount_stops`.
        self.continued = 0
        self._discounting, self._awake_at, self._stopped_for = False, 0.0, 0.0
        # epoll refuses regular files and /dev/null, either of which stdin may be, and the poll of
        # macOS refuses terminals.
        polls = sys.platform != "darwin"
        self._selector = selectors.PollSelector() if polls else selectors.SelectSelector()
        self._posted: deque[Callable[[], object]] = deque()
        self._alarm, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        self.watch(self._alarm, lambda: os.read(self._alarm, 4096))

    def __enter__(self) -> "Loop":
        """Catch the ending signals. SIGHUP stays ignored under `nohup`."""
        self._previous = {number: signal.getsignal(number) for number in ENDING_SIGNALS}
        for number, handler in self._previous.items():
            if (number, handler) != (signal.SIGHUP, signal.SIG_IGN):
                signal.signal(number, self._caught)
        self._previous[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        return self

    def __exit__(self, *_: object) -> None:
        signal.set_wakeup_fd(-1)
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def now(self) -> float:
        """The clock of every deadline, in seconds."""
        return time.monotonic() - self._stopped_for

    def discount_stops(self) -> None:
        """From here on, `now` stands still while this process is stopped, as by Ctrl-Z."""
        self._discounting, self._awake_at = True, time.monotonic()
        self._previous[signal.SIGCONT] = signal.signal(signal.SIGCONT, self._woken)

    def watch(self, source: Any, callback: Callable[[], object]) -> None:
        self._selector.register(source, selectors.EVENT_READ, callback)

    def unwatch(self, source: Any) -> None:
        with suppress(KeyError, ValueError):
            self._selector.unregister(source)

    def post(self, callback: Callable[[], object]) -> None:
        """Have the main thread call this. Safe from any thread."""
        self._posted.append(callback)
        self.wake()

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b"!")

    def submit(self, work: Callable[[], T]) -> Task[T]:
        return Task(work, self.wake)

    def turn(self, timeout: float) -> None:
        """Handle what is ready within `timeout`."""
        if self._discounting:
            self._awake_at, timeout = time.monotonic(), min(timeout, HEARTBEAT)
        for key, _ in self._selector.select(0 if self._posted else max(0, timeout)):
            if self._selector.get_map().get(key.fd) is key:
                key.data()
        self.run_posted()

    def run_posted(self) -> None:
        while self._posted:
            self._posted.popleft()()

    def _woken(self, *_: object) -> None:
        asleep_at, self._awake_at = self._awake_at, time.monotonic()
        self._stopped_for += self._awake_at - asleep_at
        self.continued += 1

    def _caught(self, number: int, _: object) -> None:
        self.signal = self.signal or number
