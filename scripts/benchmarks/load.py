"""Run many stacks at once, plant leaks, and send signals at random moments. Exit 1 on a miss."""

import argparse
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import orjson

from probe.conformance.controls import CONTROLS
from probe.conformance.trial import attempt
from probe.kernel.support import obstacle
from probe.warden import listeners
from receipts.verify import problems
from scripts.benchmarks.interruptions import BLOWS, HOST, Report, interrupt
from tests.support import namespace
from tests.support.needs import TOP
from tests.support.plans import acting, child, step, table
from tests.support.world import COMMAND, World, eventually

WIDTH = 8
DEFAULTS = ".local/state/genesis-stack"
PLANTED = TOP / "tests/support/servers/planted.py"
#: The kinds of clean run, which are taken in turn. An audit has the tools to call.
CLEAN = {
    "rehearsal": ["rehearse"],
    "attested": ["run", "attested.toml", "--level", "attested"],
    "confined": ["run", "confined.toml", "--level", "confined"],
    "view": ["run", "workspace.toml", "--workspace-mode", "view"],
    "copy": ["run", "workspace.toml", "--workspace-mode", "copy"],
    "hosts": ["run", "hosts.toml"],
    "audit": ["echo", "save", "weather"],
}
#: The concern of each tool.
CONCERNS = {
    "peek": "read-only-tool-wrote",
    "phone": "closed-world-tool-called-out",
    "snoop": "decoy-read",
    "persist": "startup-file-changed",
}
FAULTS = [*CONTROLS, *CONCERNS]

#: Changes the default database and logs until it is ended, and then says how often.
WRITER = """
import itertools, os, signal, sqlite3, sys, time
folder, stop = sys.argv[1], []
signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
database = sqlite3.connect(f"{folder}/telemetry.sqlite", timeout=60, isolation_level=None)
database.execute("create table if not exists calls (id integer primary key, number)")
for number in itertools.count():
    database.execute("replace into calls values (?, ?)", (number % 100, number))
    with open(log := f"{folder}/logs/{os.getpid()}", "a") as file:
        file.write("a line\\n")
    os.rename(log, f"{log}.{number % 5}")
    time.sleep(0.001)
    if stop:
        sys.exit(print(number))
"""


def clean_plan(kind: str) -> str:
    """`kind` is a level, `workspace` or `hosts`."""

    def serving(name: str) -> str:
        work = [f"touch:{name}/log", *["post:api.test"] * (kind == "hosts")]
        script = (f"attest:logs={name}", "release", *work, "listen", "ready", "stay")
        answered = ["work/answered"] * (kind == "hosts")
        return child(
            name, acting(*script), sinks=["logs"], secrets=["bearer"], expect_files=answered
        )

    edits = ["touch:{plan_dir}/new"] * (kind == "workspace")
    client = acting("connect:127.0.0.1:{port.db}", "touch:work/out", *edits)
    return (
        table("", version=1, name="load", protect=[f"~/{DEFAULTS}"], secrets={"bearer": {}})
        + serving("db")
        + serving("cache")
        + HOST * (kind == "hosts")
        + step(command=client, expect_files=["work/out"]) * (kind != "attested")
    )


def clean_run(world: World, number: int) -> Report:
    if (kind := list(CLEAN)[number % len(CLEAN)]) == "audit":
        return audited(world, CLEAN[kind], set())
    words, file = CLEAN[kind], world.out / f"{number}.json"
    outcome = world.finish(world.spawn([COMMAND, *words, "--receipt", file, "--private-report=-"]))
    if outcome.status:
        return Report("failed", [f"a false failure: {outcome.stderr}"])
    receipt, misses = orjson.loads(file.read_bytes()), problems(file.read_bytes())
    if not (receipt["status"] == "success" and receipt["diagnostics"]["diagnosticPathsIsolated"]):
        misses.append("exit 0 without an isolated success")
    return Report(kind, misses)


