"""Decides which of a real host's addresses the runner may connect to. No I/O.

Whoever controls a name's DNS could point it at this machine, its network or a cloud's metadata.
"""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import NamedTuple

from probe.rules.addresses import Address, Permit, matches, parse_ip

_NEVER = tuple(
    map(
        ip_network,
        ("169.254.0.0/16", "fe80::/10", "0.0.0.0/8", "::/128", "224.0.0.0/3", "ff00::/8"),
    )
)
_PRIVATE = tuple(
    map(
        ip_network,
        (
            *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),
            *(
                "192.0.0.0/24",
                "198.18.0.0/15",
                "::1/128",
                "fc00::/7",
                "fec0::/10",
                "64:ff9b:1::/48",
            ),
        ),
    )
)
#: IPv6 networks whose last 32 bits are the IPv4 address that they lead to.
_CARRIERS = (ip_network("64:ff9b::/96"), ip_network("::/96"))


class Ruling(NamedTuple):
    #: Why it may not be reached; "" if it may.
    objection: str = ""
    #: The position of the allowance that lets a private address be reached.
    allowance: int | None = None


def rule_on(host: str, port: int, permits: Iterable[Permit]) -> Ruling:
    address = parse_ip(host.partition("%")[0])
    meanings = [address, *_carried(address)]
    if any(meaning in network for meaning in meanings for network in _NEVER):
        return Ruling(f"{address} is link-local or no host's address, which is never allowed")
    if not any(meaning in network for meaning in meanings for network in _PRIVATE):
        return Ruling()
    place = Address("ip", str(address), port)
    for permit in permits:
        if permit.kind == "connect" and matches(permit.pattern, place):
            return Ruling(allowance=permit.position)
    return Ruling(f'{address} is a private address; allow it with connect = "{place}"')


def _carried(address: IPv4Address | IPv6Address) -> list[IPv4Address]:
    if isinstance(address, IPv4Address) or address.is_loopback:
        return []
    if any(address in network for network in _CARRIERS):
        return [IPv4Address(address.packed[-4:])]
    return [address.sixtofour] if address.sixtofour else []
