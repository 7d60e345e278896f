"""Run real projects' commands bare and under `run --workspace`. Exit 1 if too few pass.

An ordinary user runs them, with toolchains in the home folder, on loopback alone. In `copy`, user
namespaces are refused. A pass is exit status 0, with a receipt of an isolated success in that mode,
and the project and home unchanged. All must pass bare, 95% in view and 80% in copy.
Start it as root. The first run fetches packages into .tools/corpus.
"""

import argparse
import os
import subprocess
import sys
import textwrap
from functools import partial

from scripts.benchmarks.fresh import INSTALLED
from scripts.corpora import cases, forked, prepare, recipe, trial, verdict
from scripts.corpora.cases import Case
from tests.support import namespace


def parse(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/corpus", description=__doc__)
    parser.add_argument(
        "--mode", action="append", choices=verdict.REQUIRED, help="repeatable; default: all three"
    )
    parser.add_argument("--list", action="store_true", help="print the commands, and run none")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--only", nargs="+", choices=names, metavar="NAME", help="just these")
    which.add_argument("--quick", action="store_true", help="a few, all of which must pass")
    which.add_argument(
        "--shell",
        choices=names,
        metavar="NAME",
        help="the user's shell where this command would run, in the first --mode (default: view)",
    )
    return parser.parse_args()


def measure(chosen: dict[str, Case], mode: str) -> int:
    """Print a line for each command, with the output of a failure. Returns how many passed."""
    passed = 0
    for name, case in chosen.items():
        faults, seconds, output = forked.call(partial(trial.run, case, mode))
        line = f"{'FAIL' if faults else 'ok  '} {mode} {name:20} {seconds:5.1f} s"
        print(f"{line}  {'; '.join(faults)}".rstrip(), flush=True)
        if faults:
            shown = "".join(c if c.isprintable() or c in "\n\t" else "?" for c in output)
            print(textwrap.indent("\n".join(shown.splitlines()[-60:]), "     | "), flush=True)
        passed += not faults
    return passed


def enter_layer() -> None:
    query = ["stat", "--file-system", "--format=%T", str(prepare.CACHE)]
    if subprocess.check_output(query, text=True).strip() == "overlayfs":
        sys.exit(f"{prepare.CACHE} is on an overlay, too deep for a view. Put .tools on a disk.")
    namespace.enter([*INSTALLED, prepare.CACHE])
    if not namespace.inside():
        sys.exit("scripts/corpus needs the right to make namespaces.")


def main() -> int:
    chosen = cases.load()
    arguments = parse(list(chosen))
    if names := [arguments.shell] if arguments.shell else arguments.only:
        chosen = {name: chosen[name] for name in names}
    elif arguments.quick:
        chosen = {name: case for name, case in chosen.items() if case.quick}
    if arguments.list:
        for name, case in chosen.items():
            print(f"{name:20} {case.folder:22} {case.command}")
        return 0
    if os.geteuid() != 0:
        sys.exit("scripts/corpus needs root, to make its user and that user's home.")
    os.umask(0o022)
    with prepare.prepared(recipe.in_order(n for case in chosen.values() for n in case.needs)):
        enter_layer()
        if arguments.shell:
            mode = (arguments.mode or ["view"])[0]
            return forked.call(partial(trial.shell, chosen[arguments.shell], mode))
        passed = {mode: measure(chosen, mode) for mode in arguments.mode or verdict.REQUIRED}
    held = []
    for mode, count in passed.items():
        held.append(verdict.enough(mode, count, len(chosen), every=arguments.quick))
        rate = f"{count} of {len(chosen)} ({count / len(chosen):.1%})"
        print(f"{mode}: {rate}{'' if held[-1] else ', too few'}")
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