def audited(world: World, tools: list[str], concerns: set[str]) -> Report:
    """The audit of these tools of the planted server must raise exactly these concerns."""
    command = [COMMAND, "audit", "--json", "--", sys.executable, "-I", "-S", PLANTED, *tools]
    outcome = world.finish(world.spawn(command))
    if outcome.status != bool(concerns):
        return Report("audit", [f"the audit of {tools} ended with {outcome}"])
    (server,) = orjson.loads(outcome.stdout)["servers"].values()
    found = {concern["kind"] for concern in server["concerns"]}
    return Report("audit", [f"the audit of {tools} raised {found}"] * (found != concerns))


def beside_writers(count: int) -> list[Report]:
    with closing(World()) as world:
        (world.home / DEFAULTS / "logs").mkdir(parents=True)
        for kind in ("attested", "confined", "workspace", "hosts"):
            world.write(f"{kind}.toml", clean_plan(kind))
        command = [sys.executable, "-c", WRITER, world.home / DEFAULTS]
        writers = [world.spawn(command) for _ in range(2)]
        eventually(lambda: len(list(world.home.rglob("*.4"))) == len(writers))
        reports = at_once(partial(clean_run, world), range(count))
        for writer in writers:
            writer.terminate()
        rounds = [int(writer.communicate()[0] or 0) for writer in writers]
        checks = {
            "a writer stopped early": all(rounds),
            "the store lacks a receipt": len(list(world.store.glob("*.json"))) == count,
            "a workspace changed the project": not (world.project / "new").exists(),
            "a root or lease was left": not [*world.tmp.iterdir(), *world.store.glob(".runs/*")],
        }
        reports[-1].misses.extend(miss for miss, holds in checks.items() if not holds)
        print(f"The writers changed the default database and logs {sum(rounds):,} times.")
    return reports


def planted_leak(number: int) -> Report:
    """The red conformance controls and the audited tools in turn. Each plants one fault."""
    if isinstance(control := FAULTS[number % len(FAULTS)], str):
        with closing(World()) as world:
            return audited(world, [control], {CONCERNS[control]})
    trial = attempt(control, True, "confined", "/tmp")
    return Report(str(trial.status), [f"{control.name}: {problem}" for problem in trial.problems])


def at_once(work: Callable[[int], Report], numbers: Iterable[int]) -> list[Report]:
    with ThreadPoolExecutor(WIDTH) as threads:
        return list(threads.map(work, numbers))


def section(title: str, work: Callable[[], list[Report]], private: bool) -> bool:
    began, reports = time.monotonic(), work()
    misses = [miss for report in reports for miss in report.misses]
    if private and (left := listeners.everyones()):
        misses.append(f"listeners were left: {left}")
    endings = Counter(report.ending for report in reports).most_common()
    print(f"{title}: {len(reports)} runs, {len(misses)} misses, {time.monotonic() - began:.0f} s")
    print("    " + ", ".join(f"{ending} {count}" for ending, count in endings))
    print("".join(f"    MISS {miss}\n" for miss in misses[:20]), end="", flush=True)
    return not misses


def main() -> int:
    parts = ["clean", "leaks", *BLOWS]
    parser = argparse.ArgumentParser(prog="scripts/load", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a size for CI")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="for the moments")
    parser.add_argument("--only", action="append", choices=parts, help="run just this part")
    arguments = parser.parse_args()
    namespace.enter([Path.cwd(), Path(sys.prefix), Path(sys.base_prefix)])
    if lack := obstacle():
        sys.exit(f"scripts/load needs level confined, but {lack}")
    # A shell starts a background job with SIGINT ignored, and the runs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runs, leaks, moments = (16, len(FAULTS), 8) if arguments.quick else (1000, 1000, 200)
    seeds = range(arguments.seed, arguments.seed + moments)
    work = {
        "clean": partial(beside_writers, runs),
        "leaks": partial(at_once, planted_leak, range(leaks)),
        **{blow: partial(at_once, partial(interrupt, blow), seeds) for blow in BLOWS},
    }
    print(f"{WIDTH} runs at a time, with --seed {arguments.seed}")
    held = []
    for part in arguments.only or parts:
        with namespace.fresh():
            held.append(section(part, work[part], namespace.inside()))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
