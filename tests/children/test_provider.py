import hashlib
import http.client
import threading

import orjson
import pytest

from children.provider.__main__ import Server
from children.provider.script import Script

SCRIPT = [
    {"when": "list", "do": [{"shell": "ls"}, {"say": "saw {result}"}]},
    {"do": [{"say": "anything"}]},
]


@pytest.fixture
def post():
    def send(path, body, key="made-up"):
        connection = http.client.HTTPConnection(*server.server_address)
        connection.request("POST", path, orjson.dumps(body), {"x-api-key": key})
        with connection.getresponse() as response:
            return response.status, orjson.loads(response.read())

    with Server(Script(SCRIPT), hashlib.sha256(b"made-up").hexdigest()) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield send
        server.shutdown()


def test_a_turn_follows_its_reply_on_the_messages_wire(post):
    messages = [{"role": "user", "content": "list them"}]
    [call] = post("/v1/messages?beta=true", {"messages": messages})[1]["content"]
    assert (call["name"], call["input"]) == ("Bash", {"command": "ls"})
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "a.txt"}
    messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    assert post("/v1/messages", {"messages": messages})[1]["content"][0]["text"] == "saw a.txt"


def test_a_reply_is_used_once_but_a_retry_gets_it_again(post):
    answers = [post("/v1/responses", {"input": text}) for text in ("one", "one", "two")]
    assert [status for status, _ in answers] == [200, 200, 400]
    assert answers[1][1]["output"][0]["content"][0]["text"] == "anything"
    assert "no unused reply" in answers[2][1]["error"]["message"]


def test_other_requests_are_refused(post):
    assert post("/v1/responses", {"input": "list"}, key="placeholder")[0] == 401
    assert post("/v1/other", {"input": "list"})[0] == 404
    stray = {"type": "function_call_output", "call_id": "call_9_0_x", "output": ""}
    assert {post("/v1/responses", b)[0] for b in ([], {"input": 1}, {"input": [stray]})} == {400}
