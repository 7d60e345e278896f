"""Words a tool call that waits for the operator, for the run's terminal and for `calls status`."""

from collections.abc import Mapping
from typing import Any

import orjson

from receipts.escaping import plain

#: The kind of run that the control channel lists.
KIND = "agent"


def describe(call: Mapping[str, Any]) -> str:
    """All of its arguments, since the part that is left out could be the one that matters."""
    lines = [f"{call['agent']} wants to call {call['tool']} (code {call['code']}):"]
    given = call["arguments"]
    for name, value in given.items() if isinstance(given, dict) else [("arguments", given)]:
        text = value if isinstance(value, str) else orjson.dumps(value).decode()
        first, *rest = text.split("\n")
        lines += [f"  | {name}: {first}", *(f"  |   {line}" for line in rest)]
    lines += (f"  It reaches {path}" for path in call["paths"])
    return "\n".join(map(plain, lines))
