"""Reads patterns for host names, and matches names against them. No I/O."""

import re
from typing import NamedTuple

MAX_NAME = 253
#: The last label starts with a letter, so that a mistyped IP address is no name.
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")


class HostPattern(NamedTuple):
    #: In lower case and punycode, with no final dot.
    name: str
    #: It stands for every name below `name`, and not for `name` itself.
    wildcard: bool
    #: None for any port.
    ports: tuple[int, ...] | None

    def covers(self, name: str, port: int | None = None) -> bool:
        """With no `port`, as for a look-up, only the name is compared."""
        if port is not None and self.ports is not None and port not in self.ports:
            return False
        if not is_plain(name := normal(name)):
            return False
        return name.endswith(f".{self.name}") if self.wildcard else name == self.name

    @property
    def precision(self) -> tuple[bool, int]:
        """Of two patterns that cover a name, the one with the greater value is meant."""
        return not self.wildcard, len(self.name)


def normal(name: str) -> str:
    """A name as DNS compares it. Only ASCII letters have a case there."""
    return (name.lower() if name.isascii() else name).removesuffix(".")


def is_plain(name: str) -> bool:
    """Whether a normal name has only letters, digits, `-` and `_` between its dots."""
    return len(name) <= MAX_NAME and _NAME.fullmatch(name) is not None


def parse_pattern(text: str, ports: tuple[int, ...] | None = None) -> HostPattern:
    """Read NAME, *.NAME, or either with :PORT or :*. Raises ValueError.

    `ports` are meant where the text gives none.
    """
    host, colon, port = text.partition(":")
    if colon and port != "*" and not (port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise ValueError(text)
    name = host.removeprefix("*.")
    if not name.isascii():
        import idna

        name = idna.encode(name, uts46=True).decode()
    if not is_plain(name := normal(name)) or name == "localhost":
        raise ValueError(text)
    if colon:
        ports = None if port == "*" else (int(port),)
    return HostPattern(name, host.startswith("*."), ports)


def as_pattern(text: str) -> HostPattern | None:
    """The pattern in an allowance's value; None if that is an address or a path."""
    try:
        return parse_pattern(text)
    except ValueError:
        return None
