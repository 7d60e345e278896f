"""The floor of a BigData rehearsal: its browser and static server, and a bare bridge.

No warden, gate, MCP or receipt. It runs until the oracle is read, prints the oracle's SHA-256,
and exits 0. Usage: python scripts/benchmarks/floor.py [--neo DIR] [--browser PATH]
"""

import argparse
import asyncio
import hashlib
import os
import signal
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import orjson
from websockets.asyncio.server import ServerConnection, serve

from children import profile
from probe.genesis import browser, neo

SECONDS = 60


@contextmanager
def started(command: list[str], root: str) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(
        command,
        cwd=root,
        env={"PATH": os.environ["PATH"], "HOME": root, "TMPDIR": "."},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def browser_command(program: str, root: str, web_port: int | None) -> list[str]:
    """The bundled plan's own command, so that the two cannot drift apart."""
    plan = tomllib.loads(Path(neo.__file__).with_name("plan.toml").read_text())
    words = plan["children"]["browser"]["command"][1:]
    return [
        program,
        *(w.replace("{root}", root).replace("{port.web}", f"{web_port}") for w in words),
    ]


async def read_outline(worker: ServerConnection) -> list[str]:
    request = {"id": 1, "method": "get_component_tree", "params": profile.TREE_ARGUMENTS}
    while True:
        await worker.send(orjson.dumps(request), text=True)
        while "method" in (reply := orjson.loads(await worker.recv())):
            pass
        outline = profile.outline(reply.get("result", {}).get("tree"))
        if outline and "Neo.grid.Row" in outline:
            return outline
        await asyncio.sleep(0.025)


async def floor(folder: Path, program: str, root: str) -> list[str]:
    outline: asyncio.Future[list[str]] = asyncio.Future()

    async def attend(worker: ServerConnection) -> None:
        outline.set_result(await read_outline(worker))

    async with serve(attend, "127.0.0.1", 0, compression=None) as bridge:
        port = next(iter(bridge.sockets)).getsockname()[1]
        with started(
            [sys.executable, "-m", "children.web", f"{folder}", "0", f"{port}"], root
        ) as web:
            assert web.stdout
            web_port = urlsplit(web.stdout.readline().decode()).port
            with started(browser_command(program, root, web_port), root):
                return await asyncio.wait_for(outline, SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--neo", type=Path)
    parser.add_argument("--browser")
    arguments = parser.parse_args()
    program = browser.given(arguments.browser) if arguments.browser else browser.find()
    if os.access(os.path.dirname(program), os.W_OK):
        sys.exit(
            "An unconfined browser would change its installation. Use `scripts/bench bigdata`."
        )
    if not arguments.neo and not neo.is_cached():
        neo.fetch()
    folder = neo.given(arguments.neo or neo.cache_folder())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        outline = asyncio.run(floor(folder, program, root))
    print(hashlib.sha256(profile.canonical(outline).encode()).hexdigest())


if __name__ == "__main__":
    main()
