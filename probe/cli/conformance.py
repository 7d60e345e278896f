"""`genesis-probe conformance`: show on this machine that each guard can fail a run."""

import argparse
import os
import signal

import msgspec

from probe.cli.receipts import output
from probe.cli.stack import seconds

MAX_JOBS = 64
_EXIT_STATUS = {"success": 0, "failure": 1, "blocked": 3}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A control passes if its red run fails with exactly its code and its green twin succeeds. "
        "Each run has a scratch home, store and listeners, and leaves nothing. Exit status: "
        "0 all passed, 1 one failed, 2 bad input, 3 this machine cannot run one."
    )
    add = parser.add_argument
    add("controls", nargs="*", metavar="CONTROL", help="a control's name or code; all by default")
    add(
        "--level",
        choices=("attested", "confined"),
        help="check this level; with attested, controls that need confined do not block",
    )
    add("--jobs", type=_jobs, metavar="N", help="runs at a time; by default by the number of cores")
    add(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help="time for each phase of a run; 30 by default. Raise it on a slow or emulated machine",
    )
    add("--json", action="store_true", help="print JSON instead of a table")


def main(arguments: argparse.Namespace) -> int:
    from probe.conformance import display, pool, suite, trial

    controls = suite.select(arguments.controls)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pool.leave)
    # Some controls mostly wait, so one more run than there are cores keeps them all busy.
    width = arguments.jobs or min((os.cpu_count() or 1) + 1, 8)
    with display.progress() as tick:
        tally = suite.run(
            controls, arguments.level, width, tick, arguments.timeout or trial.PHASE_LIMIT
        )
    if arguments.json:
        output.write_json(msgspec.to_builtins(tally))
    else:
        output.write(display.render(tally))
    return _EXIT_STATUS[tally.status]


def _jobs(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_JOBS:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to {MAX_JOBS}")
    return int(text)
