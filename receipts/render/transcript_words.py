"""Words the lines of a transcript. The results hold an agent's text, and need escaping."""

from collections.abc import Iterator

import msgspec

from receipts.transcript import Call, Effects, Problem

MAX_GIST = 160


def cut(text: str) -> str:
    text = text.strip()
    return text if len(text) <= MAX_GIST else f"{text[:MAX_GIST]} ..."


def gist(call: Call) -> str:
    """What it is about: its files, its command, or else all of its arguments."""
    command = call.arguments.get("command") if isinstance(call.arguments, dict) else None
    if call.paths:
        return cut(", ".join(call.paths))
    return cut(command if isinstance(command, str) else _text(call.arguments))


def arguments(call: Call) -> Iterator[tuple[str, str]]:
    given = call.arguments if isinstance(call.arguments, dict) else {"arguments": call.arguments}
    for name, value in given.items():
        yield name, value if isinstance(value, str) else _text(value)


def problem(found: Problem) -> str:
    who = f" by {found.child}" if found.child else ""
    return (
        f"{'Warning: ' * found.warning}{found.code}{who}{': ' * bool(found.detail)}{found.detail}"
    )


def footprint(effects: Effects) -> dict[str, list[str]]:
    """Its lists that are not empty, by their label."""
    lists = {
        "changed": [f"{file.path} ({file.change})" for file in effects.files],
        "asked for": [
            host.host
            + f":{host.port}" * (host.port is not None)
            + "".join(f" with the secret {name}" for name in host.secrets)
            for host in effects.hosts
        ],
        "ran": effects.programs,
    }
    return {label: items for label, items in lists.items() if items}


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()
