"""Defines addresses and the patterns that allow them, and finds who holds a local one. No I/O."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal, NamedTuple

from probe.containment import fits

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
