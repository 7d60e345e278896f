"""Reads the servers from an MCP client's configuration.

It knows the layouts of Claude Code and Desktop, Codex, Gemini, VS Code, Cursor, Windsurf, Cline,
Zed, opencode and Amp. It reads no variable, and does not judge what is secret.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from probe.containment import within
from probe.starter import config_text
from probe.starter.references import Dialect, Input, Syntax, Template
from receipts import jsonio
from receipts.errors import InputError

#: Linux passes no longer argument or variable to a program.
MAX_WORD = 128 * 1024

_HOLDERS = (
    *("mcpServers", "servers", "context_servers", "mcp_servers"),
    *("mcp.servers", "amp.mcpServers"),
)
#: Where VS Code's settings, workspaces and containers, and opencode, keep their servers.
_SECTIONS = (("mcp",), ("settings", "mcp"), ("customizations", "vscode", "mcp"))
_ADDRESSES = ("url", "serverUrl", "httpUrl")
_CLIENT_FOLDERS = (
    *(".vscode", ".cursor", ".gemini", ".qwen", ".roo", ".zed", ".claude", ".codex"),
    *(".devcontainer", ".opencode", ".windsurf", ".amazonq", ".kilocode"),
)
_USER_FOLDERS = (".config", ".codeium", ".aws", ".kiro", ".copilot", ".vscode-server", "Library")
_GEMINI_KEYS = frozenset({"trust", "httpUrl", "includeTools", "excludeTools"})


class Server(NamedTuple):
    name: str
    #: The folder in which the client starts it. `cwd` is relative to this.
    project: str
    command: tuple[Template, ...] = ()
    env: Mapping[str, Template] = {}
    cwd: Template = ()
    #: Variables that the client passes on if they are set.
    forwarded: tuple[str, ...] = ()
    env_file: bool = False
    #: Why it cannot be started. It then has no command.
    left_out: str | None = None
    #: The client starts it only in another project than the working folder's.
    elsewhere: bool = False


class Config(NamedTuple):
    project: str
    servers: list[Server]


def read(path: Path, here: str) -> Config:
    """Read the servers in `path`. The working folder `here` is the project of user settings."""
    data, project = jsonio.read_bytes(path), _project_of(Path(here, path), here)
    try:
        document = config_text.parse(path, data)
        servers = _merged(list(_shared(document, path, project)), _per_project(document, here))
        if not servers:
            raise InputError("it names no server: `mcpServers` is missing or empty")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Config(project, servers)


def chosen(servers: list[Server], names: Sequence[str]) -> list[Server]:
    """Another project's server is taken only by name, and only if none here has that name."""
    known = dict.fromkeys(server.name for server in servers)
    for name in names:
        if name not in known:
            raise InputError(f"--server {name}: the file has only {', '.join(known)}")
    if not names:
        reason = "it belongs to another project; go there, or name it with --server"
        return [s._replace(left_out=s.left_out or reason) if s.elsewhere else s for s in servers]
    local = {server.name for server in servers if not server.elsewhere}
    return [s for s in servers if s.name in names and not (s.elsewhere and s.name in local)]


def _project_of(path: Path, here: str) -> str:
    folder, home = Path(os.path.abspath(path)).parent, Path(os.path.expanduser("~"))
    if folder.name in _CLIENT_FOLDERS:
        return here if folder.parent == home else str(folder.parent)
    in_settings = any(folder.is_relative_to(home / name) for name in _USER_FOLDERS)
    is_users = path.name == ".claude.json" or (in_settings and path.name != ".mcp.json")
    return here if is_users else str(folder)


def _shared(document: dict[str, Any], path: Path, project: str) -> Iterator[Server]:
    """The servers that are not filed under one project."""
    section, holder, entries = _find(document)
    dialect = Dialect(_syntax(document, path, holder, entries), project, _inputs(section))
    allowed, excluded = (_names(_at(document, "mcp", key)) for key in ("allowed", "excluded"))
    for name, entry in entries.items():
        if name in excluded or (allowed and name not in allowed):
            yield Server(name, project, left_out="`mcp.allowed` or `mcp.excluded` disables it")
        else:
            yield _server(name, entry, dialect)


def _per_project(document: dict[str, Any], here: str) -> Iterator[Server]:
    """The servers that Claude Code's `~/.claude.json` keeps for single projects."""
    projects = _at(document, "projects")
    if not isinstance(projects, dict):
        return
    current = max((path for path in projects if within(here, path)), key=len, default=None)
    for path, settings in projects.items():
        for name, entry in _entries("mcpServers", _at(settings, "mcpServers") or {}).items():
            server = _server(name, entry, Dialect("braces", path, {}))
            yield server._replace(elsewhere=path != current)


def _merged(shared: list[Server], per_project: Iterator[Server]) -> list[Server]:
    """Join both lists. The current project's server replaces a shared one of its name."""
    own = list(per_project)
    replaced = {server.name for server in own if not server.elsewhere}
    return [server for server in shared if server.name not in replaced] + own


def _find(document: dict[str, Any]) -> tuple[dict[str, Any], str, dict[str, Any]]:
    """The object that holds the servers, their key in it, and the servers by name."""
    sections = [document, *(_at(document, *keys) for keys in _SECTIONS)]
    sections = [section for section in sections if isinstance(section, dict)]
    held = [(s, key) for s in sections for key in _HOLDERS if s.get(key) and not _is_server(s[key])]
    if len(held) > 1:
        raise InputError(f"it has both `{held[0][1]}` and `{held[1][1]}`; keep one")
    for section, key in held:
        return section, key, _entries(key, section[key])
    if _is_server(document):
        return document, "", {"server": document}
    for section in reversed(sections):
        is_empty = any(section.get(key) == {} for key in _HOLDERS)
        if not is_empty and any(map(_is_server, section.values())):
            return section, "", {k: v for k, v in section.items() if isinstance(v, dict)}
    return document, "", {}


