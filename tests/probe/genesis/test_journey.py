"""The journey against a scripted server. No socket is opened."""

import json

import httpx2
import pytest

from children.profile import APP_NAME
from probe.clients.replies import Secrets
from probe.clients.streamable import HttpServer
from probe.genesis import journey
from probe.secrets.finder import Finder
from receipts.codes import Code
from receipts.proof import TOOLS

SERVER = HttpServer(
    "http://127.0.0.1/mcp", None, lambda: None, Secrets(lambda: Finder({}), print, print)
)
WORKER = {"appName": APP_NAME, "appWorkerId": "one"}


def structured(**content):
    return {"content": [], "structuredContent": content}


def listing(*names):
    return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names]}


@pytest.fixture(autouse=True)
def results(monkeypatch):
    """The server's result for each method or tool. They begin as the profile wants them."""
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "scripted", "version": "1"}}
    given = {
        "initialize": about | {"protocolVersion": "2025-06-18"},
        "tools/list": listing(*TOOLS),
        "healthcheck": structured(status="healthy"),
        "get_worker_topology": structured(result=[WORKER]),
        "get_component_tree": structured(tree={"className": "A", "items": [{"className": "B"}]}),
    }

    async def respond(_, request):
        if "id" not in (asked := json.loads(request.content or "{}")):
            return httpx2.Response(202 if request.method == "POST" else 405)
        name = asked["params"]["name"] if asked["method"] == "tools/call" else asked["method"]
        refusal = {"error": {"code": -32601, "message": "no such method"}}
        answer = {"result": given[name]} if name in given else refusal
        return httpx2.Response(200, json={"jsonrpc": "2.0", "id": asked["id"], **answer})

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", respond)
    return given


def failure():
    with pytest.raises(journey.JourneyError) as caught:
        journey.take(SERVER, "test", 60)
    return caught.value.code, str(caught.value)


def test_a_server_that_keeps_the_profile_gives_its_outline():
    assert journey.take(SERVER, "test", 60) == ["A", "B"]


def test_a_tool_beyond_the_profile_fails_the_journey(results):
    results["tools/list"] = listing(*TOOLS, "erase")
    code, detail = failure()
    assert code == Code.TOOL_PROFILE_MISMATCH and "'erase'" in detail


@pytest.mark.parametrize(
    "result", [structured(status="healthy") | {"isError": True}, {"content": []}]
)
def test_an_error_or_a_result_without_structure_fails_its_step(results, result):
    results["healthcheck"] = result
    detail = "healthcheck: the call gave an error or no structured result"
    assert failure() == (Code.STEP_FAILED, detail)


@pytest.mark.parametrize("count", [0, 2])
def test_a_wrong_number_of_workers_is_named(results, count):
    results["get_worker_topology"] = structured(result=[WORKER] * count)
    assert failure() == (Code.TOPOLOGY_MISMATCH, f"get_worker_topology: {count} workers, not one")


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (TimeoutError(), "the server did not answer in time"),
        (httpx2.ConnectError("refused"), "the server cannot be reached"),
    ],
)
def test_a_silent_or_absent_server_is_called_that(error, reason):
    explained = journey._Walk().explain(ExceptionGroup("tasks", [error]))
    assert isinstance(explained, journey.JourneyError)
    assert (explained.code, str(explained)) == (Code.STEP_FAILED, f"connect: {reason}")
