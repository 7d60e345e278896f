"""Describes what a child asked of a host. All of it is private."""

from typing import NamedTuple


class Contact(NamedTuple):
    """A look-up, a connection or a request."""

    actor: str
    step: str | None
    program: str
    #: With any secret in it masked.
    host: str
    #: None for a look-up.
    port: int | None = None
    #: The method and target, with secrets masked.
    request: str = ""
    #: What became of it, in our own words.
    outcome: str = ""
    #: The names of the secrets that it held, whether or not they were let through.
    secrets: tuple[str, ...] = ()
    #: The start of the body of a request that nothing was ready for, with secrets masked.
    excerpt: str = ""
