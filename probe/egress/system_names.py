"""Reads what the machine's own files do to a child's look-ups: resolv.conf(5) and hosts(5)."""

import re
import socket
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from probe.rules.addresses import parse_ip
from probe.rules.hosts import normal


class SearchList(NamedTuple):
    """The domains that a resolver appends, first of all to a name with under `ndots` dots."""

    domains: list[str]
    ndots: int

    def meant(self, name: str, asked: Container[str], is_known: Callable[[str], bool]) -> str:
        """The name that the program gave, if its resolver has probably added a domain to it."""
        for domain in self.domains:
            if (bare := name.removesuffix(f".{domain}")) == name:
                continue
            if bare in asked or 0 < bare.count(".") < self.ndots:
                return bare
            if is_known(bare) and not is_known(name):
                return bare
        return name


def search_list(text: str, hostname: str) -> SearchList:
    lines = re.findall(r"(?m)^(?:search|domain)[ \t]+([^#;\n]*)", text)
    domains = lines[-1].split() if lines else [hostname.partition(".")[2]]
    ndots = re.findall(r"(?m)^options\b.*\bndots:([0-9]{1,2})", text)
    longest_first = sorted(filter(None, map(normal, domains)), key=len, reverse=True)
    return SearchList(longest_first, int(ndots[-1]) if ndots else 1)


def sole_names(text: str) -> dict[str, str]:
    """Each address of a hosts file that has one name only, with that name."""
    names: dict[str, set[str]] = {}
    for line in text.splitlines():
        with suppress(ValueError):
            address, *given = line.partition("#")[0].split()
            names.setdefault(str(parse_ip(address)), set()).update(map(normal, given))
    return {address: min(found) for address, found in names.items() if len(found) == 1}


def read_search_list() -> SearchList:
    return search_list(_read("/etc/resolv.conf"), socket.gethostname())


def read_sole_names() -> dict[str, str]:
    return sole_names(_read("/etc/hosts"))


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
