"""Decides what a listen, connect or send means. It does no I/O."""

import errno
from collections.abc import Iterable

from probe.observe import noise
from probe.rules.addresses import Address, Holder, Permit, is_local, matches, parse_ip
from probe.rules.verdict import PROCEED, Verdict
from receipts.codes import Code
from receipts.model import Place

DNS_PORT = 53
#: For a local address at which nobody listens.
UNHELD = Verdict(errno.ECONNREFUSED)


def judge_listen(
    address: Address, gate_open: bool, permits: Iterable[Permit], owner: str
) -> Verdict:
    """Judge a listen. A Unix socket's path was already judged, as a write, when it was bound."""
    if not gate_open:
        return _finding(Code.NETWORK_BEFORE_GATE, address)
    if address.family == "unix" or (address.family == "ip" and parse_ip(address.host).is_loopback):
        return PROCEED
    for permit in permits:
        if permit.kind == "listen" and permit.pattern == owner:
            return Verdict(allowance=permit.position)
    return _unless_permitted("listen", address, permits)


def judge_reach(
    address: Address, holder: Holder, silent: bool, gate_open: bool, permits: Iterable[Permit]
) -> Verdict:
    """Judge a connect or a send. `silent` is a datagram connect, which itself sends nothing."""
    local = is_local(address)
    if gate_open and local and holder == "run":
        return PROCEED
    verdict = (
        _unless_permitted("connect", address, permits)
        if gate_open
        else _finding(Code.NETWORK_BEFORE_GATE, address)
    )
    if verdict.code is None:
        return verdict
    if address.family == "unix" and (harmless := noise.for_connect(address.host)):
        return Verdict(errno.ENOENT, harmless=harmless.what)
    if address.port == DNS_PORT:  # A firewall may answer where no socket does, as Docker's does.
        return verdict
    if local and holder == "nobody" and gate_open:
        return UNHELD
    if silent and (not local or holder == "nobody"):
        return Verdict(errno.ENETUNREACH, harmless=noise.ROUTE_CHECK.what)
    return verdict


def _unless_permitted(kind: str, address: Address, permits: Iterable[Permit]) -> Verdict:
    fitting = {p.kind: p.position for p in permits if matches(p.pattern, address)}
    if kind in fitting:
        return Verdict(allowance=fitting[kind])
    if "attempt" in fitting:
        return Verdict(errno.EACCES, allowance=fitting["attempt"])
    return _finding(Code.NETWORK_DENIED, address)


def _finding(code: Code, address: Address) -> Verdict:
    place: Place = "unix-socket" if address.family == "unix" else "remote"
    if address.family == "ip" and is_local(address):
        place = "loopback" if parse_ip(address.host).is_loopback else "wildcard"
    return Verdict(errno.EACCES, code, place, str(address))
