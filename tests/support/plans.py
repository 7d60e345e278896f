"""Pieces of plans."""

import json

from children import misbehave


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value if isinstance(value, int | float) else str(value), ensure_ascii=False)


def table(header, **keys):
    return f"{header}\n" + "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())


def acting(*actions):
    """The command of the misbehaving child."""
    return ["{python}", "-I", "-S", misbehave.__file__, *actions]


def python(code, *arguments):
    return ["{python}", "-I", "-S", "-c", code, *arguments]


def child(name, command, **keys):
    return table(f"[children.{name}]", command=command, **keys)


def step(**keys):
    return table("[[steps]]", **keys)


def allow(**keys):
    return table("[[allow]]", **keys, reason="for this test")
