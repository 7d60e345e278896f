"""Reading the servers from an MCP client's configuration, as clients and people save it."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from receipts import jsonio
from receipts.errors import InputError

_HOLDERS = ("mcpServers", "servers", "context_servers", "mcp_servers", "mcp")
_ADDRESSES = ("url", "serverUrl", "httpUrl")
_EDITOR_FOLDERS = (".vscode", ".cursor", ".gemini", ".roo", ".zed", ".claude")
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'


class Server(NamedTuple):
    name: str
    command: list[str]
    env: dict[str, str]
    cwd: str | None = None
    env_file: bool = False
    #: Why a plan cannot run it.
    left_out: str | None = None


def read(path: Path) -> list[Server]:
    data = jsonio.read_bytes(path)
    try:
        text = _strict(jsonio.decode_text(data))
        if not text.strip():
            raise InputError("the file is empty")
        return [_server(name, entry) for name, entry in _table(jsonio.loads(text.encode())).items()]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def project_of(path: Path) -> Path:
    """The folder in which a client would start these servers."""
    folder = Path(os.path.abspath(path)).parent
    return folder.parent if folder.name in _EDITOR_FOLDERS else folder


def _strict(text: str) -> str:
    """Blank out what editors allow and JSON does not, so that line numbers stay true."""

    def blank(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    text = re.sub(r"\r\n?", "\n", text)
    text = re.sub(rf"({_STRING})|//.*|/\*[\s\S]*?(?:\*/|\Z)|^```\w*$|\xa0", blank, text, flags=re.M)
    text = re.sub(rf"({_STRING})|,(?=\s*[}}\]])", blank, text)
    # A README often shows only the inside of the object.
    return (
        f"{{{text.rstrip().removesuffix(',')}}}" if re.match(rf"\s*{_STRING}\s*:", text) else text
    )


def _table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError('it must be a JSON object, as in {"mcpServers": {"NAME": {...}}}')
    holders = [key for key in _HOLDERS if value.get(key) and not _is_server(value[key])]
    if len(holders) > 1:
        raise InputError(f"it has both `{holders[0]}` and `{holders[1]}`; keep one")
    if holders and not isinstance(value[holders[0]], dict):
        raise InputError(f"`{holders[0]}` must be an object that holds each server by name")
    if holders == ["mcp"]:
        return _table(value["mcp"])
    if holders:
        return dict(value[holders[0]])
    if _is_server(value):
        return {"server": value}
    if not any(map(_is_server, value.values())):
        raise InputError("it names no server: `mcpServers` is missing or empty")
    return {name: entry for name, entry in value.items() if isinstance(entry, dict)}


def _is_server(value: Any) -> bool:
    return isinstance(value, dict) and any(
        isinstance(value.get(key), str | list) for key in ("command", *_ADDRESSES)
    )


def _server(name: str, entry: Any) -> Server:
    where = f"the server {name[:64]!r}"
    if not isinstance(entry, dict):
        raise InputError(f"{where} must be an object with a `command`")
    if entry.get("disabled") in (True, "true") or entry.get("enabled") in (False, "false"):
        return Server(name, [], {}, left_out="it is disabled")
    if not entry.get("command"):
        if any(entry.get(key) for key in _ADDRESSES):
            return Server(name, [], {}, left_out="it has a URL, and no command that starts it")
        raise InputError(f"{where} has neither a `command` nor a `url`")
    command, arguments = entry["command"], entry.get("args") or []
    env, cwd = entry.get("env") or entry.get("environment") or {}, entry.get("cwd")
    if isinstance(command, str):
        command = _split(where, command) if _is_line(command, arguments) else [command.strip()]
    if isinstance(arguments, str):
        arguments = _split(where, arguments)
    if not isinstance(command, list) or not isinstance(arguments, list):
        raise InputError(f"{where}: `command` must be text, and `args` a list")
    if not isinstance(env, dict) or not isinstance(cwd, str | None):
        raise InputError(f"{where}: `env` must be an object, and `cwd` text")
    words = _for_posix([_text(where, "args", word) for word in (*command, *arguments)])
    if not words or not words[0]:
        raise InputError(f"{where}: `command` is empty")
    values = {key: _text(where, "env", value) for key, value in env.items() if value is not None}
    return Server(name, words, values, cwd, bool(entry.get("envFile")))


def _is_line(command: str, arguments: Any) -> bool:
    """Whether `command` holds its arguments too, and is not a path with a space in it."""
    first, *rest = command.split() or [""]
    if not rest or os.path.exists(command) or "\\" in first:
        return False
    return "/" not in first or bool(shutil.which(first) and not arguments)


def _split(where: str, line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        raise InputError(f"{where}: its command line has an unclosed quote") from None


def _text(where: str, key: str, value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise InputError(f"{where}: `{key}` may hold only text and numbers")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _for_posix(words: list[str]) -> list[str]:
    """A file saved on Windows starts `npx` as `cmd /c npx` or `npx.cmd`."""
    if [word.lower() for word in words[:2]] in (["cmd", "/c"], ["cmd.exe", "/c"]):
        words = words[2:]
    return [re.sub(r"^([\w-]+)\.(cmd|exe)$", r"\1", word) for word in words[:1]] + words[1:]
