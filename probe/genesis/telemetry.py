"""Reads totals, and nothing else, from the server's database once the server has exited."""

import os
import sqlite3
import stat
import time
from contextlib import closing, suppress
from pathlib import Path

from receipts.proof import TOOLS, ToolTelemetry

AGGREGATES = """
SELECT tool, count(*), CAST(total(success = 1) AS INTEGER),
    CAST(round(total(duration_ms)) AS INTEGER)
FROM calls GROUP BY tool
"""
READ_SECONDS = 10


class Damaged(Exception):
    """The database cannot be trusted. The message holds none of its content."""


def read(database: Path) -> list[ToolTelemetry]:
    """One row for each tool that was called, in the profile's order."""
    _require_plain_files(database)
    deadline = time.monotonic() + READ_SECONDS
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as connection:
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            if connection.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                raise Damaged("the telemetry database fails SQLite's integrity check")
            rows = {tool: totals for tool, *totals in connection.execute(AGGREGATES)}
    except (sqlite3.Error, UnicodeDecodeError):
        raise Damaged("SQLite cannot read the telemetry database") from None
    if not all(tool in TOOLS and min(totals) >= 0 for tool, totals in rows.items()):
        raise Damaged("the telemetry database has rows that the profile cannot produce")
    return [ToolTelemetry(tool, *rows[tool]) for tool in TOOLS if tool in rows]


def _require_plain_files(database: Path) -> None:
    """Refuse a link, which SQLite would write through, or a pipe, on which it would hang."""
    for suffix in ("", "-wal", "-shm", "-journal"):
        with suppress(OSError):
            found = os.lstat(f"{database}{suffix}")
            if not stat.S_ISREG(found.st_mode) or found.st_nlink != 1:
                raise Damaged("the telemetry database is not a plain file")
