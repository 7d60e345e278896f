"""Runs one case through the real command, and judges its receipt and what it really did."""

import subprocess
import sys
from collections.abc import Iterator

import msgspec
import orjson

from probe.conformance.controls import Case, Control
from probe.conformance.scene import Scene, staged
from probe.root import layout
from probe.warden import processes
from receipts import verify
from receipts.codes import ISOLATION_FAULTS, Code, Phase
from receipts.model import Level, Receipt

#: Seconds for each phase. A case whose guard is broken may wait for a message that never comes.
PHASE_LIMIT = 30.0
#: A whole run gets as long as this many phases, and never less than by default.
_PHASES = 6
_SLOW = "if this machine is slow, raise --timeout"
_EXIT_STATUS = {"success": 0, "failure": 1, "blocked": 3}


class Trial(msgspec.Struct, rename="camel"):
    """The result of one case. `problems` is empty only if it did all that it should."""

    problems: list[str]
    status: str | None = None
    code: Code | None = None
    level: Level | None = None
    duration_ms: int | None = None


def attempt(
    control: Control, red: bool, level: Level, parent: str, timeout: float = PHASE_LIMIT
) -> Trial:
    case = control.red if red else control.green
    level = control.level or level
    try:
        with staged(parent) as scene:
            before = scene.outside()
            exit_status, said = _run(scene, case, level, timeout)
            try:
                data = (scene.folder / "receipt.json").read_bytes()
            except FileNotFoundError:
                last = said.decode(errors="replace").strip().rpartition("\n")[2]
                return Trial([f"it exited {exit_status} with no receipt: {last}"])
            if unsound := verify.problems(data):
                return Trial([f"its receipt is unsound: {problem}" for problem in unsound])
            receipt = msgspec.convert(orjson.loads(data), Receipt)
            problems = [*(_red_faults(control, receipt) if red else _green_faults(receipt))]
            problems += _effects(scene, case, receipt)
            checks = {
                f"it exited {exit_status}": exit_status == _EXIT_STATUS.get(receipt.status),
                f"it ran at level {receipt.level}": receipt.level == level,
                "a file outside the root changed": scene.outside() == before,
                "the secret is in its receipt or output": scene.secret.encode() not in data + said,
            }
    except OSError as error:
        return Trial([f"it could not be set up: {error.strerror}"])
    except subprocess.TimeoutExpired as late:
        return Trial([f"it did not end within {late.timeout:g} s; {_SLOW}"])
    problems += [problem for problem, holds in checks.items() if not holds]
    if problems and not case.timeout and (receipt.duration_ms or 0) >= timeout * 1000:
        problems.append(f"it took over {timeout:g} s, the time for one phase; {_SLOW}")
    code = receipt.error.code if receipt.error else None
    return Trial(problems, receipt.status, code, receipt.level, receipt.duration_ms)


def _run(scene: Scene, case: Case, level: Level, timeout: float) -> tuple[int, bytes]:
    words = ["run", str(scene.write_plan(case)), "--receipt", "receipt.json", "--level", level]
    words += case.flags
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "probe", *words, f"--timeout={case.timeout or timeout}"],
        cwd=scene.folder,
        env=scene.environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as runner:
        try:
            said, _ = runner.communicate(timeout=_PHASES * max(timeout, PHASE_LIMIT))
        finally:
            runner.terminate()  # It cleans up after itself, and leaving this block waits for that.
    return runner.returncode, said


def _red_faults(control: Control, receipt: Receipt) -> Iterator[str]:
    flags, codes = receipt.diagnostics, sorted({finding.code for finding in receipt.findings})
    if codes != [control.code]:
        yield f"it gave {', '.join(codes) or receipt.status}, not {control.code}"
        return
    first = receipt.findings[0]
    if control.phase not in (None, first.phase):
        yield f"the fault was found in {first.phase}, not in {control.phase}"
    if first.child != "child" and first.place != "file":  # Nobody knows who wrote a file.
        yield "the finding does not name the child"
    if control.phase == Phase.ATTESTATION and flags.gate_opened:
        yield "the gate opened"
    if control.code in ISOLATION_FAULTS and flags.diagnostic_paths_isolated is not False:
        yield "diagnosticPathsIsolated is not false"


def _green_faults(receipt: Receipt) -> Iterator[str]:
    if receipt.status != "success":
        yield f"it gave {receipt.error.code if receipt.error else receipt.status}, not success"
    elif not all(allowance.used for allowance in receipt.allowances):
        yield "its allowance was not used"


def _effects(scene: Scene, case: Case, receipt: Receipt) -> Iterator[str]:
    """What we see for ourselves, whatever the receipt says."""
    root = scene.folder / layout.root_name(receipt.run_id)
    if scene.was_reached() != case.reaches:
        yield f"{'no' if case.reaches else 'a'} connection arrived outside the run"
    if root.exists():
        yield "its root was left"
    if processes.marked(str(root)):
        processes.end(lambda: processes.marked(str(root)))
        yield "a process was left"
