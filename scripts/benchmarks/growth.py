"""Check that time grows no faster than the work, and that memory stays bounded. Exit 1 if not."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from children import misbehave
from probe.kernel.support import obstacle
from tests.support import namespace
from tests.support.needs import SERVERS
from tests.support.plans import acting, allow, child, python, step, table
from tests.support.world import COMMAND, World

FACTOR, MEMORY_LIMIT_MB = 10, 150
#: For noise in the timing. Work that grows with the square would give 100.
TIME_LIMIT = FACTOR * 1.25
TRIES, RUN_LIMIT = 3, 600

DENIED = """
import sys
for number in range(int(sys.argv[2])):
    try:
        open(f"{sys.argv[1]}/{number}", "w")
    except PermissionError:
        pass
"""


UPLOAD = """
import http.client, sys
count = int(sys.argv[1])
block = b"the quick brown fox jumps over the lazy dog, and then once more\\n"
link = http.client.HTTPSConnection("api.test")
link.request("POST", "/", (block * 16384 for _ in range(count)), {"Content-Length": count << 20})
assert b'"size": %d' % (count << 20) in link.getresponse().read()
link.request("GET", f"/large?{count}")
answer = link.getresponse()
assert sum(map(len, iter(lambda: answer.read(1 << 20), b""))) == count << 20
"""


class Cost(NamedTuple):
    seconds: float
    #: Of every process of the run. Other work on the machine hardly changes it.
    cpu_seconds: float
    runner_mb: float
    warden_mb: float


class Axis(NamedTuple):
    unit: str
    #: The smaller size, in full and with --quick.
    sizes: tuple[int, int]
    words: Callable[[World, int], list[object]]
    #: Whether the receipt shows that all the work was done.
    done: Callable[[dict, int], bool] = lambda receipt, _: receipt["status"] == "success"


class Reading(NamedTuple):
    """An axis for a verb that only reads a file."""

    unit: str
    sizes: tuple[int, int]
    verb: str
    text: Callable[[int], str]
    #: What the verb prints once it has read it all.
    says: str


def _plan(world: World, text: str) -> list[object]:
    """A secret is tracked, so that every byte has to be scanned."""
    head = table("", version=1, name="growth", secrets={"bearer": {}})
    return [world.write("plan.toml", head + text)]


def _stack(world: World, count: int) -> list[object]:
    scripts = [(f"attest:logs={n}", "release", "listen", "ready", "stay") for n in range(count)]
    children = [child(f"c{n}", acting(*s), sinks=["logs"]) for n, s in enumerate(scripts)]
    return _plan(world, "".join(children))


def _through_gateway(world: World, megabytes: int) -> list[object]:
    mock = child("mock", ["{python}", "-I", "-S", SERVERS / "api.py", "{port.mock}"])
    host = table("[hosts.api]", match="api.test", to="http://127.0.0.1:{port.mock}")
    return _plan(world, mock + host + step(command=python(UPLOAD, str(megabytes))))


def _listed(receipt: dict, count: int) -> bool:
    manifest = receipt["diagnostics"]["beforeManifest"]
    return receipt["status"] == "success" and len(manifest["entries"]) + manifest["omitted"] > count


def _fixtures(count: int) -> str:
    globs = [f"work/out{n}/*" if n % 2 else f"work/*.{n}" for n in range(count)]
    fixtures = (table("[[fixtures]]", to=f"work/in{n}", text="") for n in range(count))
    head = table("", version=1, name="growth")
    return head + step(command=["true"], expect_files=globs) + "".join(fixtures)


def _steps(count: int) -> str:
    """Each step has a secret and an allowance of its own."""
    head = table("", version=1, name="growth", secrets={f"k{n}": {} for n in range(count)})
    return head + "".join(
        step(name=f"s{n}", command=["true"], env={"K": f"{{secret.k{n}}}"}) + allow(linger=f"s{n}")
        for n in range(count)
    )


def _secrets(count: int) -> str:
    env = {f"TOKEN_{n}": f"made-up-value-{n}" for n in range(count // 2)}
    words = [f"--password=made-up-word-{n}" for n in range(count // 2)]
    return json.dumps({"mcpServers": {"s": {"command": "true", "args": words, "env": env}}})


def _cut_short(kilobytes: int) -> str:
    return '{"mcpServers": {"s": {"command": "' + '\\"' * 500 * kilobytes


AXES: dict[str, Axis | Reading] = {
    "files": Axis(
        "files", (10_000, 2_000), lambda w, n: _plan(w, step(command=acting(f"files:{n}"))), _listed
    ),
    "output": Axis(
        "MiB of output", (100, 20), lambda w, n: _plan(w, step(command=acting(f"flood:{n}")))
    ),
    "relayed": Axis(
        "MiB relayed",
        (100, 20),
        lambda _, n: ["--secret", "TOKEN", "--", sys.executable, misbehave.__file__, f"flood:{n}"],
    ),
    "gateway": Axis("MiB each way", (100, 10), _through_gateway),
    "children": Axis("children", (6, 3), _stack),
    "findings": Axis(
        "denied writes",
        (10_000, 1_000),
        lambda w, n: _plan(w, step(command=python(DENIED, w.outside, str(n)))),
        lambda receipt, count: [found["count"] for found in receipt["findings"]] == [count],
    ),
    "fixtures": Reading("fixtures", (1_000, 500), "check", _fixtures, "valid plan"),
    "steps": Reading("steps", (600, 300), "check", _steps, "valid plan"),
    "secrets": Reading("secrets", (250, 100), "init", _secrets, "Wrote probe.toml"),
    "cut": Reading("kB cut short", (100, 10), "init", _cut_short, "not valid JSON"),
}


def measure(axis: Axis, size: int) -> Cost:
    with closing(World()) as world:
        words, token = axis.words(world, size), {"TOKEN": os.urandom(16).hex()}
        began = time.monotonic()
        runner = world.start("run", *words, env=token, stdout=subprocess.DEVNULL)
        peaks: dict[int, float] = {}
        while not (ended := os.wait4(runner.pid, os.WNOHANG))[0]:
            if time.monotonic() - began > RUN_LIMIT:
                sys.exit(f"{size:,} {axis.unit}: the run did not end within {RUN_LIMIT} s")
            for pid in (runner.pid, *(c.pid for c in psutil.Process(runner.pid).children())):
                peaks[pid] = max(peaks.get(pid, 0), _peak_mb(pid))
            time.sleep(0.01)
        seconds, usage = time.monotonic() - began, ended[2]
        outcome = world.finish(runner)
        if not outcome.receipt or not axis.done(outcome.receipt, size):
            sys.exit(f"{size:,} {axis.unit}: the run did not do its work\n{outcome}")
    runner_mb, warden_mb = peaks.pop(runner.pid), max(peaks.values())
    # The kernel's peak of the whole tree catches what came after our last look.
    if (tree_mb := usage.ru_maxrss * 1024 / 1e6) > MEMORY_LIMIT_MB > max(runner_mb, warden_mb):
        runner_mb = tree_mb
    return Cost(seconds, usage.ru_utime + usage.ru_stime, runner_mb, warden_mb)


def measure_reading(axis: Reading, size: int) -> Cost:
    with closing(World()) as world:
        file, log = world.write("input", axis.text(size)), world.out / "log"
        began = time.monotonic()
        with log.open("wb") as output:
            process = world.spawn([COMMAND, axis.verb, file], stdout=output, stderr=output)
        usage, seconds = os.wait4(process.pid, 0)[2], time.monotonic() - began
        if axis.says not in (said := log.read_text()):
            sys.exit(f"{size:,} {axis.unit}: `{axis.verb}` did not do its work\n{said[-2000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, 0)


def _peak_mb(pid: int) -> float:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return 0


def check(axis: Axis | Reading, small: int) -> bool:
    """Only a miss in time is tried again, since other work on the machine can cause one."""
    for _ in range(TRIES):
        costs = {
            size: measure(axis, size) if isinstance(axis, Axis) else measure_reading(axis, size)
            for size in (small, small * FACTOR)
        }
        less, more = costs.values()
        wall, cpu = more.seconds / less.seconds, more.cpu_seconds / less.cpu_seconds
        lean = max(*less[2:], *more[2:]) < MEMORY_LIMIT_MB
        if (linear := max(wall, cpu) <= TIME_LIMIT) or not lean:
            break
    for size, cost in costs.items():
        print(f"{size:>9,} {axis.unit:<14}" + "".join(f"{value:>11.2f}" for value in cost))
    misses = [miss for miss, holds in (("time", linear), ("memory", lean)) if not holds]
    verdict = f"MISS in {' and '.join(misses)}" if misses else "ok"
    print(f"{FACTOR:>8}x {'the work':<14}{wall:>10.1f}x{cpu:>10.1f}x  {verdict}", flush=True)
    return not misses


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/growth", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="smaller sizes, for CI")
    parser.add_argument("--only", action="append", choices=AXES, help="grow just this")
    arguments = parser.parse_args()
    namespace.enter([Path.cwd(), Path(sys.prefix), Path(sys.base_prefix)])
    if lack := obstacle():
        sys.exit(f"scripts/growth needs level confined, but {lack}")
    print(" " * 24 + "".join(f"{t:>11}" for t in ("seconds", "CPU s", "runner MB", "warden MB")))
    axes = [AXES[name] for name in arguments.only or AXES]
    held = [check(axis, axis.sizes[arguments.quick]) for axis in axes]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
