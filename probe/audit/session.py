"""Audits several servers side by side, each in a worker of its own, and judges them by a lock."""

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from probe.audit import drift, lock
from probe.audit.examine import Examined, examine
from probe.audit.exercise import Settings
from probe.audit.lock import Lock
from probe.audit.model import Drift, Server
from probe.audit.targets import Target
from probe.conformance.pool import leave, side_by_side
from probe.fetch import use
from probe.plan.model import Loaded
from probe.warden.server import ENDING_SIGNALS

#: The most that one server's account may take, as JSON.
MAX_ACCOUNT = 64 * 1024 * 1024
_LOST = "its run ended with no account, or with one of more than 64 MiB"

Say = Callable[[str], None]


def audit(
    targets: Sequence[Target],
    settings: Settings,
    source: Path | None,
    fetching: use.Fetching,
    say: Say,
) -> dict[str, Examined]:
    """In the order of `targets`. A signal ends every run, and then raises SystemExit."""
    found, ready = {}, []
    for target in targets:
        if target.plan is None:
            found[target.name] = Examined(Server("skipped", target.why_skipped))
        elif problem := use.provide(
            Loaded(target.plan, "", target.folder), target.child, fetching, say
        ):
            found[target.name] = Examined(Server("failed", problem))
        else:
            ready.append(target)
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, leave)
    tasks = [partial(examine, target, settings, source) for target in ready]
    width = min(8, max(2, len(os.sched_getaffinity(0)))) if ready else 1
    with closing(side_by_side(tasks, width, MAX_ACCOUNT, interrupts=True)) as answers:
        for position, answer in answers:
            lost = Examined(Server("failed", _LOST))
            done = msgspec.json.decode(answer, type=Examined) if answer else lost
            found[ready[position].name] = done
            say(f"{ready[position].name}: {done.server.status} ({len(found)} of {len(targets)})")
    return {target.name: found[target.name] for target in targets}


def judge(servers: dict[str, Server], locked: Lock) -> None:
    """Fill in each server's drift, and mark the concerns that were reviewed."""
    for name, server in servers.items():
        entry = locked.servers.get(name)
        drift.review(server, entry)
        if server.status == "skipped" and entry:
            server.drift = [Drift(None, "entry", ["-it was audited, and is now skipped"])]
        elif server.status == "audited" or (server.tools and entry):
            server.drift = drift.between(entry, lock.entry_of(server))


def accept(servers: dict[str, Server], locked: Lock, is_whole: bool) -> None:
    """Put what was found into the lock. A server that failed keeps the entry that it had."""
    for name, server in servers.items():
        if server.status == "audited":
            called = [n for n, tool in server.tools.items() if tool.outcome != "not-called"]
            entry = lock.updated(locked.servers.get(name), lock.entry_of(server), called)
            locked.servers[name] = entry
    for name in list(locked.servers):
        if servers[name].status == "skipped" if name in servers else is_whole:
            del locked.servers[name]
