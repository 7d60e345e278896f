"""Reads the packages in a Python environment, and adds local projects to it, running neither."""

import json
import re
import shlex
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from probe.fetch.model import Package, package
from probe.fetch.project import Own, canonical

#: Holds the folders of local projects. They are no part of an install, so a copy of a project
#: can use the same one.
SOURCES = "FETCHED_PROJECT_SOURCES"
_ADD_SOURCES = (
    f"import os, sys; sys.path += filter(None, os.environ.get({SOURCES!r}, '').split(os.pathsep))\n"
)
#: A script's first lines name the environment's interpreter, in one of two ways.
_SHEBANG = re.compile(rb"\A#!.*\n('''exec'.*\n' '''\n)?")
_SCRIPT = """#!/bin/sh
'''exec' {python} "$0" "$@"
' '''
import sys
from {module} import {first}
sys.exit({function}())
"""


def site(folder: Path) -> Path:
    return min(folder.glob("lib/*/site-packages"))


def installed(folder: Path) -> dict[str, Distribution]:
    found = distributions(path=[str(site(folder))])
    return {canonical(each.name or ""): each for each in found}


def origin(distribution: Distribution) -> str:
    """The URL and commit that a package came from. Empty for one from a registry."""
    return (
        json.dumps(json.loads(text)) if (text := distribution.read_text("direct_url.json")) else ""
    )


def programs(distribution: Distribution) -> list[str]:
    return [file.name for file in distribution.files or () if file.parts[-3:-1] == ("..", "bin")]


def described(distribution: Distribution) -> Package:
    return package("pypi", canonical(distribution.name), distribution.version, _files(distribution))


def add_own(folder: Path, projects: list[Own]) -> None:
    """Give each project its version and programs, as an editable install would."""
    if projects:
        (site(folder) / "_fetched_projects.pth").write_text(_ADD_SOURCES)
    for own in projects:
        info = site(folder) / f"{canonical(own.name).replace('-', '_')}-{own.version}.dist-info"
        info.mkdir(exist_ok=True)
        fields = f"Metadata-Version: 2.1\nName: {own.name}\nVersion: {own.version}\n"
        (info / "METADATA").write_text(fields)
        for name, target in own.scripts.items():
            module, function = re.findall(r"[\w.]+", target)[:2]
            python, first = shlex.quote(str(folder / "bin/python")), function.split(".")[0]
            script = folder / "bin" / name
            script.unlink(missing_ok=True)  # it may be a link to the machine's Python
            text = _SCRIPT.format(python=python, module=module, first=first, function=function)
            script.write_text(text)
            script.chmod(0o755)


def _files(distribution: Distribution) -> Iterator[tuple[str, bytes]]:
    """The files that are the same on any machine, whichever tool installed them.

    A package with a wheel for each platform has only its Python sources in common.
    """
    tags = re.findall(r"(?m)^Tag: (\S+)", distribution.read_text("WHEEL") or "")
    portable = all(tag.endswith("-none-any") for tag in tags)
    generated = {entry.name for entry in distribution.entry_points}
    for file in distribution.files or ():
        if file.parts[0].endswith(".dist-info"):
            kept = portable and file.name in ("METADATA", "entry_points.txt")
        elif file.parts[0] == "..":
            kept = portable and file.name not in generated
        else:
            kept = portable or file.suffix == ".py"
        if kept and (path := Path(str(file.locate()))).is_file():
            content = path.read_bytes()
            yield str(file), _SHEBANG.sub(b"", content) if file.parts[0] == ".." else content
