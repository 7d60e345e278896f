"""Parses an MCP client's configuration, JSON or TOML, as editors and people save it."""

import re
from pathlib import Path
from typing import Any

from probe.plan import toml_text
from receipts import jsonio
from receipts.errors import InputError

#: tomllib can take several hundred times a text's size in memory.
MAX_TOML_BYTES = 1024 * 1024

# The closing quote is optional, so that an unclosed string is passed over only once.
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_FIRST_LINE = r"(?m)^[ \t]*([^\s#`].*)"
_TOML_LINE = r"\[[ \t]*[A-Za-z_]|[\w.-]+[ \t]*="
_YAML_LINE = r"---|[A-Za-z_]\w*:(\s|$)"


def parse(path: Path, data: bytes) -> dict[str, Any]:
    text = re.sub(r"\r\n?", "\n", jsonio.decode_text(data))
    if not text.strip():
        raise InputError("the file is empty")
    text = re.sub(r"(?m)^```\w*$", "", text)
    first = found[1] if (found := re.search(_FIRST_LINE, text)) else ""
    if re.match(_TOML_LINE, first) or (path.suffix == ".toml" and not first.startswith("{")):
        if len(data) > MAX_TOML_BYTES:
            raise InputError("it is larger than the limit of 1 MiB for TOML")
        return toml_text.parse(text)
    if re.match(_YAML_LINE, first):
        raise InputError("YAML is not read; give one server's command: init --mcp -- COMMAND")
    document = jsonio.loads(_strict_json(text).encode())
    if not isinstance(document, dict):
        raise InputError('it must be a JSON object, as in {"mcpServers": {"NAME": {...}}}')
    return document


def _strict_json(text: str) -> str:
    """Blank out what editors allow and JSON does not, so that line numbers stay true."""

    def blank(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    text = re.sub(rf"({_STRING})|//.*|/\*[\s\S]*?(?:\*/|\Z)|\xa0", blank, text)
    text = re.sub(rf"({_STRING})|,(?=\s*[}}\]])", blank, text)
    # A README often shows only the inside of the object.
    inside = text.lstrip().startswith('"')
    return f"{{{text.rstrip().removesuffix(',')}}}" if inside else text
