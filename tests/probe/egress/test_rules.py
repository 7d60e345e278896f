"""The pure rules: matching names, choosing a route, judging an address, and checking a plan."""

import random

import pytest

from probe.egress import host_rules
from probe.egress.destinations import Ruling, rule_on
from probe.egress.routes import UNKNOWN, Route, Routes
from probe.plan import rules
from probe.plan.load import parse
from probe.rules.addresses import Permit
from probe.rules.hosts import as_pattern, parse_pattern
from receipts.errors import InputError
from tests.probe.egress.rig import STAND_IN, TO, host
from tests.support.plans import allow, step

LABELS = ["api", "a", "weather", "x-1", "_svc", "bücher", "пример", "例え", "test", "b2"]


def plan_of(text):
    plan = parse(f'version = 1\nname = "t"\n[secrets.key]\n{text}{step(command=["true"])}')
    rules.complete(plan)
    rules.check(plan)
    return plan


def punycode(labels):
    """By the standard library's codec, which the product does not use."""
    return [x if x.isascii() else "xn--" + x.encode("punycode").decode() for x in labels]


@pytest.mark.parametrize("seed", range(8))
def test_a_pattern_covers_exactly_the_names_that_end_in_its_labels(seed):
    chance = random.Random(seed)

    def spelled(labels):
        text = "".join(chance.choice([c, c.upper()]) for c in ".".join(labels))
        return text + chance.choice(["", "."])

    def some(least):
        return chance.choices(LABELS, k=chance.randint(least, 3))

    verdicts = set()
    for _ in range(400):
        own, wildcard = [*some(0), "test"], chance.random() < 0.5
        if not "".join(own).isascii():
            own = [label.replace("_", "") for label in own]
        written = spelled(chance.choice([own, punycode(own)]))
        pattern, own = parse_pattern("*." * wildcard + written), punycode(own)
        glued, front = [chance.choice(["evil", "evil-"]) + own[0], *own[1:]], punycode(some(1))
        cyrillic = punycode([label.replace("e", "\u0435") for label in own])
        for labels in (
            *(own, front + own, front, own + front, own[1:] or ["a"], cyrillic),
            *(glued, front + glued, [*own[:-1], "tests"], ["-".join(front + own)]),
        ):
            below = len(labels) > len(own) and labels[-len(own) :] == own
            expected = below if wildcard else labels == own
            assert pattern.covers(spelled(labels)) == expected, (written, wildcard, labels)
            verdicts.add(expected)
        for odd in ("evil\\.", ".", "a..", "a b.", "\u212a.", "a\n.", "*.", "x" * 64 + "."):
            assert not pattern.covers(odd + ".".join(own)), odd
        assert not pattern.covers(".".join(own) + "..")
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    "text",
    [
        *("", "*", "*.", "*.*.test", "a*.test", "a..test", "localhost", "10.0.0.1", "10.0.0"),
        *("[::1]:80", "/run/a.sock", "@name", "https://a.test", "a.test/v1", "a.test:", "a.test:0"),
        *("a.test:65536", "a.test:+80", "a.test:\u0668", "\u2603.test", ".".join(["a" * 60] * 5)),
    ],
)
def test_what_is_no_pattern(text):
    assert as_pattern(text) is None


def test_the_most_precise_pattern_decides():
    tables = STAND_IN + host("any", "*.a.test", replies=[]) + host("deep", "*.b.a.test", to=TO)
    tables += host("one", ["x.b.a.test", "odd.test:8443"], replies=[])
    allowed = ["*.test:22", "pinned.a.test", "*.b.a.test:80", "odd.test:8443"]
    tables += "".join(allow(connect=value) for value in allowed) + allow(attempt="*.ads.test:443")
    find = Routes.of(plan_of(tables), str).find
    assert [find(name, 443).table for name in ("q.a.test", "q.b.a.test", "x.b.a.test")] == [
        "any",
        "deep",
        "one",
    ]
    assert find("q.a.test", 22) == Route(connect=0) and find("q.a.test", 8443) == UNKNOWN
    assert find("q.a.test") == Route("any") and find("pinned.a.test", 443) == Route(connect=1)
    assert find("q.b.a.test", 80) == Route("deep", 2) and find("odd.test", 8443) == Route("one")
    assert find("q.ads.test", 443) == Route(attempt=4) and find("q.ads.test", 80) == UNKNOWN


EVERYTHING = [Permit("connect", "*:*", 7)]


