"""Sessions on pipes, with a server that is a script in the test's own process."""

import json
import os

import pytest
from mcp import MCPError

from probe.clients import tools
from probe.clients.plain import PlainSession
from probe.clients.replies import Secrets
from probe.clients.session import Broken
from probe.secrets.finder import Finder

ABOUT = {"capabilities": {"tools": {}}, "serverInfo": {"name": "scripted", "version": "1"}}
HELLO = {"result": ABOUT | {"protocolVersion": "2025-03-26"}}
REFUSAL = {"error": {"code": -32601, "message": "no such method"}}


class Scripted(PlainSession):
    """Each request takes the next of `answers`. One that is a function is called for the answer."""

    def __init__(self):
        super().__init__(Secrets(lambda: Finder({}), print, print), print)
        self.answers, self.asked = [], []

    def _send(self, text):
        request = json.loads(text)
        if "id" in request:
            self.asked.append(request["method"])
        super()._send(text)
        if "id" in request:
            answer = self.answers.pop(0)
            if answer := answer() if callable(answer) else answer:
                reply = {"jsonrpc": "2.0", "id": request["id"], **answer}
                self.receive(f"{json.dumps(reply)}\n".encode())

    def stop_reading(self):
        with open(os.devnull) as null:
            os.dup2(null.fileno(), self.their_stdin, inheritable=False)

    def exit(self):
        self.stop_reading()
        self.receive(b"")


@pytest.fixture
def session():
    made = Scripted()
    yield made
    made.close()
    made.exit()
    if made._ended:
        made._ended.result(60)
    os.close(made.their_stdin)
    os.close(made._stdin)


def test_a_server_that_refuses_both_handshakes_is_not_greeted(session):
    session.answers = [REFUSAL, REFUSAL]
    with pytest.raises(Broken):
        session.greet()
    assert session.problem == "it refused the handshake"


def test_a_server_that_stops_reading_during_the_handshake_is_not_greeted(session):
    session.answers = [lambda: session.stop_reading() or HELLO]
    with pytest.raises(Broken):
        session.greet()
    assert session.problem == "it closed its input"


def test_a_refused_first_page_means_that_there_is_no_such_list(session):
    session.answers = [REFUSAL]
    assert session.listed("tools/list", "tools", 10) is None


@pytest.mark.parametrize(
    "answers",
    [
        [{"result": {"tools": [{"name": "read"}], "nextCursor": "more"}}, REFUSAL],
        [{"result": {"tools": {}}}],
        [{"result": {"tools": [{"name": "read"}, "erase"]}}],
    ],
)
def test_a_list_with_a_refused_or_misshapen_page_is_no_list(session, answers):
    session.answers = list(answers)
    with pytest.raises(Broken):
        session.listed("tools/list", "tools", 10)
    assert session.problem == "its answer to tools/list is no list of tools"


def test_a_server_that_exits_at_the_handshake_gets_no_second_one(session):
    session.answers = [session.exit]
    assert session.may_retry
    assert not session.connect()
    assert not session.may_retry
    assert (session.asked, session.problem) == (["initialize"], "it closed its output")


def test_a_session_that_breaks_after_its_handshake_gets_no_second_one(session):
    def closed():
        session.stop_reading()
        raise BrokenPipeError

    session.answers = [HELLO, closed]
    assert session.connect()
    with pytest.raises((Broken, MCPError)):
        session.use(lambda client: tools.list_names(client, session.exchange))
    session._ended.result(60)
    assert session.asked == ["initialize", "tools/list"]
