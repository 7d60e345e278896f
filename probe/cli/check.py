"""`genesis-probe check`: validate plans, and start nothing."""

import argparse
import os
import re
import sys
from collections.abc import Iterator

from probe import features
from probe.plan.binding import bind, missing_program
from probe.plan.load import load
from probe.plan.model import Loaded
from probe.starter.launchers import caution
from probe.workspace import scope
from receipts.errors import InputError
from receipts.escaping import printable
from receipts.store import store_folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Prints each plan's SHA-256, for `run --plan-sha256`. What a run would lack on this "
        "machine, such as a program or a secret's variable, is a note and not an error."
    )
    parser.add_argument("plans", nargs="+", metavar="PLAN.toml", help="the plans to validate")


def main(arguments: argparse.Namespace) -> int:
    errors = []
    for path in arguments.plans:
        try:
            loaded = _validate(path)
        except InputError as error:
            errors.append(str(error))
            continue
        print(printable(f"{path}: valid plan {loaded.plan.name}, {_size(loaded)}"))
        print(f"  SHA-256: {loaded.sha256}")
        for note in dict.fromkeys(_notes(loaded)):
            print(printable(f"  Note: {note}"))
    sys.stdout.flush()
    if errors:
        raise InputError("\ngenesis-probe: ".join(errors))
    return 0


def _validate(path: str) -> Loaded:
    loaded = load(path)
    features.of(loaded)
    try:
        binding = bind(loaded, str(store_folder()), (), need_secrets=False)
        if loaded.plan.workspace:
            scope.find(loaded, binding)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return loaded


def _size(loaded: Loaded) -> str:
    plan = loaded.plan
    counts = (
        (len(plan.children), "child", "children"),
        (len(plan.steps), "step", "steps"),
        (len(plan.allow), "allowance", "allowances"),
    )
    return ", ".join(f"{count} {one if count == 1 else many}" for count, one, many in counts)


def _notes(loaded: Loaded) -> Iterator[str]:
    plan = loaded.plan
    variables = [secret.from_env for secret in plan.secrets.values() if secret.from_env]
    if unset := [variable for variable in variables if variable not in os.environ]:
        yield f"set {', '.join(unset)} before a run."
    else:
        try:
            bind(loaded, str(store_folder()), ())
        except InputError as error:
            yield f"{error}."
    for name, table in plan.actors.items():
        if missing := missing_program(loaded, table):
            yield f"{name} runs `{missing}`, which is missing or not executable here."
        if table.command and (warning := caution(table.command)):
            yield f"{name}: {warning}"
    if empty := [name for name, value in plan.vars.items() if not value]:
        yield f"[vars] has no value for {', '.join(empty)}; `run --var NAME=VALUE` gives one."
    for number, allow in enumerate(plan.allow, 1):
        if re.fullmatch(r"(?i)\W*((todo|tbd|fixme|why)\W*)?", allow.reason):
            yield f"[allow #{number}] has a placeholder as its `reason`; say why, for the receipt."
    if not plan.steps and not any(child.expect_files for child in plan.children.values()):
        yield "with no step and no `expect_files`, a stack that does nothing would pass."
