"""`receipts report`."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from probe.cli.receipts import lookup, output
from receipts import diff, store
from receipts.errors import InputError

_FORMATS = {".html": "html", ".htm": "html", ".xml": "junit"}


def main(arguments: argparse.Namespace) -> int:
    loaded = [lookup.load(word) for word in (arguments.a, arguments.b) if word is not None]
    views = [lookup.view_of(path, document) for path, document in loaded]
    changes = diff.changes(loaded[0][1].content, loaded[-1][1].content)
    kind = arguments.format or _FORMATS.get(Path(arguments.output or "").suffix.lower(), "markdown")
    text = import_module(f"receipts.render.{kind}").render(views, changes)
    if arguments.output in (None, "-"):
        output.write(text)
        return 0
    target = Path(arguments.output)
    try:
        if target.exists() and any(target.samefile(path) for path, _ in loaded):
            raise InputError(f"--output {target} is the receipt itself; choose another file")
        if os.path.lexists(target) and (target.is_symlink() or not target.is_file()):
            # A link, pipe or device, such as /dev/stdout, must be written to and not replaced.
            target.write_bytes(text.encode())
        else:
            store.write_atomic(target, text.encode())
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None
    return 0
