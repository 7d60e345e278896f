"""Checks the rules between a plan's keys for hosts. No I/O."""

import re

import orjson

from probe.egress.routes import WEB_PORTS
from probe.egress.rules import holders
from probe.plan.host_keys import CannedReply, Host
from probe.plan.model import Plan
from probe.plan.placeholders import expand
from probe.plan.refusal import check_names, check_text, refuse
from probe.plan.rules import ports_in, static_names
from probe.rules.hosts import HostPattern, parse_pattern
from receipts.hosts import HostMode, HostUse

_TOKEN = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"
_STAND_IN = r"http://(127\.0\.0\.1|localhost):\{port\.[\w.-]+\}(/[\w./%~:@+-]*)?"
#: The gateway frames each answer itself.
_FRAMING = ("content-length", "transfer-encoding", "connection")


def check(plan: Plan, allow_remote: bool | None) -> None:
    if plan.sinkhole and allow_remote:
        refuse("--allow-remote", "it does not go with --sinkhole, under which nothing leaves")
    for number, step in enumerate(plan.steps, 1):
        check_names(f"[steps #{number}]", "expect_hosts", step.expect_hosts, plan.hosts)
    taken: dict[tuple[str, bool], list[tuple[HostPattern, str]]] = {}
    for name, host in plan.hosts.items():
        where = f"[hosts.{name}]"
        for pattern in _patterns(plan, where, host):
            rivals = taken.setdefault((pattern.name, pattern.wildcard), [])
            for other, owner in rivals:
                if owner != name and _share_a_port(pattern, other):
                    refuse(where, f"`match` names {pattern.name}, as [hosts.{owner}] does")
            rivals.append((pattern, name))
        _mode(plan, where, host, allow_remote)
        _secrets(plan, name, host)


def records(plan: Plan) -> list[HostUse]:
    def mode(host: Host) -> HostMode:
        if host.remote:
            return "sinkhole" if plan.sinkhole else "remote"
        return "to" if host.to else "replies"

    return [HostUse(name, mode(host)) for name, host in plan.hosts.items()]


def _patterns(plan: Plan, where: str, host: Host) -> list[HostPattern]:
    check_text(where, "match", host.patterns, {f"var.{name}" for name in plan.vars})
    found = []
    for text in expand(host.patterns, lambda name: plan.vars[name.removeprefix("var.")]):
        try:
            found.append(parse_pattern(text, WEB_PORTS))
        except ValueError:
            refuse(where, "`match` takes a host name, such as api.example.test, *.example.test or "
                   f"api.example.test:8443, and {text[:80]!r} is none")  # fmt: skip
    return found


def _share_a_port(first: HostPattern, second: HostPattern) -> bool:
    return not (first.ports and second.ports and set(first.ports).isdisjoint(second.ports))


def _mode(plan: Plan, where: str, host: Host, allow_remote: bool | None) -> None:
    if [host.replies is not None, bool(host.to), host.remote].count(True) != 1:
        refuse(where, "a host needs exactly one of `replies`, `to` and `remote`")
    if host.remote and allow_remote is False and not plan.sinkhole:
        refuse(where, "`remote` calls the real host; run with --allow-remote, or with --sinkhole")
    if host.to:
        if not re.fullmatch(_STAND_IN, host.to, re.ASCII):
            refuse(where, "`to` must be a child's URL, such as http://127.0.0.1:{port.NAME}")
        check_text(where, "to", host.to, {f"port.{c}" for c in plan.children.keys() - plan.agents})
    known = {"root", *static_names(plan), *(f"secret.{name}" for name in plan.secrets)}
    for number, reply in enumerate(host.replies or (), 1):
        _reply(f"{where[:-1]}.replies #{number}]", reply, known)


def _reply(where: str, reply: CannedReply, known: set[str]) -> None:
    for key in ("path", "headers", "body"):
        check_text(where, key, getattr(reply, key), known)
    if reply.method and not re.fullmatch(_TOKEN, reply.method):
        refuse(where, "`method` must be one word, such as GET")
    if not reply.path.startswith(("/", "*")):
        refuse(where, "`path` must start with / or *")
    if reply.status in (204, 304) and reply.body != "":
        refuse(where, f"an answer with status {reply.status} has no `body`")
    try:
        orjson.dumps(reply.body)
    except TypeError as error:
        refuse(where, f"`body` cannot be sent as JSON: {error}")
    for name, value in reply.headers.items():
        if not re.fullmatch(_TOKEN, name) or not value.isprintable():
            refuse(where, f"the header {name[:80]!r} needs a plain name, and one line as its value")
        if name.lower() in _FRAMING:
            refuse(where, f"the gateway sets {name} itself; leave it out")


def _secrets(plan: Plan, name: str, host: Host) -> None:
    where = f"[hosts.{name}]"
    check_names(where, "secrets", host.secrets, plan.secrets)
    if not host.custody:
        if host.placeholder_prefix:
            refuse(where, "`placeholder_prefix` needs `custody`")
        return
    check_names(where, "custody", [host.custody], plan.secrets)
    if name in plan.providers:
        refuse(where, f"a provider has this name too, so {{placeholder.{name}}} would mean both")
    for holder in holders(plan, host.custody):
        if holder not in ports_in(host.to):
            refuse(where, f"{holder} is given the real key; give it {{placeholder.{name}}} instead")
