"""The standalone MCP server, spoken to as the oldest clients do: POST only, no version header."""

import http.client
import sqlite3
from contextlib import closing

import orjson
import pytest

from receipts.proof import TOOLS
from tests.children.standalone import BEARER, serve, spawn
from tests.support.world import World, eventually

HELLO = {
    "protocolVersion": "2025-03-26",
    "capabilities": {},
    "clientInfo": {"name": "old", "version": "1"},
}


class Stack:
    def __init__(self, world):
        self.world = world
        self.bridge, bridge_port = serve(world, "bridge")
        spawn(world, "app", bridge_port)
        self.server, self.port = serve(world, "server", GENESIS_STACK_BRIDGE_PORT=str(bridge_port))
        self.session = {"Mcp-Session-Id": self.post("initialize", HELLO)[1]["mcp-session-id"]}
        eventually(lambda: self.call("get_worker_topology")["structuredContent"]["result"])

    def post(self, method, params, headers=None, path="/mcp"):
        headers = {
            "Authorization": f"Bearer {BEARER}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        } | (headers or {})
        body = orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as client:
            client.request("POST", path, body, {k: v for k, v in headers.items() if v is not None})
            response = client.getresponse()
            return response.status, response.headers, response.read()

    def rpc(self, method, params):
        return orjson.loads(self.post(method, params, self.session)[2])

    def call(self, tool, **arguments):
        return self.rpc("tools/call", {"name": tool, "arguments": arguments})["result"]


@pytest.fixture(scope="module")
def stack():
    with closing(World()) as world:
        yield Stack(world)


def test_the_journey(stack):
    assert tuple(tool["name"] for tool in stack.rpc("tools/list", {})["result"]["tools"]) == TOOLS
    health = stack.call("healthcheck")["structuredContent"]
    assert health["status"] == "healthy"
    assert list(health) == ["status", "timestamp", "bridge", "sessions", "version", "uptime"]
    [row] = stack.call("get_worker_topology")["structuredContent"]["result"]
    assert " ".join(row) == (
        "appName appWorkerId sessionId connectedAt environment isSharedWorker userAgent"
    )
    result = stack.call("get_component_tree", sessionId=row["appWorkerId"], depth=2, lean=True)
    assert result["structuredContent"]["tree"]["items"]
    assert orjson.loads(result["content"][0]["text"]) == result["structuredContent"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:{port}"}, 200),
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": f"Bearer {BEARER}x"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Authorization": f"Basic {BEARER}"}, 401),
        ({"Origin": "http://127.0.0.1:{port}"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": ""}, 403),
        ({"Host": "app.example:{port}"}, 403),
        ({"Host": "127.0.0.1:1"}, 403),
        ({"Host": "127.0.0.1"}, 403),
    ],
)
def test_the_door(stack, headers, status):
    headers = {name: value and value.format(port=stack.port) for name, value in headers.items()}
    assert stack.post("initialize", HELLO, headers)[0] == status


def test_a_session_is_no_substitute_for_the_bearer(stack):
    assert stack.post("tools/list", {}, stack.session | {"Authorization": None})[0] == 401


def test_another_path_never_redirects(stack):
    assert stack.post("initialize", HELLO, path="/mcp/")[0] == 404
    assert stack.post("initialize", HELLO, {"Host": "app.example"}, "/mcp/")[0] == 403


def test_a_fourth_tool_is_refused(stack):
    reply = stack.rpc("tools/call", {"name": "patch_code", "arguments": {}})
    assert reply["error"]["code"] == -32602


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("get_component_tree", {"depth": "2"}, "depth must be of type integer"),
        ("get_component_tree", {"depth": True}, "depth must be of type integer"),
        ("get_component_tree", {"depth": -2}, "depth must be -1"),
        ("get_component_tree", {"lean": 1}, "lean must be of type boolean"),
        ("get_component_tree", {"sessionId": None}, "sessionId must be of type string"),
        ("get_component_tree", {"sessionId": "other"}, "sessionId must name one"),
        ("healthcheck", {"verbose": True}, "Unknown argument"),
    ],
)
def test_wrong_arguments_are_refused(stack, tool, arguments, message):
    result = stack.call(tool, **arguments)
    assert result["isError"] and message in result["content"][0]["text"]


def test_a_lost_bridge_shows_in_health_and_telemetry(world):
    stack = Stack(world)
    stack.bridge.terminate()
    stack.bridge.wait()
    assert stack.call("healthcheck")["structuredContent"]["status"] == "unhealthy"
    assert stack.call("get_component_tree")["isError"]
    stack.server.terminate()
    assert stack.server.wait(30) == 0
    state = world.home / ".local/state/genesis-stack"
    assert sorted(log.name for log in (state / "logs").iterdir()) == ["bridge.log", "server.log"]
    with closing(sqlite3.connect(state / "telemetry.sqlite")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        last = database.execute("SELECT tool, caller, success FROM calls").fetchall()[-1]
    assert last == ("get_component_tree", "outside", 0)
