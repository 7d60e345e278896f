"""Holds how the operator wants a plan run, and checks that its outputs can be written."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from receipts.errors import InputError
from receipts.model import Level, Mode
from receipts.store import envelope_path

RUN_LIMIT, CLEANUP_RESERVE, DEFAULT_WAIT = 7200.0, 60.0, 30.0


class Options(NamedTuple):
    mode: Mode = "run"
    level: Level | None = None
    #: Seconds for each phase.
    timeout: float | None = None
    #: Seconds for the whole run, cleanup included.
    limit: float = RUN_LIMIT
    receipt: Path | None = None
    private_report: Path | Literal["-"] | None = None
    sign: Path | None = None
    evidence: Path | None = None
    events: bool = False
    footprint: Path | None = None
    patch: Path | None = None
    transcript: Path | None = None
    #: A relay's folder, which also gets a copy of the receipt.
    checkpoint: Path | None = None
    #: As in `PathRules`.
    doomed: int | None = None
    audits: bool = False


def details_path(private_report: Path) -> Path:
    """The file for what a saved private report leaves out."""
    return private_report.with_name(f"{private_report.name}.details")


def receipt_in(checkpoint: Path, run_id: str) -> Path:
    return Path(os.path.realpath(checkpoint), f"receipt-{run_id}.json")


def check_outputs(options: Options, inputs: list[Path]) -> None:
    """Refuse, before anything changes, an output that would fail or destroy something."""
    envelope = options.receipt and envelope_path(Path(os.path.realpath(options.receipt)))
    files: dict[str, object] = {"--receipt": options.receipt, "the envelope": envelope}
    files |= {"--private-report": options.private_report, "--footprint": options.footprint}
    check_files(files | {"--patch": options.patch, "--transcript": options.transcript}, inputs)
    _check_evidence(options.evidence)


def check_files(outputs: Mapping[str, object], inputs: Iterable[Path]) -> None:
    """The same for any files to write, by their flag. What is no path is passed over."""
    taken = {os.path.realpath(path) for path in inputs}
    for flag, path in outputs.items():
        if not isinstance(path, Path):
            continue
        real = os.path.realpath(path)
        if real in taken:
            raise InputError(f"{flag} {path} would overwrite another file of this run")
        if os.path.exists(path) and (not os.path.isfile(path) or str(path).startswith("/dev/std")):
            raise InputError(f"{flag} {path} is not a regular file; name a file")
        if not os.path.isdir(os.path.dirname(real)):
            raise InputError(f"{flag} {path}: its folder does not exist")
        if not os.access(os.path.dirname(real), os.W_OK | os.X_OK):
            raise InputError(f"{flag} {path}: its folder is not writable")
        taken.add(real)


def _check_evidence(folder: Path | None) -> None:
    if folder is not None:
        try:
            used = folder.exists() and any(folder.iterdir())
        except OSError as error:
            raise InputError(f"--evidence {folder}: {error.strerror}") from None
        if used:
            raise InputError(f"--evidence {folder} is not empty; name a new or empty folder")
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"--evidence {folder}: {existing} is not a writable folder")
