"""`receipts schema`."""

import argparse

from probe.cli.receipts import output
from receipts.model import Receipt
from receipts.schema import json_schema


def main(arguments: argparse.Namespace) -> int:
    if arguments.kind == "receipt":
        output.write_json(json_schema(Receipt))
    else:
        from probe.plan.model import Plan

        output.write_json(json_schema(Plan))
    return 0
