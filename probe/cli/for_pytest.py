"""Does the `run` of `pytest --genesis-probe`, and exits as pytest would."""

import hashlib
import os
import signal
import sys
from pathlib import Path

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
from receipts.codes import Code
from receipts.errors import InputError
from receipts.escaping import printable
from receipts.store import store_folder

#: pytest's exit statuses.
FAILED, INTERRUPTED, USAGE_ERROR = 1, 2, 4
DOOMED = "a write that would fail without the probe too, as tests provoke on purpose"


class Request(msgspec.Struct):
    """From `probe/pytest_outside.py`."""

    command: list[str]
    flags: list[str]
    #: The real path of each file or folder that pytest will write, with the option that moves it.
    outputs: dict[str, str | None]
    junit: str | None
    #: pytest's cache folder, unless that plugin is off.
    cache: str | None
    has_basetemp: bool


def main(text: str) -> int:
    privileges.end_with_parent(signal.SIGTERM)
    try:
        return _run(msgspec.json.decode(text, type=Request))
    except InputError as error:
        print(f"ERROR: --genesis-probe: {printable(str(error))}", file=sys.stderr)
        return USAGE_ERROR


def _run(request: Request) -> int:
    flags = [
        "--workspace",
        "--strict",
        "--forbid=~",
        f"--env=GENESIS_PROBE_SUITE={{root}}/{SOCKET}",
    ]
    arguments = cli.parse(["run", *flags, *request.flags, "--", *request.command])
    from probe.cli import run  # `parse` has imported it, in the quickest way.

    loaded, options, features = run.prepare(arguments)
    plan = loaded.plan
    plan.allow.append(Allow(attempt="/proc/0/doomed", reason=DOOMED))
    suite = Suite(_redirect(plan, request, project.find(loaded.folder)), request.junit)
    result = execute(loaded, options._replace(doomed=len(plan.allow) - 1), [*features, suite])
    for test, text in suite.late.items():
        for line in text.split("\n"):
            print(printable(f"ERROR {test} - {line}".replace("\n", " ")), flush=True)
    if result.exit_status > 128:
        return INTERRUPTED
    own = [f.exit_code for f in result.receipt.findings if f.code == Code.STEP_FAILED]
    return next(filter(None, own), result.exit_status)


def _redirect(plan: Plan, request: Request, top: str) -> dict[str, str | None]:
    """Point the outputs that lie outside the project into the root, and return all of them."""
    wanted: dict[str, str | None] = {}
    options = ["--basetemp={root}/tmp/basetemp"] * request.has_basetemp
    for number, (real, option) in enumerate(request.outputs.items()):
        if within(real, top):
            wanted[real] = None
        elif option:
            wanted[real] = f"{outputs.FOLDER}/{number}{escape(Path(real).suffix)}"
            options.append(f"{option}{{root}}/{wanted[real]}")
    if request.cache:
        # It is kept in the store, so that --last-failed works and the project stays as it is.
        name = hashlib.sha256(os.fsencode(request.cache)).hexdigest()[:16]
        kept, moved = f"{store_folder()}/.pytest/{name}", f"{outputs.FOLDER}/cache"
        wanted[kept] = moved
        options.append(f"--override-ini=cache_dir={{root}}/{moved}")
        if os.path.isdir(newer := max(kept, request.cache, key=_last_used)):
            plan.fixtures.append(Fixture(source=escape(newer), to=moved))
    command = plan.steps[0].command or []
    end = command.index("--") if "--" in command else len(command)
    command[end:end] = options
    return wanted


def _last_used(cache: str) -> float:
    marker = f"{cache}/v/cache/nodeids"
    return os.path.getmtime(marker) if os.path.exists(marker) else 0
