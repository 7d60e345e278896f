"""Plays the outside party's client, so that one person can rehearse both sides."""

import ipaddress
from urllib.parse import urlsplit

from probe.live.deliverable import Deliverable, of_outline
from receipts.codes import Code
from receipts.errors import InputError

CLIENT_NAME = "genesis-probe-answer"
NOT_INFERABLE = [
    "Which items are children of the root itself: `items` lists every descendant.",
    "Any component's settings, data or appearance: a lean tree has only class names and ids.",
]


def loopback_url(text: str) -> str:
    """The URL rebuilt from its checked parts, so that no other parser can read it differently."""
    try:
        url = urlsplit(text)
        # A name is never looked up: the resolver could send the bearer anywhere.
        host = ipaddress.IPv4Address("127.0.0.1" if url.hostname == "localhost" else url.hostname)
        if host.is_loopback and url.scheme == "http" and url.username is None and url.port:
            return f"http://{host}:{url.port}{url.path}"
    except ValueError:
        pass
    raise InputError(
        "the bearer is sent to loopback only; give the endpoint as http://127.0.0.1:PORT/mcp"
    )


def answer(url: str, bearer: str, seconds: float) -> Deliverable:
    """Take the journey. A reply that holds the bearer fails it, since a deliverable is shared."""
    from probe.clients.replies import Secrets
    from probe.clients.streamable import HttpServer
    from probe.genesis import journey
    from probe.secrets.finder import Finder

    finder, leaked = Finder({"bearer": bearer}), list[str]()
    # Packed bytes are no MCP reply: they fail the journey, and reach no deliverable.
    secrets = Secrets(lambda: finder, lambda name, _: leaked.append(name), lambda _: None)
    # An outside client cannot know whose listener it should be, so it has no objection.
    server = HttpServer(url, bearer, lambda: None, secrets)
    try:
        outline = journey.take(server, CLIENT_NAME, seconds)
    except journey.JourneyError:
        if not leaked:  # Else its text might quote the bearer.
            raise
    if leaked:
        raise journey.JourneyError(Code.SECRET_LEAK, "the server sent the bearer back", "reply")
    return of_outline(outline, NOT_INFERABLE)
