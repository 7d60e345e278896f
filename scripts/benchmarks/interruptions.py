"""One run that is interrupted at a random moment, and what it leaves."""

import random
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from receipts.verify import problems
from tests.support.plans import acting, allow, child, step, table
from tests.support.world import COMMAND, World

#: The first three are signals to the runner. The others kill the warden, or both before `gc`.
BLOWS = ("SIGKILL", "SIGTERM", "SIGINT", "warden", "both")
#: A run prints at least this many events before its receipt.
EVENTS = 8
SETTLE = 60
HOST = table("[hosts.api]", match="api.test", secrets=["bearer"], replies=[{}])


class Report(NamedTuple):
    ending: str
    misses: list[str]


def plan(leaks: bool, in_workspace: bool, calls_out: bool) -> str:
    """Every process has the plan's folder in its command line, so that we can find it."""
    tag = "print:{plan_dir}/"
    calls = ["post:api.test"] * calls_out
    db = acting(tag, "attest:logs=logs", "release", *calls, "listen", "daemon", "ready", "stay")
    last = "touch:{plan_dir}/../outside/leak" if leaks else "touch:work/out"
    edits = ["touch:{plan_dir}/new", "remove:{plan_dir}/plan.toml"] * in_workspace
    client = acting(tag, "files:300", *edits, last)
    return (
        table("", version=1, name="interrupted", secrets={"bearer": {}})
        + child("db", db, sinks=["logs"], secrets=["bearer"])
        + HOST * calls_out
        + step(command=client)
        + allow(linger="db")
    )


def interrupt(blow: str, seed: int) -> Report:
    rng = random.Random(f"{blow}{seed}")
    # Any success of a run with a leak is false, whenever the blow comes.
    leaks, events = rng.random() < 0.5, rng.randint(0, EVENTS)
    with closing(World()) as world:
        flags = rng.choice(([], ["--workspace"], ["--workspace-mode=copy"]))
        file = world.write("plan.toml", plan(leaks, bool(flags), rng.random() < 0.3))
        runner = world.start("run", file, "--events", *flags, bufsize=0)
        for _ in range(events):
            runner.stdout.readline()
        # Phases differ a hundredfold in length, so the delay is spread over as many scales.
        time.sleep(10 ** rng.uniform(-4, -0.7) if events else rng.uniform(0, 1.5))
        _strike(blow, runner)
        stdout, stderr = runner.communicate(timeout=SETTLE)
        began = bool(events or stdout)
        # Killed before its warden exists, a runner leaves a lease and nothing else.
        swept = blow == "both" or (not began and not _survivors(world) and not world.roots())
        misses = ["gc failed"] if swept and world.spawn([COMMAND, "gc"]).wait(SETTLE) else []
        misses += _leftovers(world)
        misses += _falsehoods(world, runner.returncode, began, leaks)
        if began and b"Traceback" in stderr:
            misses.append(f"a traceback: {stderr.decode()[-600:]}")
        receipt = world.receipt()
    ending = "not begun" if not receipt else "finished"
    for finding in receipt["findings"] if receipt else ():
        if finding["code"] in ("PROBE_INTERRUPTED", "EVIDENCE_UNAVAILABLE"):
            ending = finding["phase"]
    return Report(ending, [f"{blow}, seed {seed}, {ending}: {miss}" for miss in misses])


def _strike(blow: str, runner: subprocess.Popen[bytes]) -> None:
    if blow.startswith("SIG"):
        runner.send_signal(signal.Signals[blow])
        return
    runner.send_signal(signal.SIGSTOP)
    with suppress(psutil.NoSuchProcess):
        for helper in psutil.Process(runner.pid).children():
            helper.kill()
    runner.send_signal(signal.SIGKILL if blow == "both" else signal.SIGCONT)


def _survivors(world: World) -> list[psutil.Process]:
    deadline = time.monotonic() + SETTLE
    while True:
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                if f"{world.project}/" in " ".join((process := psutil.Process(pid)).cmdline()):
                    found.append(process)
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.1)


def _leftovers(world: World) -> Iterator[str]:
    for process in _survivors(world):
        with suppress(psutil.Error):
            yield f"a process was left: {process.cmdline()}"
            process.kill()
    left = [*world.tmp.iterdir(), *world.store.glob(".runs/[!.]*"), *world.outside.iterdir()]
    if [path.name for path in world.project.iterdir()] != ["plan.toml"]:
        yield "the real project was changed"
    if str(world.path) in Path("/proc/self/mountinfo").read_text():
        yield "a mount was left"
    yield from (f"{path.relative_to(world.path)} was left" for path in left)


def _falsehoods(world: World, exit_status: int, began: bool, leaks: bool) -> Iterator[str]:
    if (receipt := world.receipt()) is None:
        if began or exit_status == 0:
            yield f"there is no receipt after exit status {exit_status}"
        return
    data, status = world.receipt_file.read_bytes(), receipt["status"]
    yield from problems(data)
    checks = {
        "the store's copy differs": [f.read_bytes() for f in world.store.glob("*.json")] == [data],
        f"the receipt was left open as {status}": receipt["endedAt"] is not None,
        "a false success": not (leaks and status == "success"),
        f"{status} with exit status {exit_status}": (status == "success") == (exit_status == 0)
        or exit_status not in (0, 1, 3),
    }
    yield from (miss for miss, holds in checks.items() if not holds)
    usual = {"PROBE_INTERRUPTED", "EVIDENCE_UNAVAILABLE", *["OUTSIDE_WRITE"] * leaks}
    yield from (f"a false {f['code']}" for f in receipt["findings"] if f["code"] not in usual)
