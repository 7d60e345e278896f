"""Chooses a workspace's mode and lays it out, and at the end gives its counts and its patch."""

import hashlib
import os
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec

from probe.plan.placeholders import texts_in
from probe.root import layout
from probe.root.walk import erase
from probe.rules.views import Mount
from probe.runtime.faults import Fault, blocked
from probe.runtime.run import Run
from probe.secrets.files import scan_file
from probe.warden.messages import TryViews
from probe.workspace.changes import Changes
from probe.workspace.scope import Scope, environments
from probe.workspace.stage import Stage, Unavailable, signature
from receipts import store
from receipts.codes import Code
from receipts.fields import parse_time
from receipts.model import Workspace

#: Seconds before the first line of progress, and between two.
FIRST_PROGRESS, PROGRESS = 0.5, 2.0


def lay_out(run: Run, scope: Scope) -> Stage:
    """Raises `Halt` if the demanded mode, or any, cannot be had."""
    demanded = run.plan.workspace and run.plan.workspace.mode
    key = [str(run.options.sign)] if run.options.sign else []
    keys = [os.path.realpath(path) for path in (*run.binding.unreadable, *key)]
    scope = scope.protecting(keys)
    try:
        stage = None if demanded == "copy" else _view(run, scope, bool(demanded))
        stage = stage or _copy(run, scope)
    except Unavailable as why:
        raise blocked(f"There can be no workspace: {why}.") from None
    except OSError as error:
        advice = f"The workspace could not be laid out: {error.strerror}."
        raise blocked(advice, detail=f"the path is {error.filename}") from None
    for folder, _, names in os.walk(f"{run.root}/{layout.HOME}"):
        for path in (f"{folder}/{name}" for name in names):
            stage.copied[os.path.relpath(path, run.root)] = signature(os.lstat(path))
    run.receipt.workspace = Workspace(stage.mode, given=run.loaded.given_workspace)
    run.placeholders.values["plan_dir"] = stage.relocate(run.loaded.folder)
    return stage


def conclude(run: Run, changes: Changes) -> None:
    """Once the root has been walked. Raises OSError."""
    record = run.receipt.workspace
    assert record is not None
    changes.conclude()
    counts = Counter(changes.project.values())
    record.created, record.modified = counts["created"], counts["modified"]
    record.removed = counts["removed"]
    if run.options.patch and run.receipt.diagnostics.gate_opened:
        record.patch_sha256 = _write_patch(run, changes, run.options.patch)


def _view(run: Run, scope: Scope, demanded: bool) -> Stage | None:
    from probe.workspace import view

    def obstacle(mounts: list[Mount]) -> str | None:
        why: str | None = run.processes.warden.ask(TryViews(mounts))
        return why

    needed = [run.loaded.folder, *run.binding.allowed.values(), *run.binding.fetched]
    needed += os.get_exec_path()
    commands = [[actor.command, actor.env, actor.cwd] for actor in run.plan.actors.values()]
    texts = [*texts_in(msgspec.to_builtins([commands, run.plan.vars]))]
    texts.append(os.environ.get("PYTHONPATH", ""))
    try:
        return view.tried(run.root, scope, obstacle, needed, texts).finish()
    except Unavailable as why:
        if demanded:
            raise Unavailable(f"{why}; use --workspace-mode copy") from None
        erase(f"{run.root}/{layout.WORKSPACE}")
        run.console.say(f"genesis-probe: working in a copy of the project, because {why}.")
        return None


def _copy(run: Run, scope: Scope) -> Stage:
    from probe.workspace import copy

    due = time.monotonic() + FIRST_PROGRESS

    def progress(done: int, total: int) -> None:
        nonlocal due
        if run.waiting.loop.signal or time.monotonic() > due:
            run.waiting.until(lambda: True)
            due = time.monotonic() + PROGRESS
            amount = f"{done >> 20:,} of {total >> 20:,} MiB" if total else "counting its files"
            run.console.say(f"genesis-probe: copying the project: {amount}")

    receipts = os.path.realpath(run.ledger.files[0].parent)
    return copy.lay_out(run.root, scope, environments(run.loaded), [receipts], progress)


def _write_patch(run: Run, changes: Changes, target: Path) -> str | None:
    """Returns its digest, or reports why there is none."""
    from probe.workspace import patch

    began = parse_time(run.receipt.started_at)
    assert began is not None
    try:
        scratch = tempfile.mkdtemp(dir=run.root)
        made, sources = patch.make(
            run.binding.project, changes, scratch, int(began.timestamp() * 1e9)
        )
        # A binary file is packed in the patch, together with what it replaces.
        if fault := next(filter(None, (_search(run, file) for file in (made, *sources))), None):
            run.findings.report(fault)
            return None
        store.write_atomic(Path(os.path.realpath(target)), data := made.read_bytes())
    except (patch.NoPatch, OSError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        run.findings.report(Fault(Code.CLEANUP_FAILED, advice=f"No --patch was written: {why}."))
        return None
    return hashlib.sha256(data).hexdigest()


def _search(run: Run, file: Path) -> Fault | None:
    if not run.tracked.finder.longest or file.is_symlink():
        return None
    with file.open("rb", 0) as opened:
        scanned = scan_file(opened.fileno(), run.tracked.finder)
    if scanned.secrets:
        advice = "No --patch was written: a changed file holds a secret, or held one."
        detail = f"the secret `{min(scanned.secrets)}` is in {file.name}"
        return Fault(Code.SECRET_LEAK, place="file", advice=advice, detail=detail)
    if scanned.incomplete:
        advice = f"No --patch was written: a file was not searched, because {scanned.incomplete}."
        return Fault(Code.EXPECTED_FILE_MISSING, advice=advice, detail=f"the file is {file.name}")
    return None
