"""`receipts diff`."""

import argparse

from probe.cli.receipts import lookup, output
from receipts import diff, verify
from receipts.render import view


def main(arguments: argparse.Namespace) -> int:
    contents = []
    for reference in (arguments.a, arguments.b):
        path, document = lookup.load(reference)
        if view.build(verify.examine(document), str(path)).problems:
            output.warn(f"{path} is unsound; `genesis-probe receipts verify` says why")
        contents.append(document.content)
    changes = diff.changes(contents[0], contents[1], everything=arguments.all)
    if arguments.json:
        output.write_json({"changes": [change._asdict() for change in changes]})
    elif changes:
        terminal = output.terminal()
        heading = (
            terminal.paint(f"--- {arguments.a}", "bad"),
            terminal.paint(f"+++ {arguments.b}", "good"),
        )
        output.write_lines((*heading, *terminal.changes(changes)))
    else:
        rest = "" if arguments.all else ", apart from ids, times and file sizes"
        output.write(f"No differences{rest}.\n")
    return 1 if changes and arguments.exit_code else 0
