"""Does a `run` for `probe.api`, and gives its outcome as data in the last line of stdout."""

import sys

import orjson

from probe import cli
from receipts.errors import InputError
from receipts.escaping import printable
from receipts.model import as_json


def main() -> None:
    outcome: dict[str, object]
    try:
        arguments = cli.parse(["run", "--events", *sys.argv[1:]])
        from probe.cli import run  # `parse` has imported it, in the quickest way.

        result = run.perform(arguments)
    except InputError as error:
        outcome = {"refusal": printable(str(error))}
    else:
        outcome = {"receipt": as_json(result.receipt), "summary": printable(result.summary)}
        outcome["next_steps"] = result.next_steps
    sys.stdout.buffer.write(orjson.dumps(outcome) + b"\n")


if __name__ == "__main__":
    main()
