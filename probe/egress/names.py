"""Answers the children's DNS queries, and gives each name that may be called an address."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network
from itertools import dropwhile

import dns.exception
import dns.flags
import dns.message
import dns.rrset
from dns.rcode import Rcode
from dns.rdatatype import RdataType

from probe.egress import system_names
from probe.egress.journal import Journal, Visit
from probe.egress.policy import Policy
from probe.egress.routes import UNKNOWN, Route, Routes
from probe.rules.addresses import Address
from probe.rules.hosts import is_plain, normal
from probe.rules.traffic import Query, pack_answer
from probe.runtime.faults import Fault
from receipts.codes import Code

#: Set aside for benchmarks by RFC 2544, so no real host has one of these.
ADDRESSES = IPv4Network("198.18.0.0/15")
#: Names that get an address. Any further one is denied.
MAX_NAMES = 4096
#: Queries that may be waiting for a real resolver, and for how many seconds.
MAX_FORWARDED, FORWARD_SECONDS = 64, 5.0
_TTL = 300


class Names:
    """Use it on the main thread only."""

    def __init__(
        self,
        answers: socket.socket,
        routes: Routes,
        journal: Journal,
        policy_of: Callable[[str | None], Policy],
    ) -> None:
        #: The names whose look-up an allowance for the resolver has excused, with its position.
        self.excused: dict[str, int] = {}
        self._answers, self._routes, self._journal = answers, routes, journal
        self._policy_of = policy_of
        self._search = system_names.read_search_list()
        self._addresses: dict[str, str] = {}
        self._asked: set[str] = set()
        self._last: dict[int, object] = {}
        self._forwarding = threading.Semaphore(MAX_FORWARDED)

    def hear(self, actor: str, query: Query) -> None:
        try:
            message = dns.message.from_wire(query.data)
            (question,) = message.question
            response = dns.message.make_response(message, recursion_available=True)
        except (dns.exception.DNSException, ValueError):
            self._not_a_query(actor, query)
            return
        written = normal(question.name.to_text(omit_final_dot=True))
        name = self._host_in(written)
        route = self._routes.find(name)
        policy = self._policy_of(route.table)
        secrets, shown = policy.in_name(name)
        secrets |= policy.in_name(b".".join(question.name.labels).decode("latin-1"))[0]
        job, program, span = query.caller
        visit = Visit(actor, program, shown, None, route.table, self._journal.step, span)
        # A resolver asks for both families of address, and tries again in its search domains.
        gist = (visit, name, secrets, query.resolver.allowance)
        is_news, self._last[job] = self._last.get(job) != gist, gist
        wrong = secrets - policy.welcome
        forwards = query.resolver.reachable and route == UNKNOWN and not self._routes.sinkhole
        address = None if wrong or forwards else self._address_for(name, route)
        if is_news and not self._is_our_reverse(written):
            self._judge(visit, name, query, route, wrong, address)
            outcome = "passed on" if forwards and not wrong else "answered" if address else "denied"
            self._journal.contact(visit, outcome, secrets)
            self._journal.delivered(visit, () if wrong else secrets)
        if forwards and not wrong:
            self._forward(query)
            return
        if not address:
            response.set_rcode(Rcode.NXDOMAIN)
        elif question.rdtype == RdataType.A:
            response.answer.append(dns.rrset.from_text(question.name, _TTL, "IN", "A", address))
        self._send(query, response.to_wire(), {address: name} if address else {})

    def _host_in(self, written: str) -> str:
        """Without a search domain, and without the labels of a service, such as `_443._https`."""
        name = ".".join(dropwhile(lambda label: label.startswith("_"), written.split(".")))
        name = self._search.meant(
            name or written, self._asked, lambda bare: self._routes.find(bare) != UNKNOWN
        )
        if len(self._asked) < MAX_NAMES:
            self._asked.add(name)
        return name

    def _address_for(self, name: str, route: Route) -> str | None:
        wanted = self._routes.answers_all or route.connect is not None
        if not wanted or not is_plain(name) or name.endswith(".arpa"):
            return None
        if name not in self._addresses and len(self._addresses) < MAX_NAMES:
            self._addresses[name] = str(ADDRESSES[len(self._addresses) + 1])
        return self._addresses.get(name)

    def _is_our_reverse(self, written: str) -> bool:
        """Whether it asks for the name of an address that we gave out."""
        *parts, zone = written.split(".", 4)
        return zone == "in-addr.arpa" and ".".join(parts[::-1]) in self._addresses.values()

    def _judge(
        self,
        visit: Visit,
        name: str,
        query: Query,
        route: Route,
        wrong: set[str],
        address: str | None,
    ) -> None:
        journal, for_resolver = self._journal, query.resolver.allowance
        if wrong:
            # A plan that knows nothing of names passed with this before, and must go on passing.
            lenient = for_resolver is not None and not self._routes.has_names
            code = Code.SECRET_IN_LOOKUP if lenient else Code.SECRET_SENT
            journal.misdirected(visit, wrong, "a look-up of", code)
        if route.table or route.connect is not None:
            if not address and not wrong:
                detail = f"{visit.program} looked up more than the limit of {MAX_NAMES:,} names"
                journal.report(visit.fault(Code.NETWORK_DENIED, detail))
        elif route.attempt is not None:
            journal.use(route.attempt)
        elif for_resolver is not None:
            journal.use(for_resolver)
            if address:
                self.excused[name] = for_resolver
        else:
            journal.deny(visit, "lookup")

    def _not_a_query(self, actor: str, query: Query) -> None:
        resolver = query.resolver
        if resolver.allowance is not None:
            self._journal.use(resolver.allowance)
            return
        target = str(Address("ip", resolver.host, 53))
        fault = Fault(Code.NETWORK_DENIED, actor, place=resolver.place, target=target)
        _, program, span = query.caller
        self._journal.report(fault._replace(operation="send", program=program, span=span))

    def _forward(self, query: Query) -> None:
        """Ask the resolver that the plan allows. With no answer, the child tries again."""
        import dns.query

        def ask() -> None:
            exchange = dns.query.udp if query.ticket[0] else dns.query.tcp
            try:
                with suppress(OSError, EOFError, dns.exception.DNSException):
                    message = dns.message.from_wire(query.data)
                    answer = exchange(message, query.resolver.host, timeout=FORWARD_SECONDS)
                    self._send(query, answer.wire or answer.to_wire(), {})
            finally:
                self._forwarding.release()

        if self._forwarding.acquire(blocking=False):
            threading.Thread(target=ask, daemon=True).start()

    def _send(self, query: Query, data: bytes, names: dict[str, str]) -> None:
        """It never waits, because the warden may be waiting for us. A resolver asks again."""
        with suppress(OSError):
            self._answers.send(pack_answer(query.ticket, data, names), socket.MSG_DONTWAIT)
