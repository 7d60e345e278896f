"""Runs tasks in a bounded pool of forked workers that answer in bytes.

`multiprocess.Pool` unpickles what it receives, needs /dev/shm, and waits for ever for a worker
that was killed. This one has none of those traits, and lets its workers clean up when it is left.
"""

import signal
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import multiprocess
from multiprocess.connection import wait

from probe.warden.server import ENDING_SIGNALS

MAX_ANSWER = 1024 * 1024


def side_by_side(
    tasks: Sequence[Callable[[], bytes]],
    width: int,
    max_answer: int = MAX_ANSWER,
    interrupts: bool = False,
) -> Generator[tuple[int, bytes | None], None, None]:
    """Yield each task's position and answer as it ends; None if its worker died without one.

    With `interrupts`, the workers that still run when it is left get SIGTERM.
    """
    context, waiting = multiprocess.get_context("fork"), list(enumerate(tasks))
    running: dict[Any, tuple[int, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < width:
                position, task = waiting.pop(0)
                ours, theirs = context.Pipe(duplex=False)
                worker = context.Process(target=_work, args=(task, theirs))
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
                try:
                    worker.start()
                    running[ours] = position, worker
                finally:
                    theirs.close()
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            for ours in wait(list(running)):
                answer = None
                with suppress(EOFError, OSError):
                    answer = ours.recv_bytes(max_answer)
                position, worker = running.pop(ours)
                ours.close()
                worker.join()
                yield position, answer
    finally:
        for ours, (_, worker) in running.items():
            ours.close()  # Nobody will read its answer.
            if interrupts:
                worker.terminate()
        for _, worker in running.values():
            worker.join()


def leave(number: int, _: object) -> NoReturn:
    """A signal handler that lets `finally` blocks run."""
    raise SystemExit(128 + number)


def _work(task: Callable[[], bytes], pipe: Any) -> None:
    """Run one task in a worker. It is short, so it finishes and cleans up despite signals."""
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda *_: None)  # A program that it starts would inherit SIG_IGN.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING_SIGNALS)
    answer = task()
    with suppress(OSError):
        pipe.send_bytes(answer)
