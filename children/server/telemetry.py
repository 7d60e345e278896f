"""Records one SQLite row for each tool call. Arguments and results are never stored."""

import os
import sqlite3

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS calls (
    tool TEXT NOT NULL,
    caller TEXT NOT NULL,
    success INTEGER NOT NULL,
    duration_ms REAL NOT NULL
);
"""


class Telemetry:
    def __init__(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.executescript(SCHEMA)

    def record(self, tool: str, caller: str, success: bool, seconds: float) -> None:
        row = (tool, caller, success, seconds * 1000)
        self._database.execute("INSERT INTO calls VALUES (?, ?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()
