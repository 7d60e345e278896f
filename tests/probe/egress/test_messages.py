"""The pure parts of the gateway's HTTP: reading requests, relaying answers, and undoing codings."""

import gzip

import pytest

from probe.egress import codings, http1, tunnels
from probe.egress.answers import GuardedRelay, Relay
from probe.egress.custody import Custody
from probe.egress.http1 import End, Head, Requests, Unreadable
from probe.egress.replies import Replies
from probe.plan.host_keys import CannedReply

KEY = b"made-up-key-0123456789"
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
OFFER = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"


def read(*pieces):
    requests = Requests()
    for piece in pieces:
        requests.feed(piece)
    return requests


def why(work, *given):
    try:
        work(*given)
    except Unreadable as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    "request_",
    [
        b"GET / HTTP/1.1\r\n" + OFFER + b"Content-Length: 2\r\n\r\nhi",
        b"GET / HTTP/1.1\r\n" + OFFER + CHUNKED + b"2\r\nhi\r\n0\r\n\r\n",
        b"POST / HTTP/1.1\r\n" + OFFER + b"\r\n",
        b"GET / HTTP/1.1\r\n" + OFFER.replace(b"websocket", b"h2c") + b"\r\n",
    ],
)
def test_only_a_plain_websocket_request_changes_the_protocol(request_):
    requests = read(request_)
    head, *body, end = requests.events
    assert (requests.upgraded, head.is_websocket, end) == (None, False, End([]))
    assert body == [b"hi"] * (b"hi" in request_)
    assert head.is_chunked == (CHUNKED in request_)
    assert read(b"GET / HTTP/1.1\r\n" + OFFER + b"\r\nearly").upgraded == b"early"


def test_what_is_no_request():
    start, long = b"GET / HTTP/1.1\r\nA: ", b"x" * http1.MAX_HEAD
    assert why(read, start + long + b"\r\n\r\n") == why(read, start, long) == http1.TOO_LARGE
    assert why(read, start + long[99:] + b"\r\n\r\n") is None
    assert why(read, b"PING\r\n") == http1.NOT_HTTP
    assert "proxy" in str(why(read, b"CONNECT a.test:443 HTTP/1.1\r\n\r\n"))


def test_an_answer_passes_byte_for_byte_once_its_head_is_whole():
    relay, hints = Relay(b"GET"), b"HTTP/1.1 103 Early Hints\r\n\r\n"
    steps = [
        (hints, hints, False),
        (OK, b"", False),
        (CHUNKED, OK + CHUNKED, False),
        (b"2\r\n", b"2\r\n", False),
        (b"hi\r\n", b"hi\r\n", False),
        (b"0\r\n\r\n", b"0\r\n\r\n", True),
    ]
    assert [(data, b"".join(relay.feed(data)), relay.done) for data, _, _ in steps] == steps
    assert (relay.head.word, relay.reusable) == (b"200", True)


def guarded(method, data):
    custody = Custody()
    custody.hold(KEY.decode())
    relay = GuardedRelay(Head(method, b"/", [], True, b"1.1"), custody)
    return b"".join(relay.feed(data)), relay.done


def test_an_answer_in_custody_is_reframed_only_if_it_has_a_body():
    sized = OK + b"Content-Length: %d\r\n\r\n" % len(KEY)
    assert guarded(b"HEAD", sized) == (sized, True)
    empty = b"HTTP/1.1 204 No Content\r\n\r\n"
    assert guarded(b"GET", empty) == (empty, True)
    assert guarded(b"GET", b"HTTP/1.1 103 Early Hints\r\n\r\n" + sized + KEY) == (
        OK + CHUNKED.lower() + b"e\r\n[key withheld]\r\n0\r\n\r\n",
        True,
    )


def decoded(names, data):
    decoder = codings.Decoder(names)
    size = sum(map(len, decoder.decode(data)))
    decoder.finish()
    return size


def test_codings_have_limits():
    data = b"text"
    for _ in range(codings.MAX_CODINGS):
        data = gzip.compress(data)
    assert decoded([b"gzip"] * codings.MAX_CODINGS, data) == 4
    assert why(decoded, [b"gzip"] * (codings.MAX_CODINGS + 1), gzip.compress(data))
    assert why(decoded, [b"gzip"], data[:10] + b"\xff" * 9) == codings.DAMAGED
    bomb = gzip.compress(gzip.compress(bytes(1 << 20)) * 140)
    assert why(decoded, [b"gzip"] * 2, bomb) == codings.BOMB


@pytest.mark.parametrize(
    ("frame", "problem"),
    [
        (b"\x81\x01x", "damaged"),
        (b"\xc1\x81\0\0\0\0x", "compressed"),
        (b"\x82\xff" + (tunnels.MAX_MESSAGE + 1).to_bytes(8, "big"), "larger than 16 MiB"),
    ],
)
def test_a_websocket_frame_that_cannot_be_searched(frame, problem):
    assert problem in str(why(tunnels.Messages(lambda _: True).passing, frame))


def test_the_first_fitting_reply_is_framed_by_its_status():
    rows = [CannedReply(method="put", status=204), CannedReply(path="/a", body="hi")]
    find = Replies(rows, lambda value: value).find
    assert find(b"PUT", b"/a").encode(b"PUT", True) == b"HTTP/1.1 204 No Content\r\n\r\n"
    assert find(b"GET", b"/a?q").headers == [(b"content-type", b"text/plain; charset=utf-8")]
    assert (
        find(b"GET", b"/a").encode(b"GET", False).endswith(b"close\r\ncontent-length: 2\r\n\r\nhi")
    )
    assert find(b"GET", b"/ab") is None
