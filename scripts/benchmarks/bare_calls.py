"""Makes an audit's calls to a server with no probe: bare_calls.py AUDIT.json NAME COMMAND..."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path
from typing import Any

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bare", "version": "0"},
}


def main() -> None:
    tools = json.loads(Path(sys.argv[1]).read_bytes())["servers"][sys.argv[2]]["tools"]
    with subprocess.Popen(sys.argv[3:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        numbers = count()

        def send(**message: Any) -> None:
            assert server.stdin is not None
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        def ask(method: str, params: object) -> None:
            assert server.stdout is not None
            send(id=(number := next(numbers)), method=method, params=params)
            next(line for line in server.stdout if json.loads(line).get("id") == number)

        ask("initialize", HELLO)
        send(method="notifications/initialized")
        ask("tools/list", {})
        for name, tool in tools.items():
            ask("tools/call", {"name": name, "arguments": tool["arguments"]})


if __name__ == "__main__":
    main()
