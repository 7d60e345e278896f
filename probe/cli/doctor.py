"""`genesis-probe doctor`: which level and workspace mode this machine gives, and why."""

import argparse
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import orjson

from probe import api
from probe.agents.vendors import versions
from probe.genesis import browser, neo
from probe.genesis.missing import Missing
from probe.kernel import advice, settings, support
from probe.observe import compiled
from probe.plan import project
from probe.root import layout
from probe.root.walk import erase
from probe.workspace.scope import Folder, Scope
from probe.workspace.stage import Unavailable
from receipts.errors import InputError
from receipts.escaping import printable
from receipts.model import Level, WorkspaceMode
from receipts.store import store_folder
from receipts.version import VERSION

BLOCKED = 3
_MEANING = {
    "confined": "The kernel blocks and names outside writes, so any program can be probed.",
    "attested": "Only children that attest give evidence; others need an `unobserved` allowance.",
    None: "A run would be blocked or refused here; see the line marked `no`.",
}
_OBSERVERS = {
    "compiled": "The observer uses its compiled fast path.",
    "python": "The observer runs in Python alone, which gives the same verdicts more slowly.\n"
    "For its compiled fast path, install genesis-probe again from source, with `cc` on PATH.",
}


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 3 if a run could not start, or not at the level demanded."
    parser.add_argument("--level", choices=("attested", "confined"), help="demand this level")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: argparse.Namespace) -> int:
    obstacle = support.obstacle()
    works = "Landlock and seccomp notification work"
    kernel = Check("kernel", not obstacle, f"{obstacle}; {support.cure()}" if obstacle else works)
    less = [] if obstacle else list(advice.shortfalls(support.offer(), settings.read()))
    needed = [_temporary(), _store()]
    if kernel.ok and needed[0].ok and arguments.level != "attested":
        needed.append(_canary())
    level: Level | None = "confined" if kernel.ok and arguments.level != "attested" else "attested"
    if not all(check.ok for check in needed):
        level = None
    mode, workspace = _workspace(level)
    checks, extras, agents = [kernel, *needed], list(_bigdata()), versions.describe()
    observer = _observer() if kernel.ok else None
    if arguments.json:
        rows = [{**c._asdict(), "detail": printable(c.detail)} for c in (*checks, *extras)]
        found: dict[str, object] = {
            "version": VERSION,
            "level": level,
            "checks": rows,
            "shortfalls": [shortfall._asdict() for shortfall in less],
            "observer": observer,
            "agents": agents,
        }
        found["workspace"] = {"mode": mode, "reason": workspace}
        print(orjson.dumps(found, option=orjson.OPT_INDENT_2).decode())
    else:
        lines = [f"genesis-probe {VERSION}: " + (f"level {level}" if level else "no level")]
        lines += [_MEANING[level], "", *map(_row, checks)]
        lines += ["", _OBSERVERS[observer]] if observer else []
        lines += ["", "Where this machine gives less:"] if less else []
        lines += [f"  {each.name:<11} {each.effect}; {each.cure}" for each in less]
        lines += ["", "Only for `run --workspace`:", f"  {mode or 'no mode'}, because {workspace}"]
        lines += ["", "Only for `rehearse --app bigdata`:", *map(_row, extras)]
        lines += ["", "Only for plans with agents:", *(f"  {line}" for line in agents)]
        print(printable("\n".join(lines)))
    return 0 if level and arguments.level in (None, level) else BLOCKED


def _row(check: Check) -> str:
    return f"  {'ok' if check.ok else 'no':<3} {check.name:<10} {check.detail}"


def _observer() -> str:
    return "compiled" if compiled.library() else "python"


def _temporary() -> Check:
    root = layout.choose("0" * 32)
    if root is None:
        return Check("temporary", False, "no folder is writable and short enough; set TMPDIR")
    parent, wanted = os.path.dirname(root), os.environ.get("TMPDIR")
    if problem := _unwritable(Path(parent)):
        return Check("temporary", False, f"{parent}: {problem}; set TMPDIR to another folder")
    moved = wanted and os.path.realpath(wanted) != parent
    why = ", because TMPDIR is missing, not writable or too long for sockets" if moved else ""
    return Check("temporary", True, f"roots go under {parent}{why}")


def _store() -> Check:
    store = store_folder()
    nearest = next(path for path in (store, *store.parents) if os.path.lexists(path))
    if problem := _unwritable(nearest):
        advice = "set GENESIS_PROBE_STORE to a writable folder"
        return Check("store", False, f"{store}: {problem}; {advice}")
    return Check("store", True, f"receipts go to {store}")


def _unwritable(folder: Path) -> str | None:
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        return error.strerror
    return None


def _canary() -> Check:
    """A real confined run, which starts with the canary. Its receipt goes to a scratch store."""
    steps: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            receipt = api.run_command(
                [sys.executable, "-I", "-S", "-c", ""],
                level="confined",
                timeout=30,
                cwd=scratch,
                environ={"GENESIS_PROBE_STORE": f"{scratch}/store"},
                output=io.StringIO(),
                on_outcome=lambda outcome: steps.extend(outcome.next_steps),
            )
        except (InputError, api.NoReceipt) as error:
            return Check("canary", False, str(error))
    if receipt.error is None:
        return Check("canary", True, "a write inside worked; one outside was denied and seen")
    return Check("canary", False, f"{receipt.error.code} in {receipt.error.phase}. {steps[0]}")


def _workspace(level: Level | None) -> tuple[WorkspaceMode | None, str]:
    """The best mode and its reason: for the project around the working folder, or else for any."""
    if level != "confined":
        return None, "a workspace needs level confined"
    from probe.sandbox import views
    from probe.workspace import view

    scratch = tempfile.mkdtemp(dir=os.path.dirname(layout.choose("0" * 32) or ""))
    try:
        if project.unfit(top := project.find(project.working_folder())):
            os.mkdir(top := f"{scratch}/project")
        os.mkdir(root := f"{scratch}/root")
        view.tried(root, Scope([Folder(top, ".")], {}, [], [], [], offline=True), views.obstacle)
    except Unavailable as why:
        return "copy", str(why)
    finally:
        erase(scratch)
    return "view", "a copy-on-write view of the project can be mounted"


def _bigdata() -> Iterator[Check]:
    try:
        yield Check("browser", True, browser.find())
    except Missing as missing:
        yield Check("browser", False, str(missing))
    if neo.is_cached():
        yield Check("neo.mjs", True, f"{neo.PACKAGE} is cached in {neo.cache_folder()}")
    elif npm := shutil.which("npm"):
        yield Check("neo.mjs", True, f"{npm} will fetch {neo.PACKAGE} once")
    else:
        yield Check("neo.mjs", False, "not cached, and npm is not on PATH; or pass --neo DIR")
