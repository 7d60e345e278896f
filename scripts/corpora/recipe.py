"""Reads the recipes: shell scripts that each add one toolchain or project to the user's home.

A recipe defines `fetch`, which may reach the package registries, and `build`, which sees loopback
alone. Its line `# after:` names the recipes that it builds on, and `# debian:` the packages that
the machine must have. `recipes/common.sh` has the functions that they share.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("recipes")
COMMON = FOLDER / "common.sh"
PYTHON_PINS = FOLDER / "python-pins.txt"


class Recipe(NamedTuple):
    name: str
    script: Path
    debian: list[str]
    #: Changes with the script, and with all that it builds on.
    digest: str


def in_order(names: Iterable[str], folder: Path = FOLDER) -> list[Recipe]:
    """These recipes and those that they build on, each after all that it needs."""
    found: dict[str, Recipe] = {}

    def read(name: str) -> Recipe:
        if name not in found:
            script = folder / f"{name}.sh"
            text = script.read_text()
            earlier = [read(other).digest for other in _listed("after", text)]
            inputs = "\0".join([text, COMMON.read_text(), PYTHON_PINS.read_text(), *earlier])
            digest = hashlib.sha256(inputs.encode()).hexdigest()
            found[name] = Recipe(name, script, _listed("debian", text), digest)
        return found[name]

    for name in names:
        read(name)
    return list(found.values())


def _listed(key: str, text: str) -> list[str]:
    return " ".join(re.findall(rf"^# {key}: (.*)$", text, re.MULTILINE)).split()
