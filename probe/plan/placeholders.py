"""Fills in placeholders such as `{root}`. Other braces, as in shell or JSON, are left alone."""

import os
import re
import site
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from receipts.folders import user_folder

T = TypeVar("T")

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


class Placeholders:
    """The values that are known before the gate. A feature may add to `values`."""

    def __init__(self, folder: str, variables: Mapping[str, str], **values: str) -> None:
        self.values = {"plan_dir": folder, "python": sys.executable, **values}
        self._variables = variables

    def expand(self, value: T) -> T:
        expanded: T = expand(value, self.value_of)
        return expanded

    def value_of(self, name: str) -> str:
        if name == "python_path":
            # HOME moves into the root, which would hide a package installed with `pip --user`.
            user_site = [path for path in [site.getusersitepackages()] if path in sys.path]
            return os.pathsep.join([str(Path(__file__).parents[2]), *user_site])
        if name == "user_state":
            return str(user_folder("state"))
        return self._variables[name[4:]] if name.startswith("var.") else self.values[name]
