"""Words what the children asked of hosts, and the tables that would declare those hosts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from probe.plan.toml_text import quote
from probe.rules.hosts import as_pattern
from probe.runtime.contacts import Contact
from probe.runtime.faults import Fault
from receipts.hosts import HostUse

_WEB_PORTS = ("80", "443")


def names_in(faults: Iterable[Fault]) -> list[str]:
    """The hosts that were denied, with a port only where the look-up itself was fine."""
    targets = dict.fromkeys(fault.target for fault in faults if as_pattern(fault.target))
    return [target for target in targets if ":" not in target or _name(target) not in targets]


def declaration(target: str, faults: Iterable[Fault]) -> str:
    """A table for one of `names_in`, with the ports on which it was called."""
    name = _name(target)
    ports = {f.target.partition(":")[2] for f in faults if _name(f.target) == name} - {""}
    patterns = sorted({name if port in _WEB_PORTS else f"{name}:{port}" for port in ports})
    match = ", ".join(map(quote, patterns or [name]))
    key = re.sub(r"[^a-z0-9]+", "-", name)[-64:].strip("-")
    return f"\n[hosts.{key}]\nmatch = {f'[{match}]' if patterns[1:] else match}\nreplies = []"


def contact_lines(contacts: Counter[Contact]) -> list[str]:
    """One line for each, in order. A look-up that led to a connection is left out."""
    called = {(contact.actor, contact.host) for contact in contacts if contact.port is not None}
    return [
        _line(contact, times)
        for contact, times in contacts.items()
        if contact.port is not None or (contact.actor, contact.host) not in called
    ]


def summary_lines(hosts: Iterable[HostUse]) -> Iterator[str]:
    """Public: each table's key, its counts, and the names of the secrets that went there."""
    for use in hosts:
        counts = {"unmatched": use.unmatched, "failed": use.failed}
        counts |= {"refused": use.refused, "unread": use.unread}
        parts = [f"{use.requests:,} request{'s' * (use.requests != 1)}"]
        parts += [f"{count:,} {what}" for what, count in counts.items() if count]
        secrets = f"secrets sent: {', '.join(use.secrets)}" if use.secrets else "no secret sent"
        yield f"Host {use.name} ({use.mode}): {', '.join(parts)}; {secrets}."


def _line(contact: Contact, times: int) -> str:
    step = f" in step {contact.step}" if contact.step not in (None, contact.actor) else ""
    what = f"looked up {contact.host}"
    if contact.port is not None:
        what = f"{contact.host}:{contact.port} {contact.request}".rstrip()
    parts = [f"{contact.actor} ({contact.program}){step}: {what} -> {contact.outcome}"]
    parts += [f"{times:,} times"] * (times > 1)
    parts += [f"with the secret `{name}`" for name in contact.secrets]
    parts += [f"body: {contact.excerpt}"] * bool(contact.excerpt)
    return "; ".join(parts)


def _name(target: str) -> str:
    return target.partition(":")[0]
