"""Judges trapped socket calls, and remembers which sockets are this run's."""

import errno
import os
from collections.abc import Callable

from probe.containment import within
from probe.kernel import sockets, spans
from probe.observe import addresses, sockaddr, wildcards
from probe.observe.addresses import DNS_PORT, UNHELD
from probe.observe.bindings import UNBOUND, Bindings, real_address
from probe.observe.call import Call
from probe.observe.datagrams import Datagrams
from probe.observe.detours import Detours
from probe.observe.paths import Target
from probe.observe.sockaddr import Socket, socket_of
from probe.rules.addresses import Address, Holder, Permit, holder_of, is_local, parse_ip
from probe.rules.verdict import PROCEED, Verdict
from receipts.codes import Code

#: No client picks a port below this one.
FIRST_UNPRIVILEGED_PORT = 1024


class Network:
    def __init__(self, root: str, judge_socket_file: Callable[[Call, Target], Verdict]) -> None:
        self.gate_open = False
        self.permits: tuple[Permit, ...] = ()
        #: More of them, each for one span alone.
        self.granted: dict[int, list[Permit]] = {}
        #: A listener on every interface is kept to loopback, instead of being denied.
        self.keeps_wildcards = self.reports_wildcards = False
        #: Inodes of the sockets that may receive this run's traffic.
        self.own: set[int] = set()
        self.listening: set[int] = set()
        self.datagrams = Datagrams(self.own)
        self.bindings = Bindings()
        #: None until the gate opens.
        self.detours: Detours | None = None
        self._root = root
        self._judge_socket_file = judge_socket_file
        self._bound: dict[int, Address] = {}
        self._own_names: set[str] = set()

    def judge(self, call: Call) -> Verdict:
        family = call.syscall.family
        if family == "listen":
            return self._listen(call)
        if family == "receive":
            return self.detours.receive(call) if self.detours else PROCEED
        raws = sockaddr.raw_addresses(call)
        if family == "send":
            return self._send(call, raws)
        address, target = sockaddr.parse(call, raws[0])
        if address is None:
            return PROCEED
        if family == "bind":
            return self._bind(call, address, target)
        if address.host == call.job.wire:
            return PROCEED
        return self._connect(call, address, target, raws[0])

    def _bind(self, call: Call, address: Address, target: Target | None) -> Verdict:
        handle, owner = socket_of(call), call.job.owner
        if address.family == "unix":
            verdict = self._judge_socket_file(call, target) if target else PROCEED
            if verdict.error is None and verdict.code is None and not _taken(call, address):
                self._own_names.add(address.host)
            return verdict
        on_loopback = address.family == "ip" and parse_ip(address.host).is_loopback
        blind = on_loopback and not handle.datagram and not real_address(call, handle)
        if blind and (error := self.bindings.foresee(call, handle, address)):
            return Verdict(error)
        # We do not learn whether a bind succeeded, so a wider one is never forgotten.
        earlier = self._bound.get(handle.inode)
        if earlier is None or addresses.judge_listen(earlier, True, (), owner) == PROCEED:
            self._bound[handle.inode] = address
        if handle.datagram:
            self.own.add(handle.inode)
        if address.family != "other" and not (handle.datagram and address.port):
            return PROCEED
        verdict = self._judge_listen(call, address)
        if handle.udp and verdict.error is None:
            self.datagrams.undivert(
                address.port, lambda early: self._holder(call, handle, early) == "nobody"
            )
        maybe_client = handle.udp and address.port >= FIRST_UNPRIVILEGED_PORT
        if maybe_client and (verdict.code, verdict.place) == (Code.NETWORK_DENIED, "wildcard"):
            return self.datagrams.bind_on_loopback(call, handle, address, verdict)
        return verdict

    def _listen(self, call: Call) -> Verdict:
        handle = socket_of(call)
        unix = handle.protocol.startswith("UNIX")
        known = Address("unix", "a Unix socket") if unix else real_address(call, handle)
        verdict = self._judge_listen(call, known or self._bound.get(handle.inode, UNBOUND))
        if verdict.error is None:
            if not known and not handle.datagram and handle.inode not in self.listening:
                rules = (self.gate_open, self.permits, call.job.owner)
                self.bindings.expect(call, handle, lambda at: addresses.judge_listen(at, *rules))
            self.own.add(handle.inode)
            self.listening.add(handle.inode)
        return verdict

    def _judge_listen(self, call: Call, address: Address) -> Verdict:
        verdict = addresses.judge_listen(address, self.gate_open, self.permits, call.job.owner)
        is_wildcard = (verdict.code, verdict.place) == (Code.NETWORK_DENIED, "wildcard")
        # Only the plain path tells a UDP server, which an audit must report, from a client.
        keeps = self.keeps_wildcards and not (self.reports_wildcards and socket_of(call).udp)
        if is_wildcard and keeps and wildcards.keep_on_loopback(call):
            self.datagrams.on_loopback.add(socket_of(call).inode)
            if self.reports_wildcards:
                call.note(verdict)
            return PROCEED
        return verdict

    def _connect(self, call: Call, address: Address, target: Target | None, raw: bytes) -> Verdict:
        handle = socket_of(call)
        verdict = self._reach(call, handle, address, target)
        if self.detours and (detour := self.detours.connect(call, handle, address, raw, verdict)):
            self.datagrams.used_as_client(call, handle, False)
            return detour
        if not handle.udp:
            return verdict
        goes_remote = verdict.error is None and not is_local(address)
        self.datagrams.used_as_client(call, handle, goes_remote)
        # A replacement would lose a port that the program has chosen.
        if verdict == UNHELD and not self._bound.get(handle.inode, UNBOUND).port:
            return self.datagrams.divert(call, handle, address)
        return verdict

    def _send(self, call: Call, raws: list[bytes]) -> Verdict:
        """Judge every message of a send. None is sent unless all may be."""
        parsed = {raw: sockaddr.parse(call, raw) for raw in raws}
        if not any(address for address, _ in parsed.values()):
            return PROCEED
        handle = socket_of(call)
        verdicts = {
            raw: self._reach(call, handle, address, target) if address else PROCEED
            for raw, (address, target) in parsed.items()
        }
        only = parsed[raws[0]][0] if len(parsed) == 1 else None
        if self.detours and only:
            detour = self.detours.send(call, handle, only, raws[0], verdicts[raws[0]])
            if detour:
                self.datagrams.used_as_client(call, handle, False)
                return detour
        for verdict in verdicts.values():
            call.note(verdict)
        errors = [verdict.error for verdict in verdicts.values() if verdict.error]
        for address, _ in parsed.values():
            if handle.udp and address and address.port == DNS_PORT:
                goes_remote = not errors and not is_local(address)
                self.datagrams.used_as_client(call, handle, goes_remote)
                break
        if not errors:
            return PROCEED
        if errno.EACCES in errors:
            return Verdict(errno.EACCES)
        # A datagram for a port that nobody holds is lost without an error, as it is unconfined.
        lost = next((at for at, raw in enumerate(raws) if verdicts[raw] != UNHELD), len(raws))
        if handle.udp and lost:
            return Verdict(0, value=sockaddr.as_if_sent(call, lost))
        return Verdict(errors[0])

    def _reach(
        self, call: Call, handle: Socket, address: Address, target: Target | None
    ) -> Verdict:
        if target and target.state in ("missing", "unreachable"):
            return Verdict(target.error)
        holder = self._holder(call, handle, address)
        if handle.datagram:
            self.own.add(handle.inode)
        silent = handle.datagram and call.syscall.family == "connect"
        own = self.granted.get(spans.of(call.thread), ()) if self.granted else ()
        return addresses.judge_reach(address, holder, silent, self.gate_open, (*self.permits, *own))

    def _holder(self, call: Call, handle: Socket, address: Address) -> Holder:
        if address.family == "unix":
            if within(address.host, self._root) or address.host in self._own_names:
                return "run"
            free = address.host.startswith("@") and not _taken(call, address)
            return "nobody" if free else "stranger"
        if not is_local(address):
            return "stranger"
        if handle.protocol.startswith("PING"):  # The kernel itself answers a local echo.
            return "run"
        table = sockets.udp_sockets if handle.datagram else sockets.tcp_listeners
        rows = [(b.host, b.port, b.inode in self.own) for b in table(call.thread)]
        return holder_of(address, rows)


def _taken(call: Call, address: Address) -> bool:
    """Whether an abstract name is in use."""
    if not address.host.startswith("@"):
        return False
    with open(f"/proc/{call.thread}/net/unix", "rb") as table:
        return b" " + os.fsencode(address.host) + b"\n" in table.read()
