"""Plays the embedded app: an App Worker on Neo's wire, with a fresh random tree for each run.

Usage: python -m children.app BRIDGE_PORT
"""

import os
import random
import sys
import time
from contextlib import suppress
from typing import Any

import orjson
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from children.profile import APP_NAME

KINDS = ("Button", "Chart", "Field", "Grid", "Label", "List", "Panel", "Tab", "Toolbar", "Tree")
RECONNECT_SECONDS = 1

Node = dict[str, Any]


def grow(levels: int) -> Node:
    """Make a random tree, whose class names cannot be known without reading it."""
    kind, mark = random.choice(KINDS), os.urandom(6).hex()
    node: Node = {"className": f"Embedded.{kind}.C{mark}", "id": f"{kind.lower()}-{mark}"}
    if levels > 1:
        node["items"] = [grow(random.randint(1, levels - 1)) for _ in range(random.randint(3, 8))]
    return node


def find(node: Node, node_id: str) -> Node | None:
    if node["id"] == node_id:
        return node
    return next(filter(None, (find(item, node_id) for item in node.get("items", []))), None)


def prune(node: Node, depth: int) -> Node:
    """Cut a tree to `depth` levels. 1 is the node alone; 0 or less means no limit."""
    shown = {"className": node["className"], "id": node["id"]}
    if depth != 1 and "items" in node:
        shown["items"] = [prune(item, depth - 1) for item in node["items"]]
    return shown


def answer(tree: Node, request: dict[str, Any]) -> dict[str, Any]:
    if request.get("method") != "get_component_tree":
        return {"error": {"code": -32601, "message": "Unknown method"}}
    params = request.get("params", {})
    start = find(tree, params.get("rootId") or tree["id"])
    return {"result": {"tree": start and prune(start, params.get("depth", 0))}}


def attend(bridge: ClientConnection, worker_id: str, tree: Node) -> None:
    def send(message: dict[str, Any]) -> None:
        bridge.send(orjson.dumps({"jsonrpc": "2.0", **message}), text=True)

    identity = {
        "appWorkerId": worker_id,
        "environment": "embedded",
        "isSharedWorker": False,
        "userAgent": "genesis-probe embedded app",
    }
    send({"method": "register", "params": identity})
    print("connected", flush=True)
    for data in bridge:
        request = orjson.loads(data)
        send({"id": request.get("id"), **answer(tree, request)})


def main(bridge_port: int) -> None:
    worker_id, tree = os.urandom(16).hex(), grow(3)
    address = f"ws://127.0.0.1:{bridge_port}/?appWorkerId={worker_id}&appName={APP_NAME}"
    while True:
        with (
            suppress(OSError, WebSocketException),
            connect(address, proxy=None, compression=None, ping_interval=None) as bridge,
        ):
            attend(bridge, worker_id, tree)
        time.sleep(RECONNECT_SECONDS)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdecimal():
        raise SystemExit("usage: python -m children.app BRIDGE_PORT")
    with suppress(KeyboardInterrupt):
        main(int(sys.argv[1]))
