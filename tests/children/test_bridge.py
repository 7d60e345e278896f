import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import orjson
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from children.link import BridgeError, Link
from children.profile import APP_NAME, outline
from tests.children.standalone import TOKEN, serve, spawn
from tests.support.world import eventually

AGENT = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def port(world):
    return serve(world, "bridge")[1]


def ask(port, method, **params):
    return asyncio.run(Link(port, TOKEN).ask(method, params))


def agents(port):
    return [row["userAgent"] for row in ask(port, "get_worker_topology")]


@contextmanager
def worker(port, worker_id, agent="test"):
    address = f"ws://127.0.0.1:{port}/?appWorkerId={worker_id}&appName=App"
    with connect(address, origin="http://127.0.0.1:1") as socket:
        for noise in ("not json", "[]", '{"method":"console_log"}', '{"id":[],"result":1}'):
            socket.send(noise)
        socket.send(orjson.dumps({"method": "register", "params": {"userAgent": agent}}))
        eventually(lambda: agent in agents(port))
        yield socket


def test_the_door(port):
    for path, headers, status in [
        ("/agent", {}, 401),
        ("/agent", {"Authorization": "Bearer wrong"}, 401),
        ("/agent", AGENT | {"Origin": "http://127.0.0.1:1"}, 401),
        ("/agent?appWorkerId=a&appName=b", {}, 400),
        ("/", {}, 400),
        ("/?appWorkerId=a&appName=b", {"Origin": "http://127.0.0.1.example"}, 403),
    ]:
        with (
            pytest.raises(InvalidStatus) as refused,
            connect(f"ws://127.0.0.1:{port}{path}", additional_headers=headers),
        ):
            pass
        assert refused.value.response.status_code == status, (path, headers)


def test_only_the_tree_read_reaches_a_worker(port):
    with worker(port, "w") as app, ThreadPoolExecutor() as pool:
        for method, params in [
            ("patch_code", {}),
            ("get_component_tree_and_more", {}),
            ("get_component_tree", {"depth": "2"}),
            ("get_component_tree", {"code": "x"}),
            ("get_component_tree", {"sessionId": "other"}),
        ]:
            with pytest.raises(BridgeError):
                ask(port, method, **params)
        asked = pool.submit(ask, port, "get_component_tree", sessionId="w", depth=2, lean=False)
        request = orjson.loads(app.recv(30))
        assert request["method"] == "get_component_tree"
        assert request["params"] == {"depth": 2, "lean": False}
        large = {"tree": "x" * 5_000_000}
        app.send(orjson.dumps({"id": request["id"], "result": large}))
        assert asked.result() == large


def test_it_never_chooses_between_two_workers(port):
    refused = pytest.raises(BridgeError, match="sessionId must name one")
    with worker(port, "a", "one"), worker(port, "b", "two"), refused:
        ask(port, "get_component_tree")
    eventually(lambda: agents(port) == [])


def test_a_worker_that_reconnects_stays_one_row(port):
    with worker(port, "a", "old") as old, worker(port, "a", "new"):
        old.close()
        assert agents(port) == ["new"]


def test_a_worker_that_leaves_fails_the_read_it_owes(port):
    with ThreadPoolExecutor() as pool:
        with worker(port, "a") as app:
            asked = pool.submit(ask, port, "get_component_tree")
            app.recv(30)
        with pytest.raises(BridgeError, match="gave no tree"):
            asked.result(10)


def test_each_embedded_app_has_a_tree_of_its_own(world, port):
    spawn(world, "app", port), spawn(world, "app", port)
    eventually(lambda: len(agents(port)) == 2)
    rows = ask(port, "get_worker_topology")
    assert {row["appName"] for row in rows} == {APP_NAME}

    def tree(row, **params):
        return ask(port, "get_component_tree", sessionId=row["appWorkerId"], **params)["tree"]

    first, second = (tree(row, depth=2) for row in rows)
    assert not set(outline(first)) & set(outline(second))
    assert len(first["items"]) >= 3 and not any("items" in item for item in first["items"])
    assert outline(tree(rows[0], depth=-1)) == outline(first)
    assert outline(tree(rows[0], depth=1)) == outline(first)[:1]
    assert tree(rows[0], depth=1, rootId=first["items"][1]["id"]) == first["items"][1]
