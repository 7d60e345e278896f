"""Goes through a store's leases, and cleans up after each run that has died."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

import msgspec

from probe.warden import processes, reclaim
from probe.warden.lease import FOLDER, DamagedLease, Holdings, Lease

#: Seconds after which a lease that still has its draft name counts as abandoned.
DRAFT_AGE = 60


class Swept(msgspec.Struct, rename="camel"):
    """What became of one run. `abandoned` is for a dry run; `left` comes with its problems."""

    run_id: str
    outcome: Literal["alive", "abandoned", "cleaned", "left"]
    #: How many were found running.
    processes: int = 0
    #: None if nothing was there.
    root: str | None = None
    receipt_closed: bool = False
    problems: list[str] = []


def sweep(store: Path, dry: bool = False) -> Iterator[Swept]:
    """Clean up each dead run, and yield what became of every run. Raises OSError."""
    try:
        names = sorted(os.listdir(store / FOLDER))
    except FileNotFoundError:
        return
    for name in names:
        if re.fullmatch("[0-9a-f]{32}", name):
            yield visit(store / FOLDER / name, dry)
        elif re.fullmatch(r"\.[0-9a-f]{32}(\.canary)?", name) and not dry:
            _remove_draft(store / FOLDER / name)


def visit(path: Path, dry: bool = False) -> Swept:
    """The same for the one run whose lease this is."""
    try:
        if (lease := Lease.abandoned(path)) is None:
            return Swept(path.name, "alive")
        with closing(lease):
            holdings = lease.holdings()
            if processes.alive(holdings.owners):  # A copy of a store has no locks.
                return Swept(path.name, "alive")
            swept = _survey(holdings)
            if not dry:
                _clean(holdings, swept)
            if swept.outcome == "cleaned":
                path.unlink()
            return swept
    except (OSError, DamagedLease) as error:
        why = error.strerror if isinstance(error, OSError) else error
        problem = f"the lease {path} cannot be used ({why}); clean up by hand, then delete it"
        return Swept(path.name, "left", problems=[problem])


def _survey(holdings: Holdings) -> Swept:
    root = holdings.root if holdings.root and os.path.lexists(holdings.root) else None
    swept = Swept(holdings.run_id, "abandoned", len(reclaim.processes_of(holdings)), root)
    if reclaim.is_foreign(holdings):
        swept.problems.append(
            f"{root} cannot be shown to be the folder that this run made; move or delete it"
        )
    return swept


def _clean(holdings: Holdings, swept: Swept) -> None:
    terminated = reclaim.end_processes(holdings)
    erased = terminated and reclaim.erase_root(holdings)
    if not terminated:
        pids = [process.pid for process in reclaim.processes_of(holdings)]
        listed = ", ".join(map(str, sorted(pids or processes.alive(holdings.keepers))))
        swept.problems.append(f"these processes did not end, so the root is kept: {listed}")
    elif not erased and not swept.problems:
        swept.problems.append(
            f"{holdings.root} or an outside file of this run could not be erased; "
            "check permissions and mounts"
        )
    try:
        swept.receipt_closed = reclaim.close_receipt(holdings, terminated, erased)
    except OSError as error:
        swept.problems.append(f"its receipt could not be closed: {error.strerror}")
    except ValueError:
        swept.problems.append(f"its receipt {holdings.receipts[0]} is damaged; move or delete it")
    swept.outcome = "left" if swept.problems else "cleaned"


def _remove_draft(path: Path) -> None:
    with suppress(OSError):
        if time.time() - path.lstat().st_mtime > DRAFT_AGE and (lease := Lease.abandoned(path)):
            lease.release()
            lease.close()