@pytest.mark.parametrize(
    "address",
    [
        *("169.254.1.1", "fe80::1%lo", "::ffff:169.254.1.1", "64:ff9b::169.254.1.1"),
        *("2002:a9fe:101::", "::169.254.1.1", "0.0.0.0", "::", "224.0.0.1", "ff02::1"),
        "255.255.255.255",
    ],
)
def test_a_link_local_address_is_never_reached(address):
    assert "never allowed" in rule_on(address, 443, EVERYTHING).objection


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "::1", "10.1.2.3", "172.31.0.1", "192.168.0.1", "100.64.0.1"),
        *("fd12::1", "::ffff:10.1.2.3", "64:ff9b::10.1.2.3", "2002:7f00:1::", "198.18.0.1"),
    ],
)
def test_a_private_address_needs_a_connect_allowance(address):
    others = [
        Permit("attempt", "*:*", 0),
        Permit("connect", "*:80", 1),
        Permit("connect", "a.b", 2),
    ]
    assert "private address" in rule_on(address, 443, others).objection
    assert rule_on(address, 443, EVERYTHING) == Ruling(allowance=7)


@pytest.mark.parametrize("address", ["192.0.2.1", "172.32.0.1", "2001:db8::1", "::ffff:192.0.2.1"])
def test_a_public_address_needs_none(address):
    assert rule_on(address, 443, EVERYTHING) == Ruling()


def reply(**keys):
    return host(replies=[keys])


WRONG = [
    (host(), "exactly one of `replies`, `to` and `remote`"),
    (host(replies=[], remote=True), "exactly one of"),
    (host(remote=True), "run with --allow-remote"),
    (host(match="https://api.test/", replies=[]), "`match` takes a host name"),
    (host(match="{root}", replies=[]), "`match` cannot use {root}"),
    (host(replies=[]) + host("b", "API.test.:443", replies=[]), "as [hosts.api] does"),
    (host(replies=[]) + host("b", "api.test:*", replies=[]), "api.test, as [hosts.api]"),
    (host("b", "api.test:*", replies=[]) + host(replies=[]), "as [hosts.b] does"),
    (host(replies=[], secrets=["kye"]), "the nearest is `key`"),
    (host(replies=[], custody="kye"), "`custody` names 'kye'"),
    (host(replies=[], placeholder_prefix="a"), "needs `custody`"),
    (host(replies=[], custody="key") + step(command=["a"], env={"K": "{secret.key}"}), "real key"),
    (host(replies=[], custody="key") + "[providers.api]\nscript = []\n", "would mean both"),
    (host(replies=[]) + step(command=["a"], env={"K": "{placeholder.api}"}), "cannot use"),
    (host(to="http://192.0.2.1:80"), "`to` must be a child's URL"),
    (host(to=TO), "`to` cannot use {port.mock}"),
    (reply(path="v1"), "replies #1]: `path` must start with /"),
    (reply(method="GET /"), "one word"),
    (reply(status=204, body="x"), "has no `body`"),
    (reply(body={"n": 2**70}), "cannot be sent as JSON"),
    (reply(body="{port.a}"), "`body` cannot use"),
    (reply(headers={"A": "b\r\nC: d"}), "one line"),
    (reply(headers={"A B": "c"}), "a plain name"),
    (reply(headers={"Content-Length": "1"}), "sets Content-Length itself"),
    (step(command=["a"], expect_hosts=["api"]), "`expect_hosts` names 'api'"),
    (host("ghp_" + "a1" * 12, replies=[]), "a host's key is published"),
    (allow(listen="api.test:80"), "must be a child's name"),
]


@pytest.mark.parametrize(("text", "problem"), WRONG, ids=[problem for _, problem in WRONG])
def test_a_wrong_plan_is_refused(text, problem):
    with pytest.raises(InputError) as refusal:
        host_rules.check(plan_of(text), allow_remote=False)
    assert problem in str(refusal.value)


def test_the_command_checks_these_rules(world):
    for plan, flags, problem in (
        (host(remote=True), [], "--allow-remote"),
        ("", ["--sinkhole", "--allow-remote"], "does not go with --sinkhole"),
        (step(command=["a"], expect_hosts=["api"]), [], "`expect_hosts`"),
    ):
        outcome = world.run_plan(plan + step(command=["true"]), *flags)
        assert outcome.status == 2 and problem in outcome.stderr, outcome


def test_two_tables_may_share_a_name_on_different_ports():
    plan = plan_of(host(replies=[]) + host("alt", "api.test:8443", remote=True))
    host_rules.check(plan, allow_remote=None)
    assert [use.mode for use in host_rules.records(plan)] == ["replies", "remote"]
