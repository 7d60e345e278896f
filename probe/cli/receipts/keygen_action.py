"""`receipts keygen`."""

import argparse
import os

from probe.cli.receipts import output
from receipts import keys
from receipts.errors import InputError
from receipts.escaping import plain


def main(arguments: argparse.Namespace) -> int:
    if os.path.basename(arguments.prefix) in ("", ".", ".."):
        raise InputError("PREFIX must end in a file name, such as keys/release")
    private, public = keys.generate(arguments.prefix)
    output.write_lines(
        (
            plain(f"{private}: keep it secret, and sign with --sign {private}"),
            plain(f"{public}: publish it, and check with `receipts verify FILE --key {public}`"),
        )
    )
    return 0