def _entries(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, list) and all(isinstance(_at(item, "name"), str) for item in value):
        if len(named := {item["name"]: item for item in value}) < len(value):
            raise InputError(f"a `name` is repeated in `{key}`")
        return named
    if not isinstance(value, dict):
        raise InputError(f"`{key}` must be an object that holds each server by name")
    return value


def _is_server(value: Any) -> bool:
    keys = (("command",), ("command", "path"), *((key,) for key in _ADDRESSES))
    is_hook = _at(value, "type") == "command"  # Such as Claude Code's `statusLine`.
    return not is_hook and any(isinstance(_at(value, *key), str | list) for key in keys)


def _syntax(document: dict[str, Any], path: Path, holder: str, entries: dict[str, Any]) -> Syntax:
    if holder == "mcp_servers":
        return "none"
    # Of the clients that use `mcpServers`, only Gemini and its forks have these names and keys.
    gemini = (
        path.name.startswith(("gemini", "settings"))
        or "mcp" in document
        or any(isinstance(entry, dict) and _GEMINI_KEYS & set(entry) for entry in entries.values())
    )
    return "dollar" if holder == "mcpServers" and gemini else "braces"


def _inputs(section: dict[str, Any]) -> dict[str, Input]:
    inputs = {}
    for entry in _items(section.get("inputs")):
        if isinstance(name := _at(entry, "id"), str):
            default = entry.get("default", next(iter(_items(entry.get("options"))), None))
            default = default.get("value") if isinstance(default, dict) else default
            text = (
                None if default is None else _text(f"the input {name[:64]!r}", "default", default)
            )
            inputs[name] = Input(name, text, entry.get("password") in (True, "true"))
    return inputs


def _server(name: str, entry: Any, dialect: Dialect) -> Server:
    where = f"the server {name[:64]!r}"
    if not isinstance(entry, dict):
        raise InputError(f"{where} must be an object with a `command`")
    if isinstance(transport := entry.get("transport"), dict):  # Cline and Continue
        entry = entry | transport
    if isinstance(launch := entry.get("command"), dict):  # Zed's older form
        entry = entry | launch | {"command": launch.get("path")}
    if reason := _why_left_out(entry):
        return Server(name, dialect.project, left_out=reason)
    if not entry.get("command"):
        raise InputError(f"{where} has neither a `command` nor a `url`")
    env, cwd = entry.get("env") or entry.get("environment") or {}, entry.get("cwd")
    if not isinstance(env, dict) or not isinstance(cwd, str | None):
        raise InputError(f"{where}: `env` must be an object, and `cwd` text")
    values = {key: _text(where, "env", value) for key, value in env.items() if value is not None}
    forwarded = [_at(item, "name") or item for item in _items(entry.get("env_vars"))]
    return Server(
        name,
        dialect.project,
        tuple(map(dialect.word, _words(where, entry["command"], entry.get("args") or []))),
        {_text(where, "env", key): dialect.value(text) for key, text in values.items()},
        dialect.word(_text(where, "cwd", cwd or "")),
        tuple(_text(where, "env_vars", variable) for variable in forwarded),
        bool(entry.get("envFile")),
    )


def _why_left_out(entry: dict[str, Any]) -> str | None:
    if entry.get("disabled") in (True, "true") or entry.get("enabled") in (False, "false"):
        return "it is disabled"
    if entry.get("command"):
        return None
    if any(entry.get(key) for key in _ADDRESSES):
        return "it has a URL, and no command that starts it"
    if entry.get("source") == "extension" or "settings" in entry:
        return "an extension of the editor starts it"
    return "its command is in another file" if entry.keys() == {"enabled"} else None


def _words(where: str, command: Any, arguments: Any) -> list[str]:
    if isinstance(command, str):
        line = _text(where, "command", command)
        command = _split(where, line) if _is_line(line, arguments) else [line.strip()]
    if isinstance(arguments, str):
        arguments = _split(where, _text(where, "args", arguments))
    if not isinstance(command, list) or not isinstance(arguments, list):
        raise InputError(f"{where}: `command` must be text, and `args` a list")
    words = _for_posix([_text(where, "args", word) for word in (*command, *arguments)])
    if not words or not words[0]:
        raise InputError(f"{where}: `command` is empty")
    return words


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
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(text) > MAX_WORD:
        raise InputError(f"{where}: a value in `{key}` is longer than the limit of 128 KiB")
    if "\0" in text:
        raise InputError(f"{where}: `{key}` holds a NUL character")
    return text


def _for_posix(words: list[str]) -> list[str]:
    """Turn the Windows spellings `cmd /c npx` and `npx.cmd` into plain `npx`."""
    if [word.lower() for word in words[:2]] in (["cmd", "/c"], ["cmd.exe", "/c"]):
        words = words[2:]
    return [re.sub(r"^([\w-]+)\.(cmd|exe)$", r"\1", word) for word in words[:1]] + words[1:]


def _at(value: Any, *keys: str) -> Any:
    """What nested objects hold under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _names(value: Any) -> set[str]:
    return {item for item in _items(value) if isinstance(item, str)}
