"""Brings the files that pytest's own options ask for out of the root, to where they were asked."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from probe.containment import within
from probe.root import layout
from probe.workspace.stage import Stage, signature
from receipts import store

#: In the root, for the outputs that lie outside the project.
FOLDER = f"{layout.WORK}/outputs"


def stored(root: str, stage: Stage, real: str) -> str | None:
    """Where the run's version of a path of the project is; None for any other path."""
    top = stage.layers[0]
    return f"{root}/{top.stored}{real[len(top.real) :]}" if within(real, top.real) else None


def deliver(root: str, stage: Stage, source: str, target: str) -> None:
    """Copy the plain files that the run wrote at or under `source`. Raises OSError."""
    for path in _written(root, stage, source):
        data = Path(path).read_bytes()
        if b"\0" not in data:  # A report that was made in a copy must name the real files.
            data = data.replace(os.fsencode(f"{root}/{layout.COPY}"), b"")
        place = Path(target + path[len(source) :])
        place.parent.mkdir(parents=True, exist_ok=True)
        store.write_atomic(place, data)


def add_errors(junit: str, errors: dict[str, str]) -> None:
    """Mark tests as failed in a JUnit file, for what was found after pytest had written it."""
    tree = ElementTree.parse(junit)
    suite = next(tree.iter("testsuite"))
    for test, text in errors.items():
        file, bracket, parameters = test.partition("[")
        *holders, name = file.replace(".py::", "::").replace("/", ".").split("::")
        names = {"classname": ".".join(holders), "name": name + bracket + parameters}
        case = next((c for c in suite.iter("testcase") if names.items() <= c.attrib.items()), None)
        if case is None:
            case = ElementTree.SubElement(suite, "testcase", names)
            suite.set("tests", str(int(suite.get("tests", 0)) + 1))
        ElementTree.SubElement(case, "error", message=text.partition("\n")[0]).text = text
        suite.set("errors", str(int(suite.get("errors", 0)) + 1))
    store.write_atomic(
        Path(junit), ElementTree.tostring(tree.getroot(), "utf-8", xml_declaration=True)
    )


def _written(root: str, stage: Stage, source: str) -> Iterator[str]:
    inside = (f"{folder}/{name}" for folder, _, names in os.walk(source) for name in names)
    for path in (source, *inside):
        if os.path.exists(path) and os.path.realpath(path) == path:  # No link leads elsewhere.
            status = os.lstat(path)
            is_new = stage.copied.get(path[len(root) + 1 :]) != signature(status)
            if stat.S_ISREG(status.st_mode) and is_new:
                yield path
