"""Binds a `keep` file to the receipt by its digest, and copies it to --evidence."""

import hashlib
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from probe.runtime.faults import Fault, Halt, out_of_time
from probe.runtime.run import Run
from probe.secrets.source import drain
from probe.secrets.stream import CHUNK
from receipts.codes import Code
from receipts.model import KeptFile

#: For all the kept files of a run together. Holes count, since they are hashed and copied.
MAX_KEPT_GIB = 4
MAX_KEPT_FILES = 5_000


def keep(run: Run, path: str, listed: str, descriptor: int, check: Callable[[], None]) -> None:
    """Keep the open file, or report why not. `check` may raise, between chunks, to stop it.

    `listed` is its path as the receipt may show it.
    """
    size = os.fstat(descriptor).st_size
    if len(run.receipt.kept) >= MAX_KEPT_FILES:
        advice = f"A run keeps at most {MAX_KEPT_FILES:,} files; pack them, and keep the archive."
        run.findings.report(Fault(Code.EXPECTED_FILE_MISSING, advice=advice))
        return
    if any(kept.path == listed for kept in run.receipt.kept):
        advice = "Two `keep` files have one path, in the root and in the project; keep only one."
        run.findings.report(Fault(Code.EXPECTED_FILE_MISSING, advice=advice, detail=path))
        return
    if size + sum(kept.bytes for kept in run.receipt.kept) > MAX_KEPT_GIB * 2**30:
        advice = (
            f"A `keep` file was not kept: a run keeps at most {MAX_KEPT_GIB} GiB, holes included."
            " Keep a smaller file, or have a step write its digest to a file and keep that."
        )
        detail = f"{path} has {size:,} bytes"
        run.findings.report(Fault(Code.EXPECTED_FILE_MISSING, advice=advice, detail=detail))
        return
    digest, deadline = hashlib.sha256(), time.monotonic() + (run.options.timeout or math.inf)

    def hashed_chunks() -> Iterator[bytes]:
        for at in range(0, size, CHUNK):
            check()
            if time.monotonic() > deadline:
                raise Halt(out_of_time(Code.EXPECTED_FILE_MISSING, None, f"{path} was not kept"))
            digest.update(chunk := os.pread(descriptor, CHUNK, at))
            yield chunk

    try:
        if run.options.evidence:
            _copy(hashed_chunks(), run.options.evidence / path)
        else:
            drain(hashed_chunks())
    except Halt as halt:
        run.findings.halt(halt.fault)
    else:
        run.receipt.kept.append(KeptFile(listed, size, digest.hexdigest()))


def _copy(chunks: Iterator[bytes], target: Path) -> None:
    """Write a new file whole, or leave none."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        copy = target.open("xb")
        try:
            with copy:
                copy.writelines(chunks)
        except BaseException:
            with suppress(OSError):
                target.unlink()
            raise
    except OSError as error:
        advice = f"A kept file could not be copied to --evidence: {error.strerror}."
        raise Halt(Fault(Code.CLEANUP_FAILED, advice=advice, detail=str(target))) from None
