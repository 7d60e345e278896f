"""Says where receipts live, and writes each one whole or not at all."""

import os
from contextlib import suppress
from pathlib import Path

import orjson

from receipts.folders import user_folder
from receipts.model import Receipt, as_json


def store_folder() -> Path:
    if chosen := os.environ.get("GENESIS_PROBE_STORE"):
        return Path(chosen).absolute()
    return user_folder("state", "GENESIS_PROBE_STORE") / "genesis-probe" / "receipts"


def reserve(folder: Path, receipt: Receipt) -> Path:
    """Make room in the store for a new run, and return the path of its receipt."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / file_name(receipt)


def file_name(receipt: Receipt) -> str:
    return f"{stamp(receipt.started_at)}-{receipt.run_id}.json"


def stamp(time: str) -> str:
    """A receipt's time as it starts a file name, so that names alone give the order of runs."""
    return time.replace("-", "").replace(":", "").replace(".", "")


def envelope_path(receipt_file: Path) -> Path:
    return receipt_file.with_name(receipt_file.name.removesuffix(".json") + ".intoto.json")


def encode(receipt: Receipt) -> bytes:
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps(as_json(receipt), option=options)


def write_atomic(path: Path, data: bytes, mode: int = 0o644, durable: bool = False) -> None:
    """Replace `path` in one step. Raises OSError and leaves no partial file.

    A `durable` write also survives a loss of power.
    """
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
        if durable:
            _sync_folder(path.parent)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def _sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
