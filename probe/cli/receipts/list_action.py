"""`receipts list`."""

import argparse
from pathlib import Path
from typing import Any

from probe.cli.receipts import output
from receipts import catalog, store, verify
from receipts.errors import InputError
from receipts.escaping import plain
from receipts.render.words import duration, moment

_COLUMNS = ("Run", "Started (UTC)", "Status", "Level", "Time", "Mode", "Plan", "Error")


def main(arguments: argparse.Namespace) -> int:
    if arguments.limit < 1:
        raise InputError("--limit must be at least 1")
    folder = store.store_folder()
    names = catalog.newest_first(folder)
    rows: list[dict[str, Any]] = []
    damaged: list[dict[str, str]] = []
    for name in names:
        if len(rows) == arguments.limit and not arguments.all:
            break
        try:
            rows.append(_summary(folder, name))
        except InputError as error:
            damaged.append({"file": plain(str(folder / name)), "problem": plain(str(error))})
    older = len(names) - len(rows) - len(damaged)
    if arguments.json:
        output.write_json({"receipts": rows, "damaged": damaged, "older": older})
        return 0
    if rows:
        output.write_lines(output.terminal().table(_COLUMNS, [_cells(row) for row in rows], ""))
    else:
        output.warn(f"there is no receipt in {folder} yet")
    for file in damaged:
        output.warn(f"skipped a damaged file: {file['problem']}")
    if older:
        output.warn(f"{older:,} older receipts are not shown; --all lists them")
    return 0


def _summary(folder: Path, name: str) -> dict[str, Any]:
    examined = verify.examine(catalog.read(folder, name))
    if examined.receipt is None:
        raise InputError(f"{folder / name}: {examined.problems[0]}")
    keys = ("runId", "startedAt", "status", "level", "mode", "durationMs", "plan", "error")
    content = examined.document.content
    summary = {key: content.get(key) for key in keys}
    return summary | {"sound": examined.sound, "file": plain(str(folder / name))}


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    error = row["error"] or {}
    return (
        (row["runId"] or "-")[:12],
        moment(row["startedAt"]).removesuffix(" UTC"),
        row["status"] if row["sound"] else "unsound",
        row["level"] or "-",
        duration(row["durationMs"]),
        row["mode"] or "-",
        row["plan"]["name"] if row["plan"] else f"original runner ({Path(row['file']).name})",
        " in ".join(error[key] for key in ("code", "phase") if error.get(key)),
    )
