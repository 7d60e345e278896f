"""Does the `run` of `pytest --genesis-probe`, and exits as pytest would."""

import hashlib
import json
import os
import signal
import sys

import msgspec

from probe import cli
from probe.containment import within
from probe.engine.phases import execute
from probe.kernel import privileges
from probe.plan import project
from probe.plan.model import Allow, Fixture, Plan
from probe.plan.placeholders import escape
from probe.suite import outputs
from probe.suite.feature import SOCKET, Suite
from probe.suite.outputs import Output
from probe.workspace.toolchains import may_hold_credential
from receipts.codes import Code
from receipts.errors import InputError
from receipts.escaping import plain, printable
from receipts.model import Receipt
from receipts.store import store_folder

#: pytest's exit statuses.
FAILED, INTERRUPTED, USAGE_ERROR, NO_TESTS = 1, 2, 4, 5
DOOMED = "a write that would fail without the probe too, as tests provoke on purpose"


class Request(msgspec.Struct):
    """From `probe/pytest_outside.py`."""

    flags: list[str]
    #: The names of the variables that steer pytest.
    variables: list[str]
    #: The real path of each file or folder that pytest will write, with the start of the option,
    #: or the variable, that moves it.
    outputs: dict[str, str]
    #: Those of them that it adds to.
    appended: list[str]
    junit: str | None
    #: pytest's cache folder, unless that plugin is off.
    cache: str | None
    has_basetemp: bool


def main(request: str, *command: str) -> int:
    privileges.end_with_parent(signal.SIGTERM)
    try:
        return _run(msgspec.convert(json.loads(request), Request), command)
    except InputError as error:
        print(f"ERROR: --genesis-probe: {printable(str(error))}", file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED


def _run(request: Request, command: tuple[str, ...]) -> int:
    if "--" in request.flags:
        raise InputError("its flags take no command, so they cannot hold `--`")
    flags = ["--workspace", "--strict", "--level=confined", "--forbid=~"]
    flags += [f"--env={name}" for name in request.variables if not may_hold_credential(name)]
    flags += [*request.flags, f"--env=GENESIS_PROBE_SUITE={{root}}/{SOCKET}"]
    arguments = cli.parse(["run", *flags, "--", *command])
    from probe.cli import run  # `parse` has imported it, in the quickest way.

    loaded, options, features = run.prepare(arguments)
    plan = loaded.plan
    # The receipt shows this allowance. The observer knows it by its position, not by its path.
    plan.allow.append(Allow(attempt="/proc/0/doomed", reason=DOOMED))
    suite = Suite(_redirect(plan, request, project.find(loaded.folder)))
    result = execute(loaded, options._replace(doomed=len(plan.allow) - 1), [*features, suite])
    for test, text in suite.late.items():
        print(f"ERROR {plain(test)} - " + text.replace("\n", "\n  "), flush=True)
    return INTERRUPTED if result.exit_status > 128 else _status(result.receipt, result.exit_status)


def _status(receipt: Receipt, of_run: int) -> int:
    """pytest's own, unless that would hide a finding: many scripts accept "no tests"."""
    own = next((f.exit_code for f in receipt.findings if f.code == Code.STEP_FAILED), None)
    return FAILED if own == NO_TESTS and receipt.findings[1:] else own or of_run


def _redirect(plan: Plan, request: Request, top: str) -> list[Output]:
    """Point the outputs that lie outside the project into the root, and return all of them."""
    (step,), wanted = plan.steps, []
    options = ["--basetemp={root}/tmp/basetemp"] * request.has_basetemp
    # Otherwise its styles and images go to a folder beside it, which may be the project's own.
    options += ["--self-contained-html"] * ("--html=" in request.outputs.values())
    for number, (real, option) in enumerate(request.outputs.items()):
        moved = None if within(real, top) else f"{outputs.FOLDER}/{number}"
        wanted.append(Output(real, moved, real == request.junit))
        if moved and option.startswith("-"):
            options.append(f"{option}{{root}}/{moved}")
        elif moved:
            step.env[option] = f"{{root}}/{moved}"
        if moved and real in request.appended and os.path.isfile(real):
            plan.fixtures.append(Fixture(source=escape(real), to=moved))
    if request.cache:
        # It is kept in the store, so that --last-failed works and the project stays as it is.
        name = hashlib.sha256(os.fsencode(request.cache)).hexdigest()[:16]
        kept = f"{store_folder()}/.pytest/{name}"
        wanted.append(Output(kept, outputs.CACHE))
        options.append(f"--override-ini=cache_dir={{root}}/{outputs.CACHE}")
        if os.path.isdir(newer := max(kept, request.cache, key=_last_used)):
            plan.fixtures.append(Fixture(source=escape(newer), to=outputs.CACHE))
    command = step.command or []
    end = command.index("--") if "--" in command else len(command)
    command[end:end] = options
    return wanted


def _last_used(cache: str) -> float:
    marker = f"{cache}/v/cache/nodeids"
    return os.path.getmtime(marker) if os.path.exists(marker) else 0
