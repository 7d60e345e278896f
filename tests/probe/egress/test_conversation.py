"""One connection, with the test playing both the child and the upstream, byte by byte."""

import socket
import threading
from contextlib import closing, suppress
from unittest.mock import create_autospec

import pytest

from probe.egress.conversation import Conversation, Service
from probe.egress.forwarding import Client, Destination
from probe.egress.inspection import HOLD
from probe.egress.journal import Journal, Visit
from probe.egress.policy import Policy
from probe.egress.streams import Ending, Stream

SECRET = b"made-up-secret-0123456789"
GET, OK = b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#: Only a test that fails waits so long.
PATIENCE = 10


def post(length):
    return b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % length


class Scene:
    def __init__(self):
        (self.child, self._near), (self.upstream, self._far) = (socket.socketpair() for _ in "ab")
        self.journal, self.ending = create_autospec(Journal, instance=True), Ending()
        self.before_dialing, self.errors = lambda: None, []
        for end in (self.child, self.upstream):
            end.settimeout(PATIENCE)
        visit = Visit("child", "program", "api.test", 80, "api", None, 0)
        policy = Policy({"key": SECRET.decode()}, {}, [])
        service = Service(
            visit, policy, None, None, self._dial, Destination(b"api.test", b"", None)
        )
        self._thread = threading.Thread(target=self._hold, args=[service], daemon=True)
        self._thread.start()

    def _dial(self):
        self.before_dialing()
        return self._far

    def _hold(self, service):
        try:
            with closing(Stream(self._near)) as stream:
                Conversation(stream, service, self.journal, self.ending).hold()
        except Exception as error:
            self.errors.append(error)

    def ends(self):
        self._thread.join(PATIENCE)
        return not self._thread.is_alive() and not self.errors

    def exchange(self, request, answer):
        """What the upstream got, and what the child then got."""
        self.child.sendall(request)
        got = self.upstream.recv(999)
        self.upstream.sendall(answer)
        return got, self.child.recv(999)

    def upload(self, data):
        """Returns once the upstream has had the start of it."""
        sender = threading.Thread(target=self.child.sendall, args=[data], daemon=True)
        sender.start()
        got = 0
        while got < len(data) - HOLD - 100:
            got += len(self.upstream.recv(1 << 20))
        sender.join()

    def close(self):
        for end in (self.child, self.upstream, self._far):
            end.close()


@pytest.fixture
def scene():
    with closing(Scene()) as made:
        yield made


def test_a_request_is_answered_though_garbage_follows_it(scene):
    got, answer = scene.exchange(GET + b"PING\r\n", OK)
    assert got == b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n" and answer.startswith(OK)
    assert scene.ends() and scene.journal.unread.called


def test_either_side_s_wish_to_close_is_passed_on(scene):
    got, _ = scene.exchange(b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n", OK)
    assert got.endswith(b"Connection: close\r\n\r\n") and scene.ends()
    with closing(Scene()) as other:
        other.exchange(GET, OK.replace(b"Content", b"Connection: close\r\nContent"))
        assert other.ends()


def test_a_refused_upgrade_ends_the_connection(scene):
    got, answer = scene.exchange(GET[:-2] + UPGRADE, OK)
    assert got.endswith(UPGRADE) and answer == OK and scene.ends()


def test_an_upgrade_that_nobody_asked_for_opens_no_tunnel(scene):
    scene.exchange(GET, b"HTTP/1.1 101 Switching Protocols\r\n" + UPGRADE)
    assert scene.ends()


def test_the_rest_of_a_body_is_searched_after_an_early_answer(scene):
    scene.upload(post(2 * HOLD + len(SECRET)) + b"x" * 2 * HOLD)
    scene.upstream.sendall(OK)
    assert scene.child.recv(999) == OK
    with suppress(BrokenPipeError):
        scene.child.sendall(SECRET)
    assert scene.ends() and scene.journal.misdirected.call_args_list[0].args[1] == {"key"}
    scene.journal.count.assert_any_call(scene.journal.count.call_args.args[0], "refused")


def test_a_request_that_is_cut_off_on_a_kept_connection_gets_403(scene):
    scene.exchange(GET, OK)
    scene.upload(post(2 * HOLD + len(SECRET)) + b"x" * 2 * HOLD)
    scene.child.sendall(SECRET)
    assert scene.child.recv(999).startswith(b"HTTP/1.1 403")


def test_a_child_that_leaves_in_the_middle_of_its_request_frees_the_connection(scene):
    scene.child.sendall(post(9) + b"part")
    scene.child.close()
    assert scene.ends()


def test_a_child_that_leaves_in_the_middle_of_an_endless_answer_frees_the_upstream(scene):
    scene.exchange(GET, b"HTTP/1.1 200 OK\r\n\r\n")
    scene.child.close()
    assert scene.upstream.recv(1) == b""
    scene.upstream.sendall(b"more")
    assert scene.ends()


def test_nothing_leaves_once_the_run_has_ended(scene):
    scene.before_dialing = scene.ending.set
    scene.child.sendall(GET)
    scene.child.shutdown(socket.SHUT_WR)
    assert scene.ends() and scene.upstream.recv(999) == b""


def test_silence_is_not_the_end_of_a_connection():
    near, far = socket.socketpair()
    with near, far:
        (client := Client(Stream(near))).receive()
        assert not client.finished
