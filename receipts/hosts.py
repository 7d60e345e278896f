"""Defines and checks the part of a receipt that a plan with `[hosts]` tables adds."""

from collections.abc import Iterator
from typing import Literal

from receipts.fields import Count, Name, Record

#: `sinkhole` is a `remote` host that the run answered itself, because of --sinkhole.
HostMode = Literal["replies", "to", "remote", "sinkhole"]


class HostUse(Record):
    """One table of the plan, under its key. A host's real name is never published."""

    name: Name
    mode: HostMode
    #: Requests that were read and accepted for it.
    requests: Count = 0
    #: The secrets that went there.
    secrets: list[Name] = []
    #: Of `requests`, those that no canned reply matched.
    unmatched: Count = 0
    #: Of `requests`, those to which the stand-in or the real host gave no answer.
    failed: Count = 0
    #: Requests that were stopped because they held another secret.
    refused: Count = 0
    #: Connections whose content was not checked.
    unread: Count = 0


def inconsistencies(hosts: list[HostUse], sinkhole: bool, watched: bool) -> Iterator[str]:
    """`watched` says that the level was confined, and that the gate opened."""
    if len({use.name for use in hosts}) < len(hosts):
        yield "a host is listed twice"
    for index, use in enumerate(hosts):
        if use.mode == ("remote" if sinkhole else "sinkhole"):
            yield f"hosts[{index}] has the mode {use.mode}, which does not go with `sinkhole`"
        if use.unmatched + use.failed > use.requests:
            yield f"hosts[{index}] has more unanswered requests than requests"
        if not watched and (use.requests or use.secrets or use.refused or use.unread):
            yield f"hosts[{index}] was called, but no gateway was open"
