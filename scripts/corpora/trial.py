"""Runs one command in one mode, as the user, in a world that ends with it.

The user's home is an overlay on the prepared one. It is really writable, yet no command can spoil
it for the next, and the overlay's upper folder says where to look for changes.
"""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from scripts.benchmarks.fresh import refuse_user_namespaces
from scripts.corpora import account, changes, verdict
from scripts.corpora.cases import Case
from scripts.corpora.prepare import PREPARED_HOME
from tests.support import namespace

PRODUCT = namespace.CHECKOUT / ".venv/bin/genesis-probe"
SCRATCH = Path("/run/corpus")
UPPER, RESULTS = SCRATCH / "upper", SCRATCH / "results"
RECEIPT = RESULTS / "receipt.json"
TIME_LIMIT = 180


class Outcome(NamedTuple):
    faults: list[str]
    seconds: float
    output: str


def run(case: Case, mode: str) -> Outcome:
    with _world(case, mode), (SCRATCH / "output").open("w+", errors="replace") as output:
        started = time.monotonic()
        try:
            status = subprocess.call(
                account.as_user(*_words(case, mode)),
                cwd=_folder(case),
                env=_environment(case),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=TIME_LIMIT,
            )
            faults = [f"exit {status}"] if status else []
        except subprocess.TimeoutExpired:
            faults = [f"no end within {TIME_LIMIT} s"]
        seconds = time.monotonic() - started
        if mode != "bare":
            receipt = RECEIPT.read_bytes() if RECEIPT.exists() else None
            faults += verdict.workspace_faults(mode, receipt, _changed(case))
        output.seek(0)
        return Outcome(faults, seconds, output.read())


def shell(case: Case, mode: str) -> int:
    """Give the user's shell in the command's folder. It reads a terminal or a pipe."""
    with _world(case, mode):
        env = _environment(case) | {"RUN": shlex.join(_words(case, mode))}
        env["PATH"] += f":{SCRATCH}/bin"
        env["TERM"] = os.environ.get("TERM", "dumb")
        env["HISTFILE"] = os.devnull
        (SCRATCH / "bin").mkdir()
        (SCRATCH / "bin" / PRODUCT.name).symlink_to(PRODUCT)
        print(f'eval "$RUN" runs: {env["RUN"]}', file=sys.stderr)
        status = subprocess.call(account.as_user("bash"), cwd=_folder(case), env=env)
        changed = _changed(case)
        print(f"Changed {len(changed)} real paths.", *changed[:20], sep="\n  ", file=sys.stderr)
        return status


def _words(case: Case, mode: str) -> list[str]:
    """No mode is named, since a user names none: the product must choose the expected one."""
    reports = ["--receipt", str(RECEIPT), "--private-report", "-"]
    product = [str(PRODUCT), "run", "--workspace", *reports, "--"]
    return [*([] if mode == "bare" else product), *shlex.split(case.command)]


def _folder(case: Case) -> Path:
    return (Path("/tmp") if case.under_tmp else account.HOME / "src") / case.folder


def _environment(case: Case) -> dict[str, str]:
    env = account.environment()
    env |= {"PWD": str(_folder(case)), "GENESIS_PROBE_STORE": str(RESULTS / "store")}
    if case.venv:
        venv = _folder(case) / ".venv"
        env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{env['PATH']}"}
    return env


def _changed(case: Case) -> list[str]:
    changed = changes.between(PREPARED_HOME, account.HOME, UPPER)
    if case.under_tmp:
        folder = _folder(case)
        changed += changes.between(PREPARED_HOME / "src" / case.folder, folder, folder)
    return changed


@contextmanager
def _world(case: Case, mode: str) -> Iterator[None]:
    """Call this in a process of its own, inside the layer: it does not undo its mounts."""
    with namespace.fresh(), account.added():
        namespace.loopback_only()
        for folder in (UPPER, SCRATCH / "work", RESULTS):
            folder.mkdir(parents=True)
            os.chown(folder, account.UID, account.UID)
        UPPER.chmod(PREPARED_HOME.stat().st_mode)
        # With these options, whatever changes is in the upper folder under its own name.
        options = "redirect_dir=off,metacopy=off,index=off,xino=on"
        folders = f"lowerdir={PREPARED_HOME},upperdir={UPPER},workdir={SCRATCH}/work"
        mount = ["mount", "-n", "-t", "overlay", "-o", f"{folders},{options}", "home"]
        subprocess.run([*mount, account.HOME], check=True)
        if case.under_tmp:
            subprocess.run(["cp", "-a", account.HOME / "src" / case.folder, "/tmp"], check=True)
        if mode == "copy":
            refuse_user_namespaces()
        yield
