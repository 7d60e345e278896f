"""`receipts accept`: read what a policy needs, ask it, and print its decision."""

import argparse
import re
from datetime import UTC, datetime, timedelta
from itertools import islice

from probe.cli.receipts import lookup, output
from receipts import jsonio, verify
from receipts.errors import InputError
from receipts.policy import Decision, isolation, visible_proof
from receipts.reading import JsonObject

_DEMANDS = ("max_age", "key", "commit", "plan_sha256", "no_warnings")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def main(arguments: argparse.Namespace) -> int:
    decision = (_isolation if arguments.policy == "isolation" else _visible_proof)(arguments)
    if arguments.json:
        name, promotes, unmet = decision
        output.write_json({"decision": name, "promotes": promotes, "unmet": unmet})
    else:
        terminal = output.terminal()
        lines = [terminal.paint(decision.name, "good" if decision.promotes else "bad")]
        lines += [line for rule in decision.unmet for line in terminal.paragraph(rule, "  - ")]
        output.write_lines(lines)
    return 0 if decision.promotes else 1


def _isolation(arguments: argparse.Namespace) -> Decision:
    files = _named_files(arguments, ("receipt",))
    demands = isolation.Demands(
        max_age=_age(arguments.max_age),
        commit=_digest(arguments.commit, (40, 64), "--commit", "git rev-parse HEAD"),
        plan_sha256=_digest(arguments.plan_sha256, (64,), "--plan-sha256", "sha256sum PLAN"),
        no_warnings=bool(arguments.no_warnings),
    )
    path, document = lookup.load(files["receipt"])
    signed = None if arguments.key is None else lookup.authenticate(path, document, arguments.key)
    return isolation.decide(verify.examine(document), demands, signed, datetime.now(UTC))


def _visible_proof(arguments: argparse.Namespace) -> Decision:
    for demand in _DEMANDS:
        if getattr(arguments, demand) is not None:
            raise InputError(f"--{demand.replace('_', '-')} belongs to the isolation policy")
    files = _named_files(arguments, ("proof", "idle"))
    proof = _fixture(files["proof"])
    return visible_proof.decide(proof, _fixture(files["idle"]) if "idle" in files else None)


def _named_files(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, str]:
    """The first of `names` is required."""
    takes = f"the {arguments.policy} policy takes {' and '.join(f'{n}=FILE' for n in names)}"
    files: dict[str, str] = {}
    for word in arguments.inputs:
        name, _, file = word.partition("=")
        if name not in names or not file:
            raise InputError(f"cannot use {word}: {takes}")
        if name in files:
            raise InputError(f"{name}= is given twice: {takes}")
        files[name] = file
    if names[0] not in files:
        raise InputError(f"{names[0]}=FILE is missing: {takes}")
    return files


def _fixture(file: str) -> JsonObject:
    data = jsonio.read_bytes(file)
    try:
        value = jsonio.loads(jsonio.decode_text(data).encode())
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{file}: a fixture is a JSON object")
    if unsafe := list(islice(visible_proof.unsafe_parts(value), 20)):
        raise InputError(f"{file} is not public-safe: {'; '.join(unsafe)}. Remove that text")
    return value


def _age(text: str | None) -> timedelta | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,8})([smhd]?)", text)):
        raise InputError(f"--max-age {text!r} is no age; write it like 90s, 15m, 12h or 7d")
    return timedelta(seconds=int(found[1]) * _SECONDS[found[2]])


def _digest(text: str | None, lengths: tuple[int, ...], flag: str, command: str) -> str | None:
    """An empty value, as from an unset variable, is an error and never the absence of a demand."""
    if text is None:
        return None
    if len(text) not in lengths or not re.fullmatch(r"[0-9a-fA-F]+", text):
        raise InputError(f"{flag} needs all {lengths[0]} hex digits, as `{command}` prints them")
    return text.lower()
