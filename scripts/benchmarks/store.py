"""Fill a scratch store with sound receipts, to time `receipts list` and `show latest` on it."""

import argparse
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from receipts import model, store
from receipts.consistency import expected_phases

FIRST = datetime(2026, 1, 1, tzinfo=UTC)


def receipt(number: int) -> model.Receipt:
    started, ended = (
        (FIRST + timedelta(minutes=number, seconds=offset)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        for offset in (0, 1)
    )
    entries = [model.Entry(f"work/#{index}", "file", 4096) for index in range(1, 21)]
    made = model.Receipt(
        run_id=os.urandom(16).hex(),
        status="success",
        plan=model.PlanIdentity("benchmark", "0" * 64),
        versions=model.Versions("0.1.0", "linux"),
        level="confined",
        started_at=started,
        ended_at=ended,
        duration_ms=1000,
        children=[model.Child("db", "both", ["database", "logs"])],
        diagnostics=model.Diagnostics(
            True, True, True, True, model.Manifest(True, entries), model.Manifest(False)
        ),
    )
    made.phases = [model.PhaseRecord(name, "passed", 140) for name in expected_phases(made)]
    return made


def fill(folder: Path, count: int, *, copied: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for made in map(receipt, range(count)):
        path = folder / f"{made.run_id}.json" if copied else store.reserve(folder, made)
        path.write_bytes(store.encode(made))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("count", type=int, help="how many receipts")
    parser.add_argument("--copied", action="store_true", help="name them as if copied in by hand")
    arguments = parser.parse_args()
    if arguments.folder.exists() and any(arguments.folder.iterdir()):
        parser.error(f"{arguments.folder} is not empty; made-up receipts belong in a scratch store")
    fill(arguments.folder, arguments.count, copied=arguments.copied)


if __name__ == "__main__":
    main()
