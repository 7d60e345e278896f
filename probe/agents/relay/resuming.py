"""Opens a checkpoint for a new run, and refuses one from which the relay must not go on."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from probe.agents import injected
from probe.agents.relay import lineage
from probe.agents.relay.checkpoint import Altered, Folder, State, digest
from probe.agents.relay.machine import Machine
from probe.agents.relay.work import Work
from probe.agents.threads import Refused
from probe.plan.agent_keys import Relay
from probe.plan.model import Loaded
from probe.warden import lease, sweep
from receipts import reading, store, verify
from receipts.errors import InputError
from receipts.model import Receipt

#: Seconds to wait for the warden of a killed run, which is still cleaning up.
CLEANUP_PATIENCE = 30


class Earlier(NamedTuple):
    """A checkpoint in which everything is present and matches its digest."""

    state: State
    work: Work
    #: The record of each thread, by its agent.
    records: dict[str, bytes]
    #: Of the last run.
    receipt: Receipt
    receipt_sha256: str


def read(folder: Folder) -> Earlier:
    """Raises InputError."""
    state = folder.load()
    if state.saves < latest_save(state):
        raise InputError("it is an old copy: its relay has gone on since; resume the latest one")
    records = {}
    for name, agent in state.agents.items():
        if agent.thread:
            records[name] = folder.object(agent.thread.sha256, f"the record of {name}'s thread")
        elif agent.record.turns:
            raise Altered(f"{name}'s thread is missing")
    return Earlier(state, folder.work(state), records, *_receipts(folder, state))


def check(earlier: Earlier, loaded: Loaded, relay: Relay) -> None:
    """Refuse a relay that has finished, or whose agents would get other files than before."""
    machine = Machine("", relay)
    try:
        earlier.work.replay(machine)
    except (Refused, InputError, RuntimeError):
        raise Altered("its rounds are out of order") from None
    if how := lineage.ending(earlier.receipt, machine.state):
        raise InputError(f"its relay has finished: {how}")
    if missing := sorted(set(loaded.plan.agents) - set(earlier.state.agents)):
        raise Altered(f"{missing[0]}'s thread is missing")
    for name in loaded.plan.agents:
        if injected.gather(loaded, name, []).digests != earlier.state.agents[name].record.injected:
            raise InputError(f"the plan has changed: the `context` or `plugins` of {name} differ")


def mark(state: State) -> Path:
    """Where the store counts a relay's saves, out of reach of a copy of its checkpoint."""
    return store.store_folder() / f".relays-{os.geteuid()}" / state.runs[0]


def latest_save(state: State) -> int:
    """0 if this store has not seen the relay."""
    with suppress(FileNotFoundError, NotADirectoryError):
        try:
            return int(mark(state).read_bytes())
        except (ValueError, PermissionError, IsADirectoryError):
            raise InputError(f"its count of saves, {mark(state)}, cannot be read") from None
    return 0


def _receipts(folder: Folder, state: State) -> tuple[Receipt, str]:
    """The last run's receipt and its digest, once each receipt binds the one before it."""
    _await_cleanup(state.runs[-1])
    before = None
    for run_id in state.runs:
        what = f"the receipt of run {run_id[:10]}"
        receipt = _sound(data := folder.read(folder.receipt(run_id), what), what)
        relay = receipt.agents and receipt.agents.relay
        bound = relay.resumed.receipt_sha256 if relay and relay.resumed else None
        if (receipt.run_id, receipt.plan.sha256) != (run_id, state.source.plan_sha256):
            raise Altered(f"{what} is another run's")
        if bound != before:
            raise Altered(f"{what} does not bind the one before it")
        if receipt.ended_at is None:
            raise InputError(
                "its relay is still running, or this is a copy from a time when it was; if it "
                "was killed, run `genesis-probe gc` where it ran, and take a new copy"
            )
        with suppress(OSError):
            if (store.store_folder() / store.file_name(receipt)).read_bytes() != data:
                raise Altered(f"{what} differs from the one in the store")
        before = digest(data)
    return receipt, digest(data)


def _sound(data: bytes, what: str) -> Receipt:
    with suppress(InputError):
        examined = verify.examine(reading.parse(data))
        if examined.sound and isinstance(examined.receipt, Receipt):
            return examined.receipt
    raise Altered(f"{what} is not sound")


def _await_cleanup(run_id: str) -> None:
    """Let the warden of a killed run close its receipt, or do so as `gc` would if it died too."""
    path = store.store_folder() / lease.FOLDER / run_id
    swept = Retrying(
        retry=retry_if_result(lambda swept: swept and swept.outcome == "alive"),
        stop=stop_after_delay(CLEANUP_PATIENCE),
        wait=wait_fixed(0.05),
        retry_error_callback=lambda _: None,
    )(lambda: sweep.visit(path) if os.path.lexists(path) else None)
    if swept and swept.problems:
        raise InputError(f"its last run cannot be cleaned up: {swept.problems[0]}")
