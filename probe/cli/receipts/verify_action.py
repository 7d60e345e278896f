"""`receipts verify`: soundness, authenticity, kept files and the run's status, each apart."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from probe.cli.receipts import lookup, output
from receipts import evidence, store, verify
from receipts.authenticity import Authenticity
from receipts.errors import InputError
from receipts.escaping import plain
from receipts.model import KeptFile, Receipt
from receipts.render.words import tone
from receipts.verify import Examined


def main(arguments: argparse.Namespace) -> int:
    if arguments.evidence == "":
        raise InputError("--evidence is empty; give the folder that the run wrote")
    path, document = lookup.load(arguments.receipt)
    examined = verify.examine(document)
    authenticity = lookup.authenticate(path, document, arguments.key)
    mismatches = None
    if arguments.evidence is not None:
        own = (path, store.envelope_path(path))
        found = evidence.survey(Path(arguments.evidence), _kept(examined), own)
        mismatches = [plain(line) for line in evidence.mismatches(_kept(examined), found)]
    passed = examined.sound and not authenticity.failed and not mismatches
    if arguments.json:
        output.write_json(
            {
                "passed": passed,
                "sound": examined.sound,
                "problems": examined.problems,
                "authenticity": authenticity,
                "authenticityDetail": authenticity.explanation,
                "evidenceProblems": mismatches,
                "status": examined.receipt and examined.receipt.status,
                "notes": examined.notes,
            }
        )
    else:
        output.write_lines(_lines(examined, authenticity, mismatches))
    return 0 if passed else 1


def _kept(examined: Examined) -> list[KeptFile]:
    return examined.receipt.kept if isinstance(examined.receipt, Receipt) else []


def _lines(
    examined: Examined, authenticity: Authenticity, mismatches: list[str] | None
) -> Iterator[str]:
    terminal = output.terminal()

    def section(title: str, word: str, style: str, details: list[str]) -> Iterator[str]:
        yield f"{title + ':':<14}{terminal.paint(word, style)}"
        for detail in details:
            yield from terminal.paragraph(detail, "  - ")

    soundness = "sound" if examined.sound else "unsound"
    yield from section("Soundness", soundness, tone(soundness), examined.problems)
    style = "bad" if authenticity.failed else tone(authenticity) or "warn"
    yield from section("Authenticity", authenticity, style, [authenticity.explanation])
    count = len(_kept(examined))
    if mismatches:
        yield from section("Kept files", "differ", "bad", mismatches)
    elif mismatches is not None:
        yield from section("Kept files", f"match ({count})", "good", [])
    elif count:
        yield from section("Kept files", "not checked", "warn", ["pass --evidence DIR"])
    if (receipt := examined.receipt) is None:
        yield from section("Run status", "unknown", "warn", [])
    elif not examined.sound:
        yield from section("Run status", f"unknown (it claims {receipt.status})", "warn", [])
    else:
        error = receipt.error
        cause = [" in ".join(filter(None, (error.code, error.phase)))] if error else []
        yield from section("Run status", receipt.status, tone(receipt.status), cause)
    for note in examined.notes:
        yield from terminal.paragraph(note, "Note: ")
