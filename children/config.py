"""Reads the bridge's and the MCP server's config: defaults, then a file, then the environment."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

STACK = "genesis-stack"
PREFIX = "GENESIS_STACK_"
PATHS = {"database": "telemetry.sqlite", "logs": "logs"}
PORTS = {"bridge_port": 8081, "server_port": 8082}


class Config(NamedTuple):
    database: str
    logs: str
    bridge_port: int
    server_port: int


def resolve() -> Config:
    """Read the config, or exit with a message that names the bad setting."""
    import platformdirs

    state = platformdirs.user_state_dir(STACK)
    values: dict[str, Any] = {key: os.path.join(state, name) for key, name in PATHS.items()} | PORTS
    chosen = os.environ.get(f"{PREFIX}CONFIG")
    file = chosen or os.path.join(platformdirs.user_config_dir(STACK), "config.toml")
    if chosen or os.path.exists(file):
        for key, value in _read(file).items():
            values[key] = _checked(key, value, f"`{key}` in {file}", os.path.dirname(file))
    for key in Config._fields:
        variable = PREFIX + key.upper()
        if text := os.environ.get(variable):
            value = int(text) if key in PORTS and text.isdecimal() else text
            values[key] = _checked(key, value, variable, "")
    return Config(**values)


def secret(released: Mapping[str, str], name: str) -> str:
    """A secret from the release or, outside a probe, from the environment."""
    variable = PREFIX + name.upper()
    if value := released.get(name) or os.environ.get(variable):
        return value
    raise SystemExit(f"{STACK}: set {variable} to a long random token")


def _read(file: str) -> dict[str, Any]:
    import tomllib

    try:
        with open(file, "rb") as stream:
            data = stream.read()
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return tomllib.loads(data.decode(encoding))
    except (OSError, ValueError) as error:
        raise SystemExit(f"{STACK}: cannot read {file}: {error}") from None


def _checked(key: str, value: object, where: str, folder: str) -> str | int:
    if key in PATHS and isinstance(value, str) and value:
        return os.path.join(os.getcwd(), folder, os.path.expanduser(value))
    if key in PORTS and type(value) is int and 0 <= value < 65536:
        return value
    if key in Config._fields:
        raise SystemExit(f"{STACK}: {where} must be a {'path' if key in PATHS else 'port number'}")
    raise SystemExit(f"{STACK}: {where} is unknown; the keys are {', '.join(Config._fields)}")
