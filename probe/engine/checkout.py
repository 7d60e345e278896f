"""Finds the Git commit that a run speaks for, and whether the checkout was clean."""

import os
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from probe.plan import project
from probe.runtime.options import details_path
from probe.runtime.run import Run
from receipts.store import envelope_path

SECONDS = 20


def ask(run: Run) -> Callable[[], None]:
    """Ask Git in the background. The returned function waits for it and fills in the receipt."""
    top = project.checkout_of(run.loaded.folder, project.working_folder())
    if top is None:
        return lambda: None
    outputs = [run.ledger.files[0].parent, *run.ledger.files[1:]]
    if isinstance(report := run.options.private_report, Path):
        outputs += [report, details_path(report)]
    outputs += filter(None, [run.options.footprint, run.options.patch, run.options.transcript])
    outputs += filter(None, [Path(run.root) if run.root else None, run.options.checkpoint])
    task = run.waiting.loop.submit(partial(_describe, top, outputs))

    def note() -> None:
        if run.waiting.until(lambda: task.done):
            run.receipt.versions.commit, run.receipt.versions.clean = task.result()

    return note


def _describe(top: Path, outputs: Collection[Path]) -> tuple[str | None, bool | None]:
    """The run's own `outputs`, while untracked, do not make a checkout unclean."""
    import subprocess

    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(top)]
    command += ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-z", "-uall"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        rows = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            env=env,
            timeout=SECONDS,
        ).stdout.split(b"\0")
    except (OSError, subprocess.SubprocessError):
        return None, None
    commit = rows[0].removeprefix(b"# branch.oid ").decode(errors="replace")
    if not commit.isalnum():
        return None, None
    own = [Path(os.path.realpath(p)) for path in outputs for p in (path, envelope_path(path))]
    for row in rows:
        if row.startswith(b"? "):
            path = top.resolve() / os.fsdecode(row[2:])
            partial = path.name.endswith(".partial") and any(path.parent == o.parent for o in own)
            if not partial and not any(map(path.is_relative_to, own)):
                return commit, False
        elif row and not row.startswith(b"# "):
            return commit, False
    return commit, True
