"""When an app has finished building its tree, as told by a bridge that the test scripts."""

import threading

import orjson
import pytest
from websockets.sync.server import serve

from children import profile
from children.link import Link
from probe.genesis import worker

pytestmark = pytest.mark.namespace

BARE, ROW = ["Viewport"], worker.LAST_CLASS["bigdata"]


@pytest.fixture
def bridge():
    """Each look takes the next of its `outlines`. A number stands for that many workers."""
    outlines = []

    def answer(connection):
        if orjson.loads(connection.recv())["method"] == "get_component_tree":
            root, *items = ({"className": name} for name in outlines.pop(0))
            result = {"tree": root | {"items": items}}
        else:
            workers = outlines.pop(0) if isinstance(outlines[0], int) else 1
            result = [{"appName": profile.APP_NAME, "appWorkerId": "w"}] * workers
        connection.send(orjson.dumps({"result": result}))

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        yield Link(port=server.socket.getsockname()[1], token="made-up"), outlines


@pytest.mark.parametrize(
    ("app", "looks"),
    [
        ("embedded", [0, BARE]),
        ("bigdata", [0, BARE, BARE, [*BARE, ROW], [*BARE, ROW, ROW], [*BARE, ROW, ROW]]),
    ],
)
def test_the_wait_ends_with_the_look_that_shows_the_layout_finished(bridge, app, looks):
    link, outlines = bridge
    outlines += [*looks, BARE]
    assert worker.await_layout(link, app, 60)
    assert outlines == [BARE]


def test_a_layout_that_is_unfinished_when_time_is_up(bridge):
    link, outlines = bridge
    outlines.append(BARE)
    assert not worker.await_layout(link, "bigdata", 0)


def test_two_workers_are_never_a_choice(bridge):
    link, outlines = bridge
    outlines.append(2)
    with pytest.raises(worker.NotOneWorker):
        worker.read(link)
