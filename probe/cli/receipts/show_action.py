"""`receipts show`."""

import argparse

from probe.cli.receipts import lookup, output
from receipts.escaping import plain


def main(arguments: argparse.Namespace) -> int:
    path, document = lookup.load(arguments.receipt, skip_damaged=True)
    shown = lookup.view_of(path, document)
    if arguments.json:
        account = {
            "file": plain(str(path)),
            "sound": not shown.problems,
            "problems": shown.problems,
            "proven": [claim._asdict() for claim in shown.proven],
            "notChecked": shown.not_checked,
            "nextStep": shown.next_step,
        }
        output.write_json(document.content | account)
    else:
        shown.facts["File"] = str(path)
        output.write_lines(output.terminal().receipt(shown, manifest=arguments.manifest))
    return 0
