"""Decides what a listen, connect or send means. It does no I/O."""

import errno
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal, NamedTuple

from probe.containment import fits
from probe.observe import noise
from probe.rules.verdict import PROCEED, Verdict
from receipts.codes import Code
from receipts.model import Place

DNS_PORT = 53
#: For a local address at which nobody listens.
UNHELD = Verdict(errno.ECONNREFUSED)

#: Who listens at a local address.
Holder = Literal["run", "stranger", "nobody"]


class Address(NamedTuple):
    """For `unix`, `host` is a resolved path or `@name`. For `other`, the family's number."""

    family: Literal["ip", "unix", "other"]
    host: str
    port: int = 0

    def __str__(self) -> str:
        if self.family == "ip":
            return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        return self.host if self.family == "unix" else f"address family {self.host}"


class Permit(NamedTuple):
    """An allowance. `pattern` is an address pattern, or for `listen` also a child's name."""

    kind: str
    pattern: str
    position: int


def parse_ip(host: str) -> IPv4Address | IPv6Address:
    address = ip_address(host)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def split_pattern(pattern: str) -> tuple[str, int | None]:
    """Read HOST:PORT; HOST is an address, a network, `localhost` or `*`. Raises ValueError."""
    host, port = pattern, "*"
    if pattern.count(":") == 1 or "]:" in pattern:
        host, _, port = pattern.rpartition(":")
    host = host.removeprefix("[").removesuffix("]")
    if host not in ("*", "localhost"):
        ip_network(host, strict=False)
    if port != "*" and not 0 <= int(port) < 65536:
        raise ValueError(port)
    return host, None if port == "*" else int(port)


def matches(pattern: str, address: Address) -> bool:
    if pattern.startswith(("/", "@")):
        return address.family == "unix" and fits(address.host, pattern)
    if address.family != "ip":
        return False
    try:
        host, port = split_pattern(pattern)
    except ValueError:
        return False
    if port not in (None, address.port):
        return False
    ip = parse_ip(address.host)
    if host in ("*", "localhost"):
        return host == "*" or ip.is_loopback
    if host in ("0.0.0.0", "::"):
        return ip.is_unspecified
    return ip in ip_network(host, strict=False)


def is_local(address: Address) -> bool:
    """Whether it is on this machine. Linux sends the wildcard address to loopback."""
    if address.family != "ip":
        return address.family == "unix"
    ip = parse_ip(address.host)
    return ip.is_loopback or ip.is_unspecified


def holder_of(address: Address, bound: Iterable[tuple[str, int, bool]]) -> Holder:
    """Who would receive traffic to a local address, from rows of host, port and "is ours"."""
    ip = parse_ip(address.host)
    if ip.is_unspecified:
        ip = parse_ip("127.0.0.1" if ip.version == 4 else "::1")
    rows = [(parse_ip(host), ours) for host, port, ours in bound if port == address.port]
    wildcards = [(host, ours) for host, ours in rows if host.is_unspecified]
    # The kernel's order: the exact address, then its family's wildcard, then a dual-stack one.
    receivers = (
        [ours for host, ours in rows if host == ip]
        or [ours for host, ours in wildcards if host.version == ip.version]
        or [ours for host, ours in wildcards if host.version == 6]
    )
    if not receivers:
        return "nobody"
    return "run" if all(receivers) else "stranger"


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
