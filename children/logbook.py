"""Writes a child's log file, one JSON object a line, in the folder that it attested."""

import os
import time

import orjson


class Logbook:
    def __init__(self, folder: str, child: str) -> None:
        os.makedirs(folder, exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._file = os.open(os.path.join(folder, f"{child}.log"), flags, 0o600)

    def note(self, event: str, **fields: object) -> None:
        line = {"time": round(time.time(), 3), "event": event, **fields}
        os.write(self._file, orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
