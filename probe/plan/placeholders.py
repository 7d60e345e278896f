"""Fills in placeholders such as `{root}`. Other braces, as in shell or JSON, are left alone."""

import os
import re
import site
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from receipts.folders import user_folder

_SIMPLE = "root|plan[_-]?dir|python|python_path|user_state"
_DOTTED = "ports?|secrets?|vars?|proxy|placeholder"
_NAME = rf"(?:{_SIMPLE})|(?:{_DOTTED})\.[A-Za-z0-9_.-]+"
_PATTERN = re.compile(rf"\{{(\{{(?:{_NAME})\}})\}}|(?<!\$)\{{({_NAME})\}}")

#: Known before the root exists.
STATIC = ("plan_dir", "python", "python_path", "user_state")


def names_in(value: Any) -> Iterator[str]:
    for text in texts_in(value):
        yield from (match[2] for match in _PATTERN.finditer(text) if match[2])


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def expand(value: Any, lookup: Callable[[str], str]) -> Any:
    """Fill in every text of a nested value. `{{root}}` gives the literal `{root}`."""
    if isinstance(value, str):
        return _PATTERN.sub(lambda match: match[1] or lookup(match[2]), value)
    if isinstance(value, dict):
        return {key: expand(item, lookup) for key, item in value.items()}
    return [expand(item, lookup) for item in value] if isinstance(value, list) else value


def escape(text: str) -> str:
    """Text that expands to itself."""
    return re.sub(rf"(?<!\$)\{{(?:{_NAME})\}}", r"{\g<0>}", text)


def static_value(name: str, folder: str, variables: dict[str, str]) -> str:
    if name == "python_path":
        # HOME moves into the root, which would hide a package installed with `pip --user`.
        places = [str(Path(__file__).parents[2]), site.getusersitepackages()]
        return os.pathsep.join([places[0], *(path for path in places[1:] if path in sys.path)])
    if name == "user_state":
        return str(user_folder("state"))
    if name.startswith("var."):
        return variables[name.removeprefix("var.")]
    return {"plan_dir": folder, "python": sys.executable}[name]
