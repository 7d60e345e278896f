"""Adds and reads the flags of every command that runs a stack."""

import argparse
from pathlib import Path

from probe.plan import overrides
from probe.plan.overrides import Overrides
from probe.runtime.options import RUN_LIMIT, Options
from receipts.model import Mode


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("changes to the plan").add_argument
    add(
        "--allow",
        action="append",
        default=[],
        metavar="KIND=VALUE",
        help="add an allowance, such as attempt='/opt/app/cache-*'; may be repeated",
    )
    add(
        "--var",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="replace one of the plan's [vars]; may be repeated",
    )
    add("--strict", action="store_true", help="make each warning a finding")
    add(
        "--sinkhole",
        action="store_true",
        help="answer every host name from within the run, to learn what would be sent",
    )
    add = parser.add_argument_group("evidence and output").add_argument
    add(
        "--receipt",
        type=Path,
        metavar="FILE",
        help="write the receipt here, as well as to the store",
    )
    add(
        "--private-report",
        metavar="FILE",
        help="write real paths, logs and fixes here; - prints them",
    )
    add(
        "--level",
        choices=("attested", "confined"),
        help="demand this level; by default, the best available",
    )
    add(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help="time for each phase; by default 30 for attestation and readiness, "
        "and the run's limit for the rest",
    )
    add(
        "--sign",
        type=Path,
        metavar="KEY",
        help="sign the receipt with this key from `receipts keygen`",
    )
    add("--events", action="store_true", help="print events on stdout as JSON Lines")


def overrides_from(arguments: argparse.Namespace) -> Overrides:
    given = overrides.parse(arguments.allow, arguments.var, arguments.strict)
    return given._replace(sinkhole=arguments.sinkhole)


def options_from(arguments: argparse.Namespace, mode: Mode) -> Options:
    report = arguments.private_report
    return Options(
        mode=mode,
        level=arguments.level,
        timeout=arguments.timeout,
        receipt=arguments.receipt,
        private_report=report if report in (None, "-") else Path(report),
        sign=arguments.sign,
        events=arguments.events,
    )


def seconds(text: str) -> float:
    try:
        if 0 < float(text) <= RUN_LIMIT:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"give seconds above 0, up to the run's limit of {RUN_LIMIT:g}"
    )
