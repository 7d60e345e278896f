"""Runs a plan from Python.

The run happens in a process of its own: the runner forks, takes over signals and hides its
memory, none of which may happen to the caller.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TextIO, TypedDict, Unpack

import msgspec
import orjson

from receipts.errors import InputError
from receipts.model import Level, Receipt, WorkspaceMode

__all__ = ["InputError", "NoReceipt", "Outcome", "Receipt", "Settings", "run", "run_command"]

StrPath = str | os.PathLike[str]


class NoReceipt(RuntimeError):
    """The runner ended without a verdict, as when it is killed. Its warden still cleans up."""


class Outcome(msgspec.Struct):
    """How a run ended: its receipt, the summary that it printed, and the advice in that."""

    receipt: Receipt
    summary: str
    next_steps: list[str]


class Settings(TypedDict, total=False):
    """Up to `allow`, these are the flags of `genesis-probe run` with the same names."""

    level: Level | None
    timeout: float | None
    receipt: StrPath | None
    private_report: StrPath | None
    sign: StrPath | None
    strict: bool
    sinkhole: bool
    #: True for the best mode, or the mode to demand.
    workspace: bool | WorkspaceMode
    share: Iterable[StrPath]
    forbid: Iterable[StrPath]
    keep: Iterable[StrPath]
    footprint: StrPath | None
    patch: StrPath | None
    transcript: StrPath | None
    lock: StrPath | None
    update: bool
    #: Each is `KIND=VALUE`, or a pair of them. A mapping gives one value for each kind.
    allow: Mapping[str, StrPath] | Iterable[str | tuple[str, StrPath]]
    #: Added to the runner's environment, as for `from_env`. Children do not inherit it.
    environ: Mapping[str, str] | None
    #: The runner's folder, at which relative paths start.
    cwd: StrPath | None
    #: Gets the summary, and a wrapped command's output; `sys.stderr` by default.
    output: TextIO | None
    #: Is called with the run's outcome, before its receipt is returned.
    on_outcome: Callable[[Outcome], object] | None


def run(
    plan: StrPath,
    *,
    plan_sha256: str | None = None,
    evidence: StrPath | None = None,
    allow_remote: bool = False,
    vars: Mapping[str, StrPath] | None = None,
    **settings: Unpack[Settings],
) -> Receipt:
    """Run a plan file and return its receipt, whatever its `status`.

    `vars` replace values of the plan's `[vars]`. Raises InputError for a bad plan or setting;
    nothing has then started.
    """
    flags = _flags({"plan_sha256": plan_sha256, "evidence": evidence})
    flags += ["--allow-remote"] * allow_remote + _pairs("var", vars or {})
    path = os.fspath(plan)
    return _execute([*flags, f"./{path}" if path.startswith("-") else path], settings)


def run_command(
    command: Sequence[StrPath],
    *,
    env: Mapping[str, str] | None = None,
    secrets: Iterable[str] = (),
    allow_write: Iterable[StrPath] = (),
    protect: Iterable[StrPath] = (),
    evidence: StrPath | None = None,
    **settings: Unpack[Settings],
) -> Receipt:
    """Like `genesis-probe run -- COMMAND`, with an empty stdin."""
    repeated = {"secret": secrets, "allow_write": allow_write, "protect": protect}
    if any(isinstance(words, str) for words in (command, *repeated.values())):
        raise TypeError("command, secrets, allow_write and protect each take a list, not a string")
    repeated["env"] = [f"{name}={value}" for name, value in (env or {}).items()]
    flags = [flag for key, items in repeated.items() for i in items for flag in _flags({key: i})]
    flags += _flags({"evidence": evidence})
    return _execute([*flags, "--", *(os.fspath(word) for word in command)], settings)


def _flags(values: Mapping[str, object]) -> list[str]:
    return [
        f"--{key.replace('_', '-')}={os.fspath(value) if isinstance(value, os.PathLike) else value}"
        for key, value in values.items()
        if value is not None
    ]


def _pairs(
    flag: str, given: Mapping[str, StrPath] | Iterable[str | tuple[str, StrPath]]
) -> list[str]:
    if isinstance(given, str):
        raise TypeError(f"{flag} takes a list or a mapping, not a string")
    items = given.items() if isinstance(given, Mapping) else given
    return [f"--{flag}={i if isinstance(i, str) else f'{i[0]}={i[1]}'}" for i in items]


def _execute(words: list[str], settings: Settings) -> Receipt:
    if unknown := settings.keys() - Settings.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    plain = ("level", "timeout", "receipt", "private_report", "sign", "footprint", "patch", "lock")
    flags = _flags({key: value for key, value in settings.items() if key in (*plain, "transcript")})
    flags += ["--strict"] * settings.get("strict", False)
    flags += ["--sinkhole"] * settings.get("sinkhole", False)
    flags += ["--update"] * settings.get("update", False)
    if mode := settings.get("workspace"):
        flags.append("--workspace" if mode is True else f"--workspace-mode={mode}")
    lists = {"share": settings.get("share", ()), "forbid": settings.get("forbid", ())}
    for key, paths in (lists | {"keep": settings.get("keep", ())}).items():
        if isinstance(paths, str):
            raise TypeError(f"{key} takes a list, not a string")
        flags += [flag for path in paths for flag in _flags({key: path})]
    flags += _pairs("allow", settings.get("allow", ()))
    cwd = settings.get("cwd")
    if cwd is not None and not os.path.isdir(cwd):
        raise InputError(f"cwd {os.fspath(cwd)} is not a folder")
    with (
        tempfile.TemporaryFile() as events,
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as said,
    ):
        runner = subprocess.Popen(
            # -P keeps a `probe` or `receipts` in the caller's folder from standing in for ours.
            [sys.executable, "-P", "-m", "probe.cli.for_api", *flags, *words],
            stdin=subprocess.DEVNULL,
            stdout=events,
            stderr=said,
            cwd=cwd,
            env={**os.environ, **(settings.get("environ") or {})},
        )
        status = _wait(runner)
        said.seek(0)
        events.seek(0)
        # Taken from the runner's own stream, where no earlier run's receipt can be.
        last = orjson.loads(events.readlines()[-1]) if status == 0 else None
        if last and "refusal" in last:
            raise InputError(last["refusal"])
        shutil.copyfileobj(said, settings.get("output") or sys.stderr)
    if last is None:
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        raise NoReceipt(f"the runner {how} before it gave a receipt")
    outcome = msgspec.convert(last, Outcome)
    if on_outcome := settings.get("on_outcome"):
        on_outcome(outcome)
    return outcome.receipt


def _wait(runner: subprocess.Popen[bytes]) -> int:
    """If the caller is interrupted, so is the run, and it has cleaned up before we re-raise."""
    try:
        return runner.wait()
    except BaseException:
        runner.send_signal(signal.SIGTERM)
        runner.wait()
        raise
