"""`genesis-probe gc`: clean up after runs that could not do so themselves."""

import argparse
from collections.abc import Iterator

import msgspec

from probe.cli.receipts import output
from probe.warden.sweep import Swept, sweep
from receipts.errors import InputError
from receipts.escaping import printable
from receipts.store import store_folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It ends such a run's processes, erases its root and closes its receipt. It leaves alone "
        "a live run, and whatever it cannot prove to be the run's own. "
        "Exit status: 0 nothing is left, 1 something needs your attention, 2 bad input."
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what it would clean up")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def main(arguments: argparse.Namespace) -> int:
    store = store_folder()
    try:
        runs = list(sweep(store, arguments.dry_run))
    except OSError as error:
        raise InputError(f"cannot read the receipt store {store}: {error.strerror}") from None
    for run in runs:
        run.root, run.problems = run.root and printable(run.root), [*map(printable, run.problems)]
    if arguments.json:
        output.write_json({"runs": msgspec.to_builtins(runs)})
    else:
        output.write_lines(line for run in runs for line in _lines(run))
        if all(run.outcome == "alive" for run in runs):
            output.write_lines([f"Nothing to clean up in {printable(str(store))}."])
    return 1 if any(run.problems for run in runs) else 0


def _lines(run: Swept) -> Iterator[str]:
    count = f"{run.processes} process{'' if run.processes == 1 else 'es'}"
    if run.outcome == "alive":
        told = "still running; left alone"
    elif run.outcome == "abandoned":
        told = f"abandoned, with {count} and {f'the root {run.root}' if run.root else 'no root'}"
    elif run.outcome == "cleaned":
        deeds = [f"ended {count}", run.root and f"erased {run.root}"]
        told = ", ".join(filter(None, [*deeds, "closed its receipt" * run.receipt_closed]))
    else:
        told = "not fully cleaned up"
    yield f"{run.run_id[:10]}  {told}"
    yield from (f"  - {problem}" for problem in run.problems)
