"""Splits a word of a client's configuration into literal text and references. No I/O.

Each client spells a reference in its own way: `${NAME}`, `$NAME`, `{env:NAME}`, `${input:id}`.
"""

import os
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple


class Variable(NamedTuple):
    """A variable of the client's environment."""

    name: str
    default: str | None = None


class Input(NamedTuple):
    """A value that the client asks its user for, or that only the running editor knows."""

    name: str
    default: str | None = None
    password: bool = False


class Fixed(NamedTuple):
    """What a reference stands for, such as the project's folder, when that is known and plain."""

    text: str


Template = tuple[str | Variable | Input | Fixed, ...]

#: `braces` is `${NAME}`. Gemini's `dollar` adds `$NAME`. Codex fills in nothing.
Syntax = Literal["braces", "dollar", "none"]

_BRACES = (
    r"\$\{(?:(?P<kind>[A-Za-z]+):(?!-))?(?P<name>[A-Za-z_][\w.-]{0,127}|/)"
    r"(?::-(?P<default>[^{}]*))?\}"
)
_OPENCODE = r"(?<!\$)\{(?:env:(?P<variable>[A-Za-z_]\w*)|file:(?P<file>[^{}]+))\}"
_PATTERNS = {
    "braces": f"{_BRACES}|{_OPENCODE}",
    "dollar": rf"{_BRACES}|\$(?P<variable>[A-Za-z_]\w*)",
}
_PROJECT = (
    *("workspaceFolder", "workspaceRoot", "workspacePath", "extensionPath", "cwd", "PWD"),
    *("CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT"),
)
_PROJECT_NAME = ("workspaceFolderBasename", "workspaceRootFolderName")
#: VS Code's variables that depend on the open file or the running editor.
_EDITOR_STATE = (
    r"file([A-Z]\w+)?|relativeFile\w*|(line|column)Number|selectedText|execPath|defaultBuildTask"
)


class Dialect(NamedTuple):
    """What references mean in one configuration."""

    syntax: Syntax
    project: str
    inputs: Mapping[str, Input]

    def word(self, text: str) -> Template:
        if self.syntax == "none":
            return (text,)
        parts: list[str | Variable | Input | Fixed] = []
        at = 0
        for found in re.finditer(_PATTERNS[self.syntax], text, re.ASCII):
            parts += [text[at : found.start()], self._meaning(found.groupdict())]
            at = found.end()
        return tuple(part for part in (*parts, text[at:]) if part != "")

    def value(self, text: str) -> Template:
        """A variable's whole value of `$NAME` is meant as a reference, whatever the client."""
        if re.fullmatch(r"\$[A-Z_]+|\$[A-Z]+_[A-Z0-9_]+|\$\{\w+\}", text):
            return self._replace(syntax="dollar").word(text)
        return self.word(text)

    def _meaning(self, found: Mapping[str, str | None]) -> str | Variable | Input | Fixed:
        if file := found.get("file"):
            return Input(os.path.basename(file), password=True)
        kind, name = found["kind"], found["name"] or found["variable"] or ""
        if kind == "input":
            return self.inputs.get(name, Input(name, password=True))
        if name in ("/", "pathSeparator"):
            return "/"
        if name in _PROJECT or kind == "workspaceFolder":
            return Fixed(self.project)
        if name in _PROJECT_NAME:
            return Fixed(os.path.basename(self.project))
        if name in ("HOME", "userHome"):
            return Fixed(os.path.expanduser("~"))
        known = kind in (None, "env", "localEnv") and not re.fullmatch(_EDITOR_STATE, name)
        return (Variable if known and name.isidentifier() else Input)(name, found["default"])
