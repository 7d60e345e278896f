"""Searches what the run wrote under `write` allowances for secrets. Those files outlive the run."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from functools import partial

from probe.containment import fits
from probe.engine.survey import UNPACKING_SECONDS, Signalled, check_time
from probe.observe import mapped
from probe.rules.verdict import Written
from probe.runtime.faults import Fault
from probe.runtime.run import Run
from probe.secrets.files import Scanned, scan_file
from probe.secrets.finder import Finder
from receipts.codes import Code


def search(run: Run) -> None:
    """Raises OSError if time runs out."""
    check = partial(check_time, run.waiting)
    deadline = time.monotonic() + max(UNPACKING_SECONDS, run.options.timeout or 0)
    for top, written in run.processes.totals.written.items():
        for path in _tree(top, partial(_report_unreadable, run)) if written.whole_tree else [top]:
            if run.waiting.loop.signal:
                return
            try:
                _report(run, path, _scan(run.tracked.finder, path, written, check, deadline))
            except (FileNotFoundError, Signalled):
                continue
            except OSError as error:
                if error.errno == errno.ETIMEDOUT:
                    raise
                _report_unreadable(run, path, error)


def _tree(top: str, unlisted: Callable[[str, OSError], None]) -> Iterator[str]:
    """`top` and all under it. `unlisted` gets each folder that cannot be listed."""
    yield top
    if os.path.isdir(top) and not os.path.islink(top):
        for folder, folders, files in os.walk(top, onerror=lambda e: unlisted(e.filename, e)):
            yield from (f"{folder}/{name}" for name in (*folders, *files))


def _scan(
    finder: Finder, path: str, written: Written, check: Callable[[], None], deadline: float
) -> Scanned:
    status = os.lstat(path)
    if written.before == (status.st_size, status.st_ctime_ns) and (
        not written.digest or written.digest == mapped.digest(path).hex()
    ):
        return Scanned(set(), "")
    link = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    in_names = finder.leaks(os.fsencode(f"{path}\0{link}"))
    if not stat.S_ISREG(status.st_mode):
        return Scanned(in_names, "")
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        start = written.start if written.start <= status.st_size else 0
        scanned = scan_file(descriptor, finder, start, check, deadline)
    finally:
        os.close(descriptor)
    return scanned._replace(secrets=scanned.secrets | in_names)


def _report_unreadable(run: Run, path: str, error: OSError) -> None:
    _report(run, path, Scanned(set(), f"it could not be read ({error.strerror})"))


def _report(run: Run, path: str, scanned: Scanned) -> None:
    faults = [
        Fault(Code.SECRET_LEAK, detail=f"the secret `{secret}` is in {path}, which is still there")
        for secret in sorted(scanned.secrets)
    ]
    if scanned.incomplete:
        faults.append(Fault(Code.SECRET_SCAN_INCOMPLETE, detail=f"{path}: {scanned.incomplete}"))
    for position, pattern in run.binding.allowed.items():
        if faults and run.plan.allow[position].kind == "secret_in" and fits(path, pattern):
            run.receipt.allowances[position].used = True
            return
    for fault in faults:
        run.findings.report(fault._replace(place="file", target=path))
