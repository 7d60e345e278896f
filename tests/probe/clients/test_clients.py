"""The MCP clients alone, against a server that bends the protocol."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from mcp import MCPError

from probe.clients import stdio, tools
from probe.clients.replies import Secrets
from probe.clients.session import Broken
from probe.clients.streamable import HttpServer, HttpSession
from probe.genesis.journey import JourneyError
from probe.live.answer import answer
from probe.secrets.finder import Finder
from tests.support.needs import SERVERS

pytestmark = pytest.mark.namespace

UNRULY = [sys.executable, "-I", "-S", str(SERVERS / "unruly.py")]
NO_SECRETS = Secrets(lambda: Finder({}), print, print)
FRAMINGS = ["stdio", "json", "events"]


class Peer:
    """The server, and a session with it. Work that hangs fails the test."""

    def __init__(self, folder):
        self.folder, self.pool = folder, ThreadPoolExecutor(1)

    def start(self, framing, *habits):
        options = {"cwd": self.folder, "stdout": subprocess.PIPE}
        if framing == "stdio":
            self.session = stdio.StdioSession(NO_SECRETS, lambda _: None)
            options["stdin"] = self.session.their_stdin
            self.process = subprocess.Popen([*UNRULY, "stdio", *habits], **options)
            threading.Thread(target=self.pump, daemon=True).start()
        else:
            self.process = subprocess.Popen([*UNRULY, "0", framing, *habits], **options)
            with self.process.stdout as output:
                self.url = f"http://127.0.0.1:{int(output.readline())}/mcp"
            self.session = HttpSession(HttpServer(self.url, None, lambda: None, NO_SECRETS))
        return self

    def pump(self):
        with self.process.stdout as output:
            for chunk in iter(output.read1, b""):
                self.session.receive(chunk)
        self.session.receive(b"")

    def use(self, work, *arguments):
        def bound(client):
            return work(client, self.session.exchange, *arguments)

        return self.pool.submit(self.session.use, bound).result(60)

    def call(self, name):
        return self.use(tools.call, name, {})

    @property
    def calls(self):
        return (self.folder / "calls").read_text().split()


@pytest.fixture
def peer(tmp_path):
    made = Peer(tmp_path)
    yield made
    made.session.close()
    made.process.kill()
    made.process.wait()
    made.pool.shutdown()


@pytest.mark.parametrize("framing", FRAMINGS)
def test_an_odd_but_readable_answer_counts(peer, framing):
    peer.start(framing)
    texts = {"surrogate": "ok \ufffd", "latin-1": "ok \ufffd", "batch": "ok", "text-id": "ok"}
    for name, text in texts.items():
        assert peer.call(name) == (False, [text], None)
    for name in ["error", "error-batch", *["resumed", "rejected"] * (framing != "stdio")]:
        assert peer.call(name)[:2] == (True, ["bad argument"])


NO_ANSWERS = ["null-id", "no-id", "other-error", "other-result", "both", "bare", "cut"]


@pytest.mark.parametrize(
    ("framing", "name"),
    [
        *((framing, name) for framing in FRAMINGS for name in NO_ANSWERS),
        *(("json", name) for name in ("crash", "no-session", "forgotten", "notice")),
        *(("stdio", name) for name in ("indented", "unended")),
        ("events", "other-event"),
    ],
)
def test_anything_else_is_no_answer_and_does_not_hang(peer, monkeypatch, framing, name):
    assert peer.start(framing).session.connect()
    monkeypatch.setattr(stdio, "SECOND_CHANCE", 0.1)
    with pytest.raises((Broken, MCPError)):
        peer.call(name)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_error_of_the_sdks_own_listing_is_not_the_calls(peer, framing):
    with pytest.raises(MCPError):
        peer.start(framing, "no-list").call("fine")


def test_an_error_that_answers_a_notification_does_not_fail_the_call(peer):
    assert peer.start("stdio", "answers-notifications").call("slow").texts == ["ok"]


@pytest.mark.parametrize("method", ["tools/call", "tools/list"])
def test_an_expired_session_is_renewed_and_no_tool_runs_twice(peer, method):
    peer.start("json", f"expires-at-{method}")
    assert peer.call("fine").texts == ["ok"]
    assert peer.use(tools.list_names) == ["read"]
    assert peer.calls == ["fine"]


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize(
    ("habits", "names"),
    [
        ("empty-cursor second-page", ["read", "erase"]),
        ("empty-cursor", ["read"]),
        ("empty-cursor refuses-cursor", ["read"]),
        ("newer", ["read", "erase"]),
        ("twice", ["read", "read"]),
    ],
)
def test_the_tool_list_is_what_the_server_sent(peer, framing, habits, names):
    assert peer.start(framing, *habits.split()).use(tools.list_names) == names


def test_the_outside_client_gives_no_answer_if_a_reply_holds_its_bearer(peer):
    with pytest.raises(JourneyError, match="sent the bearer back"):
        answer(peer.start("json", "blurts").url, "made-up-bearer-of-this-test", 60)


def test_an_open_session_is_not_opened_again(peer):
    session = peer.start("json").session
    assert session.connect()
    first = session.exchange
    assert session.connect() and session.exchange is first


def test_a_session_that_was_refused_is_not_tried_again(peer):
    session = peer.start("json").session
    refused = session.exchange
    refused.status = 401
    assert not session.connect() and session.exchange is refused


def test_a_session_that_could_not_open_is_tried_again(peer):
    objections = ["not yet"]
    server = HttpServer(peer.start("json").url, None, lambda: "".join(objections), NO_SECRETS)
    peer.session = HttpSession(server)
    with pytest.raises(Broken):
        peer.call("batch")
    assert not peer.session.connect() and peer.session.problem == "not yet"
    objections.clear()
    assert peer.session.connect()
    assert peer.call("batch") == (False, ["ok"], None)


@pytest.mark.parametrize(
    ("name", "is_named"), [("other-result", True), ("notice", False), ("batch", False)]
)
def test_only_a_reply_to_another_request_is_called_that(peer, name, is_named):
    assert peer.start("json").session.connect()
    with suppress(Broken, MCPError):
        peer.call(name)
    assert ("whose id is not the request's" in peer.session.problem) is is_named
