"""Which message is the answer, and which secrets a reply holds."""

import gzip
import json

import pytest

from probe.clients.exchange import Exchange
from probe.clients.http import fetch
from probe.clients.replies import ReplyScanner, Secrets, decode
from probe.clients.streamable import HttpServer, HttpSession
from probe.secrets.finder import Finder

SECRET = "made-up-secret-4f9a1c77"
ESCAPED = "".join(f"\\u{ord(letter):04x}" for letter in SECRET)


@pytest.mark.parametrize(
    ("message", "answers"),
    [
        ({"id": 1}, True),
        ({"id": "1"}, True),
        ({"id": 2}, False),
        ({"id": True}, False),
        ({"id": 1.5}, False),
        ({"id": 1, "method": "ping"}, False),
    ],
)
def test_only_a_reply_with_the_requests_id_answers_it_and_only_once(message, answers):
    exchange = Exchange()
    assert not exchange.is_answer(message)
    exchange.sent({"id": 1, "method": "tools/call"})
    assert exchange.received(message) is answers
    assert not exchange.received(message)
    assert exchange.answers == ({"tools/call": message} if answers else {})


@pytest.mark.parametrize("shape", ["@", {"a": [1, "@"]}, {"@": None}])
def test_a_secret_behind_the_escapes_of_json_is_found_once(shape):
    found = []
    secrets = Secrets(lambda: Finder({"key": SECRET}), lambda *leak: found.append(leak), print)
    scanner, text = ReplyScanner(secrets), json.dumps(shape).replace("@", ESCAPED).encode()
    scanner.feed(text)
    scanner.feed(b"")
    scanner.decode(text)
    assert found == [("key", 1)]


def test_a_secret_in_a_header_or_at_the_very_end_is_found():
    found = []
    secrets = Secrets(lambda: Finder({"key": SECRET}), lambda *leak: found.append(leak), print)
    scanner = ReplyScanner(secrets, f"Cookie: {SECRET}\n".encode())
    assert found == [("key", 1)]
    scanner.feed(SECRET.encode())
    scanner.feed(b"")
    assert found == [("key", 1)] * 2


@pytest.mark.parametrize("damaged", [False, True])
def test_only_a_reply_that_cannot_be_searched_is_warned_of_and_only_once(damaged):
    reasons, packed = [], gzip.compress(b"text")
    scanner = ReplyScanner(Secrets(lambda: Finder({"key": SECRET}), print, reasons.append))
    scanner.feed(packed[:-8] + bytes(8) if damaged else packed)
    scanner.feed(b"")
    assert len(reasons) == damaged


def test_half_a_surrogate_pair_is_replaced():
    assert decode(rb'"a\ud83d"') == "a\ufffd"


@pytest.mark.namespace
def test_a_strangers_listener_is_not_even_called(stranger):
    url, objection = f"http://127.0.0.1:{stranger.listen()}/", lambda: "a stranger's"
    assert fetch("GET", url, {}, None, objection) == "a stranger's"
    secrets = Secrets(lambda: Finder({}), print, print)
    session = HttpSession(HttpServer(url, None, objection, secrets))
    assert (session.connect(), session.problem) == (False, "a stranger's")
    assert stranger.heard() is None
