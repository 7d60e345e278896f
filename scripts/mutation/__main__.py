"""Make each guard accept in turn, and demand that a test notices.

A mutant is killed when a test's assertion fails on a wrong result. One that only makes the product
crash or hang is counted apart. One that every test passes, or that none reaches, has survived.
The exit status is 1 if one survives or, without --changed, if one is left undecided.
"""

import argparse
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from scripts.mutation import checkout, scope
from scripts.mutation.pool import Pool, WorkerLost
from scripts.mutation.search import CRASHED, KILLED, SURVIVED, TIMED_OUT, UNDECIDED, Case, Search

CHANGED_MINUTES, PATIENCE = 7.5, 20.0
#: More than the cores, since a test spends much of its time waiting.
WORKERS = 2 * (os.cpu_count() or 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/mutate", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="only these modules or folders")
    add("--changed", nargs="?", const="", metavar="REV",
        help="only modules changed since REV; by default those that differ from main, or else "
        "those of the last commit that changed any")  # fmt: skip
    add("--minutes", type=float, help=f"stop after so long; with --changed, {CHANGED_MINUTES}")
    add("--patience", type=float, metavar="SECONDS",
        help=f"of tests for one mutant: {PATIENCE:g}; with --changed, any time left")  # fmt: skip
    add("--tests", nargs="+", default=[], metavar="PATH", help="use only these tests")
    add("--workers", type=int, default=WORKERS, help="tests that run side by side")
    add("--quiet", action="store_true", help="leave out the mutants that were killed")
    return parser


def _chosen(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> set[str]:
    if unplaced := scope.unplaced(Path()):
        parser.error(f"put {unplaced[0]} in scope, or leave it out, in scripts/mutation/scope.py")
    files = [file for file in scope.modules(Path()) if scope.in_scope(file)]
    chosen = set() if arguments.files else set(files)
    for given in map(os.path.relpath, arguments.files):
        if not (under := {file for file in files if Path(file).is_relative_to(given)}):
            why = scope.why_left_out(given) or "it is no module of the product"
            parser.error(f"{given} is not in scope: {why}")
        chosen |= under
    try:
        if arguments.changed:
            chosen &= set(checkout.changed_since(arguments.changed))
        elif arguments.changed is not None:
            chosen &= set(checkout.default_changes(files))
    except subprocess.CalledProcessError as error:
        parser.error(f"Git cannot tell what changed: {error.stderr.strip()}")
    return chosen


def _report(search: Search, cases: list[Case], quiet: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    verdicts = [(*search.verdict(case), case.mutant) for case in cases]
    ways = (KILLED, CRASHED, TIMED_OUT, UNDECIDED, SURVIVED)
    for way, why, mutant in sorted(verdicts, key=lambda verdict: ways.index(verdict[0])):
        counts[way] += 1
        if way != KILLED or not quiet:
            print(f"{way if way == KILLED else way.upper()} {mutant}\n    {why}")
    for test in sorted(search.unsound):
        print(f"Not used, since it fails without a mutant: {test[:160]}")
    if skipped := sum(result.outcome == "skipped" for result in search.known.values()):
        print(f"{skipped} tests were skipped on this machine.")
    files = len({case.mutant.file for case in cases})
    figures = ", ".join(f"{counts[way]} {way}" for way in ways)
    print(f"{len(cases)} mutants in {files} files: {figures}.")
    return counts


def _mutate(arguments: argparse.Namespace, files: set[str], copy: Path) -> int:
    partial = arguments.changed is not None
    deadline = time.monotonic() + 60 * (
        arguments.minutes or (CHANGED_MINUTES if partial else math.inf)
    )
    mutants, cache, equivalents = checkout.prepare(copy), checkout.Cache(copy), scope.equivalents()
    for name in sorted(equivalents.keys() - {mutant.name for mutant in mutants}):
        print(f"No such mutant any more; take it out of scripts/mutation/equivalent.toml: {name}")
    chosen = [
        Case(n, m, cache.killers.get(m.name)) for n, m in enumerate(mutants) if m.file in files
    ]
    cases = [case for case in chosen if case.mutant.name not in equivalents]
    print(
        f"{len(cases)} mutants to try; {len(chosen) - len(cases)} more are equivalent.", flush=True
    )
    if not cases:
        return 0
    with closing(Pool(copy, arguments.tests, arguments.workers)) as pool:
        search = Search(pool, cases, cache.known, deadline)
        try:
            search.run(arguments.patience or (math.inf if partial else PATIENCE))
        finally:
            cache.known |= search.known
            cache.killers |= {c.mutant.name: test for c in cases for test in c.noticed[KILLED]}
            cache.save()
    counts = _report(search, cases, arguments.quiet)
    return 1 if counts[SURVIVED] or (counts[UNDECIDED] and not partial) else 0


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    files = _chosen(parser, arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="mutate-") as scratch:
        try:
            return _mutate(arguments, files, Path(scratch, "copy"))
        except WorkerLost as error:
            parser.exit(2, f"The tests could not run:\n{error}\n")
        except KeyboardInterrupt:
            return 130


if __name__ == "__main__":
    sys.exit(main())
