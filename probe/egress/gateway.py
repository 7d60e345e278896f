"""Takes what the observer hands over: it answers look-ups, and judges and starts connections."""

import socket
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from probe.egress import system_names, trust
from probe.egress.custody import Custody
from probe.egress.journal import Journal, Visit
from probe.egress.policy import Policy
from probe.egress.routes import UNKNOWN, Route, Routes
from probe.rules.traffic import AnswerChannel, Connection, Query, Traffic
from probe.runtime.faults import Fault, blocked, unexpected
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from receipts.codes import Code

if TYPE_CHECKING:
    from probe.egress.names import Names
    from probe.egress.server import Server

_NO_DESCRIPTOR = Fault(
    Code.EVIDENCE_UNAVAILABLE, advice="The run was short of file descriptors; raise `ulimit -n`."
)


class Gateway:
    """Use it on the main thread only. The libraries for DNS, HTTP and TLS load when needed."""

    def __init__(
        self, run: Run, gate: OpenGate, custodies: Mapping[str, Custody], env: Mapping[str, str]
    ) -> None:
        """`env` is the operator's environment, which may name a proxy."""
        self.journal = Journal(run)
        #: Until it is set, a stand-in that does not listen yet is waited for.
        self.stand_ins_ready = threading.Event()
        self._run, self._gate, self._custodies, self._env = run, gate, custodies, env
        self._routes = Routes.of(run.plan, gate.expand)
        self._names: Names | None = None
        self._policies: dict[tuple[str | None, object], Policy] = {}
        for name, custody in custodies.items():
            custody.hold(gate.secrets[str(run.plan.hosts[name].custody)].strip())
        if self._routes.answers_all:
            self._install_authority()

    def known_addresses(self) -> dict[str, str]:
        """The plan's names that a program finds in /etc/hosts, and so never looks up."""
        listed = system_names.read_sole_names().items()
        return {address: name for address, name in listed if self._routes.find(name) != UNKNOWN}

    def hear(self, event: Traffic) -> None:
        """A fault of ours must not cut short the runner's talk with the warden."""
        try:
            self._hear(event)
        except Exception as error:
            self.journal.halt(unexpected(error))

    def close(self) -> None:
        """Every process has ended. Read what they left in their connections."""
        if "_server" in vars(self):
            self._server.close()
        self.journal.close()

    def _hear(self, event: Traffic) -> None:
        match event:
            case AnswerChannel(-1) | Connection(is_stream=True, descriptor=-1):
                self.journal.halt(_NO_DESCRIPTOR)
            case AnswerChannel(descriptor):
                from probe.egress.names import Names

                answers = socket.socket(fileno=descriptor)
                self._names = Names(answers, self._routes, self.journal, self._policy_of)
            case Query(caller) if self._names:
                self._names.hear(self._run.processes.all[caller.job].name, event)
            case Connection():
                self._connect(event)

    def _connect(self, event: Connection) -> None:
        route = self._routes.find(event.name, event.port)
        if not event.is_stream:  # Only an `attempt` can cover a datagram.
            route = Route(attempt=route.attempt)
        if route == UNKNOWN and self._names:
            route = Route(attempt=self._names.excused.get(event.name))
        job, program, span = event.caller
        actor = self._run.processes.all[job].name
        shown = self._policy_of(route.table).in_name(event.name)[1]
        visit = Visit(actor, program, shown, event.port, route.table, self.journal.step, span)
        declared = route.table or route.connect is not None
        if route == UNKNOWN:
            self.journal.deny(visit, "connect" if event.is_stream else "send")
        elif not declared and route.attempt is not None:
            self.journal.use(route.attempt)
        if event.is_stream and (declared or self._routes.answers_all):
            self._server.serve(socket.socket(fileno=event.descriptor), event.name, visit, route)
            return
        self.journal.contact(visit, "denied")
        if event.is_stream:
            socket.close(event.descriptor)

    def _policy_of(self, table: str | None) -> Policy:
        """Safe from any thread. It is made anew when the run tracks a further secret."""
        if (key := (table, self._run.tracked.finder)) not in self._policies:
            self._policies[key] = self._make_policy(table)
        return self._policies[key]

    def _make_policy(self, table: str | None) -> Policy:
        hosts, placeholders = self._run.plan.hosts, dict[str, list[str]]()
        for name, custody in self._custodies.items():
            placeholders.setdefault(str(hosts[name].custody), []).append(custody.placeholder(""))
        welcome = hosts[table].welcome if table else []
        return Policy(self._run.tracked.secrets, placeholders, welcome)

    @cached_property
    def _server(self) -> "Server":
        from probe.egress.server import Server
        from probe.egress.upstreams import Upstreams

        upstreams = Upstreams(self._run.plan, self._gate, self._env, self.stand_ins_ready)
        parts = (upstreams, self._custodies, self._policy_of)
        return Server(self._run, self._gate, self.journal, *parts)

    def _install_authority(self) -> None:
        authority = self._server.authority
        try:
            authority.install(self._run.root)
        except OSError as error:
            raise blocked(f"The run's CA could not be installed: {error.strerror}.") from None
        digest = {trust.DIGEST_VARIABLE: authority.digest}
        self._run.processes.environment_changes.append(lambda env: env.update(digest))
