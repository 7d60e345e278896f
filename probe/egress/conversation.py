"""Serves the HTTP requests of one connection: searches each, then answers or forwards it."""

import socket
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from probe.egress import http1, streams, tunnels
from probe.egress.answers import GuardedRelay, Relay
from probe.egress.forwarding import Client, Destination, forward, origin_form, rewritten
from probe.egress.http1 import Head, Unreadable
from probe.egress.inspection import Inspection, Search
from probe.egress.journal import Journal, Visit
from probe.egress.policy import Policy
from probe.egress.replies import Answer, Replies, refusal
from probe.egress.streams import READ, Ending, Stream
from probe.egress.upstreams import Unreachable
from receipts.codes import Code

#: Characters of a request's target and body that the private report keeps.
_SHOWN = 200
#: What is still searched of a stream that cannot be read: bytes, and seconds of silence.
_LEFTOVER, _QUIET = 1024 * 1024, 0.2


class Service(NamedTuple):
    """How a host is served. With neither `replies` nor `dial`, every request gets 503."""

    visit: Visit
    policy: Policy
    #: The position of the `attempt` allowance that excuses what cannot be read.
    excuse: int | None
    replies: Replies | None
    dial: Callable[[], socket.socket] | None
    destination: Destination


class Conversation:
    def __init__(self, stream: Stream, service: Service, journal: Journal, ending: Ending) -> None:
        self.client = Client(stream)
        self._service, self._visit, self._policy = service, service.visit, service.policy
        self._journal, self._ending = journal, ending
        self._upstream: Stream | None = None
        self._reported: set[str] = set()

    def hold(self) -> None:
        client = self.client
        try:
            while (head := self._next_head()) and self._serve(head):
                pass
        finally:
            self._hang_up_upstream()
        # Whatever else it has sent goes nowhere, and is still searched.
        self._service = self._service._replace(dial=None, replies=None)
        while client.requests.events and (head := self._next_head()):
            self._serve(head)
        if client.flaw or client.requests.in_message:
            self._give_up()
        streams.flush(client.stream, self._ending)

    def _next_head(self) -> Head | None:
        events = self.client.requests.events
        while not events and self._receive():
            pass
        head = events.popleft() if events else None
        return head if isinstance(head, Head) else None

    def _receive(self) -> bool:
        """Wait for more from the child. Once the run has ended, its end is sure to come."""
        client = self.client
        if not client.finished:
            streams.flush(client.stream, self._ending)
            streams.wait({client.stream: READ}, None)
            client.receive()
            return True
        return False

    def _serve(self, head: Head) -> bool:
        """Returns whether the connection may carry another request."""
        self._visit = self._visit._replace(step=self._journal.step)
        inspection = Inspection(head, self._policy, self._alarm("a request to"))
        if head.tokens(b"expect") == [b"100-continue"]:
            self.client.stream.write(http1.answer_head(100, []))
        trouble, passes_on_close = "", False
        if self._service.dial:
            custody = self._service.destination.custody
            relay = GuardedRelay(head, custody) if custody else Relay(head.word)
            earlier = self._upstream
            trouble, used = self._forward(head, inspection, relay)
            if relay.head:
                return self._conclude(head, inspection, relay)
            # An upstream may close an idle connection just as a request comes. Clients know
            # what to do about that, but not about a 502.
            passes_on_close = used is not None and used is earlier and not inspection.stopped
        self._read_to_end(inspection)
        answer, outcome = self._own_answer(head, inspection, trouble)
        if passes_on_close:
            self._record(head, inspection, trouble)
            return False
        self._record(head, inspection, outcome, answer.status in (404, 503))
        keep_alive = head.keep_alive and inspection.ended and not head.is_websocket
        self.client.stream.write(answer.encode(head.word, keep_alive))
        streams.flush(self.client.stream, self._ending)
        return keep_alive

    def _own_answer(self, head: Head, inspection: Inspection, trouble: str) -> tuple[Answer, str]:
        service, count = self._service, partial(self._journal.count, self._visit)
        declared = service.replies or service.dial
        if inspection.wrong:
            reason = "this request holds a secret that the host may not have"
            return refusal(403 if declared else 503, reason), "stopped"
        if inspection.unreadable:
            return refusal(415 if declared else 503, inspection.unreadable), "not read"
        if trouble:
            return refusal(502, trouble), f"502, {trouble}"
        count("requests")
        if not service.replies:
            return refusal(503, "the run answers for this host, and has no reply"), "503"
        self._journal.delivered(self._visit, inspection.secrets)
        if found := service.replies.find(head.word, origin_form(head.rest)):
            return found, str(found.status)
        count("unmatched")
        return refusal(404, "no reply of the plan matches this request"), "404, no reply matches"

    def _forward(
        self, head: Head, inspection: Inspection, relay: Relay
    ) -> tuple[str, Stream | None]:
        """Returns what went wrong, in case no answer came, and the upstream that was used."""
        began, upstream = False, None

        def start() -> Stream:
            nonlocal began, upstream
            self._journal.count(self._visit, "requests")
            began = True
            upstream = self._connected()
            self._journal.delivered(self._visit, inspection.secrets)
            upstream.write(rewritten(head, self._service.destination))
            return upstream

        trouble = "the upstream gave no answer"
        try:
            forward(self.client, head, inspection, relay, start, self._ending)
        except Unreachable as error:
            trouble = str(error)
        except Unreadable:
            trouble = "the upstream's answer could not be read"
        if upstream:
            self._journal.delivered(self._visit, inspection.secrets - inspection.wrong)
        if began and not relay.head:
            self._journal.count(self._visit, "failed")
        if not (relay.done and inspection.ended and not inspection.stopped):
            relay.reusable = False
            self._hang_up_upstream()
        return trouble, upstream

    def _connected(self) -> Stream:
        # An idle upstream has nothing to say, unless it has closed.
        if self._upstream and (self._upstream.unsent or self._upstream.read() is not None):
            self._hang_up_upstream()
        if not self._upstream:
            assert self._service.dial is not None
            self._upstream = Stream(self._service.dial())
        if self._ending.is_set:
            raise Unreachable("the run ended first")
        return self._upstream

    def _conclude(self, head: Head, inspection: Inspection, relay: Relay) -> bool:
        """The upstream has answered, though perhaps before the request was over."""
        assert relay.head is not None
        if not inspection.ended:
            streams.flush(self.client.stream, self._ending)
            self._read_to_end(inspection, patient=relay.done)
        self._record(
            head, inspection, "stopped" if inspection.stopped else relay.head.word.decode()
        )
        if relay.upgraded is not None:
            if self.client.requests.upgraded is not None:
                assert self._upstream is not None
                self._carry_websocket(self._upstream, relay.upgraded)
            return False
        return relay.reusable and head.keep_alive and not head.is_websocket

    def _read_to_end(self, inspection: Inspection, patient: bool = True) -> None:
        """Search the rest of a body that goes nowhere."""
        if not patient:  # Its answer was cut short, so the child must learn that first.
            self.client.stream.finish_writing()
        while True:
            self.client.pass_body_to(inspection)
            inspection.release()
            if inspection.ended or not self._receive():
                return

    def _carry_websocket(self, upstream: Stream, early: bytes) -> None:
        visit, custody = self._visit, self._service.destination.custody
        alarm, seen = self._alarm("a WebSocket message to"), set[str]()
        outward, inward = Search(self._policy, seen.update), bytearray()

        def accepts(message: bytes) -> bool:
            outward.feed(message)
            if wrong := seen - self._policy.welcome:
                alarm(wrong)
                self._journal.count(visit, "refused")
            else:
                self._journal.delivered(visit, seen)
            return not wrong

        def without_key(data: bytes) -> bytes | None:
            if custody:
                inward[:] = inward[-custody.finder.reach(data) :] + data
            return None if custody and custody.finder.leaks(bytes(inward)) else data

        passing = tunnels.Messages(accepts).passing if self._policy.finder.longest else bytes
        try:
            first, reply = passing(self.client.requests.upgraded or b""), without_key(early)
            if first is not None and reply is not None:
                upstream.write(first)
                self.client.stream.write(reply)
                tunnels.carry(self.client.stream, upstream, self._ending, passing, without_key)
                while self._ending.is_set and (rest := self.client.stream.read()):
                    if passing(rest) is None:
                        break
        except Unreadable as error:
            self._journal.unread(visit, str(error), self._service.excuse)
        if seen:
            self._journal.contact(visit, "in a WebSocket", seen)

    def _record(
        self, head: Head, inspection: Inspection, outcome: str, with_body: bool = False
    ) -> None:
        journal, visit = self._journal, self._visit
        if inspection.wrong:
            journal.count(visit, "refused")
        elif inspection.unreadable:
            journal.unread(visit, inspection.unreadable, self._service.excuse)
        elif inspection.incomplete and self._service.dial:
            detail = f"a body for {visit.target} was searched in part: {inspection.incomplete}"
            journal.report(visit.fault(Code.SECRET_SCAN_INCOMPLETE, detail))
        request = f"{head.word.decode()} {self._shown(origin_form(head.rest), inspection)}"
        excerpt = self._shown(inspection.start, inspection) if with_body else ""
        journal.contact(visit, outcome, inspection.secrets, request, excerpt)

    def _shown(self, data: bytes, inspection: Inspection) -> str:
        text = data.decode(errors="replace")
        return (self._policy.finder.mask(text) if inspection.secrets else text)[:_SHOWN]

    def _give_up(self) -> None:
        """Search what cannot be read as it stands, and say that it was not checked."""
        client, found = self.client, set[str]()
        search, room = Search(self._policy, found.update), _LEFTOVER
        search.feed(client.requests.loose)
        if client.flaw:
            status = 431 if client.flaw == http1.TOO_LARGE else 400
            client.stream.write(refusal(status, client.flaw).encode(b"", False))
            while room > 0 and streams.wait({client.stream: READ}, None, _QUIET):
                if (data := client.stream.read()) == b"":
                    break
                search.feed(data or b"")
                room -= len(data or b" ")
            self._journal.unread(self._visit, client.flaw, self._service.excuse)
        self._alarm("a stream to")(found - self._policy.welcome - self._reported)
        self._journal.contact(self._visit, "not read" if client.flaw else "cut short", found)

    def _alarm(self, where: str) -> Callable[[set[str]], None]:
        def report(secrets: set[str]) -> None:
            self._reported |= secrets
            self._journal.misdirected(self._visit, secrets, where, Code.SECRET_SENT)

        return report

    def _hang_up_upstream(self) -> None:
        if self._upstream:
            self._upstream.socket.close()
            self._upstream = None
