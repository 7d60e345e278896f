"""Runs a set of checks inside a machine, as its root, and prints a line for each.

Usage: python -m scripts.guests.inside SET [GUEST]
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from scripts.guests import record
from scripts.guests.catalog import GUESTS, UID, USER, Guest
from scripts.guests.checks import SETS, Command, Tests

PROGRAMS = Path(sys.executable).parent
_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_NEEDS_ROOT = "skipped: needs root"


def main(name: str, guest: str | None = None) -> int:
    held = [_report("the machine", [*_differences(GUESTS[guest])], _kernel())] if guest else []
    for title, check in SETS[name].items():
        start = time.monotonic()
        faults, note = _run_tests(check) if isinstance(check, Tests) else _run_command(check)
        held.append(_report(title, faults, f"{note}, {time.monotonic() - start:.0f} s"))
    return 0 if all(held) else 1


def faults_of(tests: Tests, outcomes: dict[str, str]) -> Iterator[str]:
    """Each test that did not pass, and each selection in which none did."""
    for test, outcome in outcomes.items():
        is_excused = tests.excuse and outcome.startswith(f"skipped: {tests.excuse}")
        if outcome != "passed" and not is_excused:
            yield f"{test} {outcome}"
    passed = [test for test, outcome in outcomes.items() if outcome == "passed"]
    for selection in tests.selected:
        below = tuple(selection + mark for mark in ("/", "::", "["))
        if not any(test == selection or test.startswith(below) for test in passed):
            yield f"no test of {selection} passed"


def _differences(guest: Guest) -> Iterator[str]:
    """How this machine differs from the one that it stands for."""
    if not _kernel().startswith(f"{guest.architecture.machine} Linux {guest.linux}."):
        yield "it has another kernel"
    if not _YAMA.exists() or _YAMA.read_text() != "1\n":
        yield "Yama's scope is not 1"
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        yield "it has a network device"


def _kernel() -> str:
    return f"{os.uname().machine} Linux {os.uname().release}"


def _run_command(command: Command) -> tuple[list[str], str]:
    status = _call([PROGRAMS / "genesis-probe", *command.words], as_root=False)
    return [f"{command.words[0]} did not succeed"] if status else [], f"exit status {status}"


def _run_tests(tests: Tests) -> tuple[list[str], str]:
    outcomes = _pytest(tests.selected, tests.flags, tests.as_root)
    asking = [test for test, outcome in outcomes.items() if outcome.startswith(_NEEDS_ROOT)]
    if asking and not tests.as_root:
        outcomes |= _pytest(asking, (), as_root=True)
    counts = Counter(outcome.partition(":")[0] for outcome in outcomes.values())
    note = ", ".join(f"{count} {word}" for word, count in counts.most_common())
    return [*faults_of(tests, outcomes)], note


def _pytest(selected: Sequence[str], flags: Sequence[str], as_root: bool) -> dict[str, str]:
    """Each test's outcome. pytest itself counts as one that failed, if it ends in any other way."""
    # A descriptor, since the tests see a /tmp of their own.
    with tempfile.TemporaryFile() as file:
        words = [
            PROGRAMS / "pytest",
            "-q",
            "--tb=short",
            "--durations=15",
            "-p",
            "no:cacheprovider",
        ]
        words += ["-p", record.__name__, f"--record-to={file.fileno()}", *flags, *selected]
        status = _call(words, as_root, pass_fds=[file.fileno()])
        file.seek(0)
        outcomes = json.loads(file.read() or "{}")
    if not outcomes or status != ("failed" in outcomes.values()):
        outcomes["pytest"] = f"failed: its exit status is {status}"
    return outcomes


def _call(words: Sequence[str | Path], as_root: bool, **options: object) -> int:
    if not as_root:
        env = os.environ | {"HOME": f"/home/{USER}", "USER": USER}
        options |= {"user": UID, "group": UID, "extra_groups": [], "env": env}
    return subprocess.call(words, **options)


def _report(title: str, faults: list[str], note: str) -> bool:
    print(f"{'FAIL' if faults else 'ok  '} {title}: {note}", *faults, sep="\n     ", flush=True)
    return not faults


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
