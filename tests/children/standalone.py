"""The bundled children outside any probe, started as a user would."""

import sys
from urllib.parse import urlsplit

TOKEN = "made-up-bridge-token"
BEARER = "made-up-bearer"
ENV = {
    "GENESIS_STACK_BRIDGE_TOKEN": TOKEN,
    "GENESIS_STACK_BEARER": BEARER,
    "GENESIS_STACK_BRIDGE_PORT": "0",
    "GENESIS_STACK_SERVER_PORT": "0",
}


def spawn(world, child, *words, **env):
    return world.spawn([sys.executable, "-m", f"children.{child}", *words], ENV | env)


def serve(world, child, *words, **env):
    """Start a child that listens; give its process and its port."""
    process = spawn(world, child, *words, **env)
    address = process.stdout.readline().decode()
    assert address, process.stderr.read()
    return process, urlsplit(address.strip()).port
