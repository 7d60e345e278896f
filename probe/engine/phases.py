"""Runs a plan from its first phase to its receipt. Start reading here."""

import os
import resource
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from probe.engine import checkout, cleanup
from probe.engine.attestation import pass_gate
from probe.engine.bootstrap import bootstrap, fix_level
from probe.engine.isolation import isolate
from probe.engine.journey import take_steps
from probe.engine.readiness import bring_up
from probe.engine.wire import Wire
from probe.kernel import privileges
from probe.plan.binding import Binding, bind
from probe.plan.model import Loaded
from probe.report import summary
from probe.root import layout
from probe.runtime.feature import Feature
from probe.runtime.ledger import Ledger, Signer, draft
from probe.runtime.loop import Loop
from probe.runtime.options import Options, check_outputs, receipt_in
from probe.runtime.run import Run
from probe.secrets.finder import Finder
from probe.warden.lease import Lease
from receipts import store
from receipts.codes import Code, Phase
from receipts.errors import InputError
from receipts.model import Receipt

if TYPE_CHECKING:
    from probe.workspace.scope import Scope

_EXIT_STATUS = {"success": 0, "blocked": 3}
MIN_DESCRIPTORS = 32


class Result(NamedTuple):
    receipt: Receipt
    #: The --receipt file, or else the store's.
    path: Path
    exit_status: int
    #: The summary as it was printed, and the advice in it.
    summary: str
    next_steps: list[str]


def execute(loaded: Loaded, options: Options, features: Sequence[Feature]) -> Result:
    """Run a plan. Call it on the main thread of a process that has no other.

    Raises InputError only while nothing has started or changed.
    """
    _require_descriptors()
    with Loop() as loop:
        run, wires = _begin(loaded, options, loop), dict[str, Wire]()
        try:
            with run.findings.guard():
                _work(run, wires, features)
            with run.phase(Phase.TERMINATION):
                cleanup.terminate(run, wires, features)
            run.ledger.issue()
            with run.phase(Phase.ERASURE):
                cleanup.erase(run)
            after = run.receipt.diagnostics.after_manifest
            if run.ledger.close() and after and not after.root_present:
                run.lease.release()
        finally:
            run.processes.warden.close()
        said = summary.conclude(run)
    interrupted = loop.signal and run.ledger.has(Code.PROBE_INTERRUPTED)
    status = 128 + (loop.signal or 0) if interrupted else _EXIT_STATUS.get(run.receipt.status, 1)
    return Result(run.receipt, run.ledger.files[-1], status, said, summary.next_steps(run.ledger))


def _work(run: Run, wires: dict[str, Wire], features: Sequence[Feature]) -> None:
    with run.phase(Phase.BOOTSTRAP):
        fix_level(run)
        note_checkout = checkout.ask(run)
        bootstrap(run, features)
    with run.phase(Phase.ISOLATION_SETUP):
        isolate(run)
        note_checkout()
    with run.phase(Phase.ATTESTATION):
        gate = pass_gate(run, wires, features)
    with run.phase(Phase.CHILD_READINESS):
        bring_up(run, gate, wires, features)
    with run.phase(Phase.JOURNEY):
        take_steps(run, gate, features)
    for feature in features:
        feature.conclude(gate)


def _begin(loaded: Loaded, options: Options, loop: Loop) -> Run:
    """Check the input, fork the warden, and write the receipt as `incomplete`."""
    folder, keys = store.store_folder(), [options.sign] if options.sign else []
    check_outputs(options, [*keys, *filter(None, [loaded.file])])
    binding = bind(loaded, str(folder), map(str, keys))
    scope = _scope(loaded, binding, options)
    signer = _signer(options.sign) if options.sign else None
    receipt = draft(loaded, options.mode)
    public = [msgspec.to_builtins(receipt), loaded.plan.keep, [s.name for s in loaded.plan.steps]]
    if binding.supplied and (leaked := Finder(binding.supplied).leaks(repr(public).encode())):
        raise InputError(f"a name or reason in the plan holds the secret `{min(leaked)}`")
    privileges.set_dumpable(False)
    root = layout.choose(receipt.run_id)
    try:
        files = [store.reserve(folder, receipt)]
        files += [receipt_in(options.checkpoint, receipt.run_id)] if options.checkpoint else []
        files += [Path(os.path.realpath(options.receipt))] if options.receipt else []
        lease = Lease.take(receipt.run_id, files, root)
    except OSError as error:
        raise InputError(
            f"cannot write to the receipt store {folder}: {error.strerror}; "
            "set GENESIS_PROBE_STORE to a writable folder"
        ) from None
    ledger = Ledger(receipt, files, signer)
    run = Run(loaded, binding, options, ledger, loop, lease, root or "", scope)
    try:
        ledger.open()
    except OSError as error:
        lease.release()
        run.processes.warden.close()
        raise InputError(f"cannot write the receipt {error.filename}: {error.strerror}") from None
    for older in filter(None, (options.footprint, options.patch, options.transcript)):
        with suppress(OSError):  # If this run writes none, it must not be taken for this run's.
            os.unlink(os.path.realpath(older))
    _silence_libraries(logs=not loaded.wraps)
    return run


def _scope(loaded: Loaded, binding: Binding, options: Options) -> "Scope | None":
    if loaded.plan.workspace is None:
        if options.patch:
            raise InputError("--patch needs --workspace")
        return None
    import shutil

    from probe.workspace import scope

    if options.patch and not shutil.which("git"):
        raise InputError("--patch needs `git` on PATH")
    return scope.find(loaded, binding)


def _require_descriptors() -> None:
    """With too few, even an import or the writing of the receipt would fail."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < MIN_DESCRIPTORS:
        raise InputError(
            f"a run needs at least {MIN_DESCRIPTORS} file descriptors, and the limit is {hard}; "
            "raise `ulimit -n`"
        )
    if 0 <= soft < MIN_DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (MIN_DESCRIPTORS, hard))


def _signer(path: Path) -> Signer:
    from receipts import sign

    return partial(sign.envelope, key=sign.load_private_key(path))


def _silence_libraries(logs: bool) -> None:
    """A library's log line or warning may quote a payload or a header."""
    import threading
    import warnings

    if logs:  # A wrapped command needs no library that logs.
        import logging

        logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda _: None
    threading.excepthook = lambda _: None
