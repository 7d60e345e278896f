"""`receipts report`."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from probe.cli.receipts import lookup, output
from receipts import diff, store, transcript
from receipts.errors import InputError
from receipts.render import timeline
from receipts.render.timeline import Timeline

_FORMATS = {".html": "html", ".htm": "html", ".xml": "junit"}


def main(arguments: argparse.Namespace) -> int:
    if arguments.a is None and not arguments.transcript:
        raise InputError("name a receipt, such as `latest`, or give --transcript FILE")
    loaded = [lookup.load(word) for word in (arguments.a, arguments.b) if word is not None]
    views = [lookup.view_of(path, document) for path, document in loaded]
    changes = diff.changes(loaded[0][1].content, loaded[-1][1].content) if loaded else []
    kind = arguments.format or _FORMATS.get(Path(arguments.output or "").suffix.lower(), "markdown")
    if arguments.transcript and kind == "junit":
        raise InputError("--transcript goes only with the formats html and markdown")
    runs = [document.content.get("runId") for _, document in loaded]
    private = [_timelines(arguments.transcript, runs)] if arguments.transcript else []
    text = import_module(f"receipts.render.{kind}").render(views, changes, *private)
    if arguments.output in (None, "-"):
        output.write(text)
        return 0
    target = Path(arguments.output)
    try:
        if target.exists() and any(target.samefile(path) for path, _ in loaded):
            raise InputError(f"--output {target} is the receipt itself; choose another file")
        if target.exists() and any(map(target.samefile, arguments.transcript)):
            raise InputError(f"--output {target} is the transcript itself; choose another file")
        if private and (target.is_file() or not target.exists()) and not _is_stream(target):
            store.write_atomic(Path(os.path.realpath(target)), text.encode(), 0o600)
        elif os.path.lexists(target) and (target.is_symlink() or not target.is_file()):
            # A link, pipe or device, such as /dev/stdout, must be written to and not replaced.
            target.write_bytes(text.encode())
        else:
            store.write_atomic(target, text.encode())
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None
    return 0


def _is_stream(target: Path) -> bool:
    """Whether it names an open descriptor, which may stand for a regular file."""
    return str(target).startswith(("/dev/std", "/dev/fd/", "/proc/"))


def _timelines(files: list[str], runs: list[object]) -> list[Timeline | None]:
    """With receipts, each timeline takes the side of its own run's."""
    if len(files) > 2:
        raise InputError("a report takes at most two of --transcript")
    drawn = [timeline.build(transcript.read(Path(file))) for file in files]
    for file, one in zip(files, drawn, strict=True):
        if runs and one.run_id not in runs:
            raise InputError(f"{file} is of run {one.run_id}, whose receipt is not in this report")
    return [next((one for one in drawn if one.run_id == run), None) for run in runs] or [*drawn]
