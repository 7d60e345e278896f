"""No test here opens a socket: the addresses are only judged."""

import errno
import random
from itertools import product

import pytest

from probe.observe.addresses import judge_listen, judge_reach
from probe.observe.noise import ROUTE_CHECK
from probe.rules.addresses import Address, Permit, holder_of, is_local, matches, split_pattern
from probe.rules.verdict import PROCEED, Verdict


def ip(host, port=80):
    return Address("ip", host, port)


LOOPBACK, WILDCARD, REMOTE, DNS = (
    ip("127.0.0.1"),
    ip("0.0.0.0"),
    ip("192.0.2.1"),
    ip("192.0.2.1", 53),
)
UNIX, NSCD, OTHER = (
    Address("unix", "/s/db"),
    Address("unix", "/run/nscd/socket"),
    Address("other", "17"),
)
PLACES = {
    LOOPBACK: "loopback",
    ip("::1"): "loopback",
    ip("::ffff:127.0.0.9"): "loopback",
    WILDCARD: "wildcard",
    ip("::"): "wildcard",
    REMOTE: "remote",
    ip("::ffff:192.0.2.1"): "remote",
    ip("2001:db8::1"): "remote",
    UNIX: "unix-socket",
    OTHER: "remote",
}


def denied(address, code="NETWORK_DENIED"):
    return Verdict(errno.EACCES, code, PLACES.get(address, "remote"), str(address))


@pytest.mark.parametrize(
    ("pattern", "parts"),
    [
        ("192.0.2.1:80", ("192.0.2.1", 80)),
        ("192.0.2.0/24", ("192.0.2.0/24", None)),
        ("localhost:*", ("localhost", None)),
        ("*:65535", ("*", 65535)),
        ("::1", ("::1", None)),
        ("[::1]:80", ("::1", 80)),
    ],
)
def test_a_pattern_is_split(pattern, parts):
    assert split_pattern(pattern) == parts


@pytest.mark.parametrize("pattern", ["", "example.org:80", "*:65536", "*:-1", "*:http", "*:"])
def test_a_bad_pattern_is_refused_and_matches_nothing(pattern):
    with pytest.raises(ValueError):
        split_pattern(pattern)
    assert not matches(pattern, LOOPBACK)


@pytest.mark.parametrize(
    ("pattern", "fitting", "other"),
    [
        ("192.0.2.1:80", REMOTE, DNS),
        ("192.0.2.1:80", ip("::ffff:192.0.2.1"), ip("192.0.2.10")),
        ("192.0.2.0/25", DNS, ip("192.0.2.128")),
        ("localhost:80", ip("::1"), REMOTE),
        ("localhost", LOOPBACK, WILDCARD),
        ("0.0.0.0:80", ip("::"), LOOPBACK),
        ("*:80", REMOTE, DNS),
        ("*", REMOTE, UNIX),
        ("*", LOOPBACK, OTHER),
        ("/s", UNIX, Address("unix", "/s2/db")),
        ("/s", UNIX, Address("other", "/s")),
        ("@db", Address("unix", "@db"), Address("unix", "@db2")),
    ],
)
def test_what_a_pattern_matches(pattern, fitting, other):
    assert matches(pattern, fitting) and not matches(pattern, other)


@pytest.mark.parametrize("seed", range(3))
def test_a_network_matches_by_its_leading_bits(seed):
    rng = random.Random(seed)
    for _ in range(200):
        base, bits = rng.getrandbits(32), rng.randint(1, 32)
        host = base ^ 1 << rng.randrange(32)
        network, address = (".".join(map(str, number.to_bytes(4))) for number in (base, host))
        expected = base >> 32 - bits == host >> 32 - bits
        assert (
            matches(f"{network}/{bits}:80", ip(rng.choice(["", "::ffff:"]) + address)) == expected
        )


def test_what_is_local():
    assert {a: is_local(a) for a in PLACES} == {a: p != "remote" for a, p in PLACES.items()}


@pytest.mark.parametrize(
    ("host", "bound", "holder"),
    [
        ("127.0.0.1", [], "nobody"),
        ("127.0.0.1", [("127.0.0.1", 81, True), ("127.0.0.2", 80, True)], "nobody"),
        ("127.0.0.1", [("127.0.0.1", 80, True), ("0.0.0.0", 80, False)], "run"),
        ("127.0.0.1", [("127.0.0.1", 80, False), ("0.0.0.0", 80, True)], "stranger"),
        ("127.0.0.1", [("127.0.0.1", 80, True), ("127.0.0.1", 80, False)], "stranger"),
        ("127.0.0.1", [("0.0.0.0", 80, True), ("::", 80, False)], "run"),
        ("127.0.0.1", [("::", 80, False)], "stranger"),
        ("127.0.0.2", [("127.0.0.1", 80, True), ("127.0.0.2", 80, False)], "stranger"),
        ("0.0.0.0", [("127.0.0.1", 80, False), ("0.0.0.0", 80, True)], "stranger"),
        ("::", [("::1", 80, False), ("127.0.0.1", 80, True)], "stranger"),
        ("::1", [("0.0.0.0", 80, True)], "nobody"),
    ],
)
def test_who_receives(host, bound, holder):
    assert holder_of(ip(host), bound) == holder


@pytest.mark.parametrize("address", PLACES, ids=str)
def test_before_the_gate_no_permit_and_no_owner_helps(address):
    permits = [Permit(kind, "*", 0) for kind in ("listen", "connect", "attempt")]
    early = denied(address, "NETWORK_BEFORE_GATE")
    assert judge_listen(address, False, [*permits, Permit("listen", "db", 1)], "db") == early
    for holder in ("run", "stranger", "nobody"):
        assert judge_reach(address, holder, False, False, permits) == early


@pytest.mark.parametrize("address", PLACES, ids=str)
def test_after_the_gate_only_the_runs_own_local_addresses_are_free(address):
    private = PLACES[address] in ("loopback", "unix-socket")
    assert judge_listen(address, True, [], "db") == (PROCEED if private else denied(address))
    reached = [judge_reach(address, h, False, True, []) for h in ("run", "stranger", "nobody")]
    if PLACES[address] == "remote":
        assert reached == [denied(address)] * 3
    else:
        assert reached == [PROCEED, denied(address), Verdict(errno.ECONNREFUSED)]


@pytest.mark.parametrize(
    ("permit", "verdict"),
    [
        (Permit("listen", "db", 0), Verdict(allowance=0)),
        (Permit("listen", "0.0.0.0:80", 1), Verdict(allowance=1)),
        (Permit("attempt", "*:80", 2), Verdict(errno.EACCES, allowance=2)),
        (Permit("listen", "web", 0), denied(WILDCARD)),
        (Permit("connect", "db", 0), denied(WILDCARD)),
        (Permit("connect", "*", 0), denied(WILDCARD)),
    ],
)
def test_permits_to_listen(permit, verdict):
    assert judge_listen(WILDCARD, True, [permit], "db") == verdict


@pytest.mark.parametrize(
    ("permit", "verdict"),
    [
        (Permit("connect", "192.0.2.1:80", 0), Verdict(allowance=0)),
        (Permit("attempt", "192.0.2.1", 1), Verdict(errno.EACCES, allowance=1)),
        (Permit("connect", "192.0.2.1:81", 0), denied(REMOTE)),
        (Permit("listen", "*", 0), denied(REMOTE)),
    ],
)
def test_permits_to_connect(permit, verdict):
    assert judge_reach(REMOTE, "stranger", False, True, [permit]) == verdict


def test_a_datagram_connect():
    def silent(address, holder, gate_open=True, permits=()):
        return judge_reach(address, holder, True, gate_open, permits)

    unreachable = Verdict(errno.ENETUNREACH, harmless=ROUTE_CHECK.what)
    assert silent(REMOTE, "stranger") == silent(LOOPBACK, "nobody", False) == unreachable
    assert silent(REMOTE, "stranger", permits=[Permit("connect", "*", 0)]) == Verdict(allowance=0)
    assert silent(DNS, "stranger") == silent(DNS, "nobody") == denied(DNS)
    assert silent(LOOPBACK, "stranger") == denied(LOOPBACK)
    assert silent(LOOPBACK, "nobody") == Verdict(errno.ECONNREFUSED)


@pytest.mark.parametrize("silent", [True, False])
def test_a_look_up_on_loopback_is_a_finding_though_no_socket_holds_the_port(silent):
    resolver = ip("127.0.0.11", 53)
    assert judge_reach(resolver, "nobody", silent, True, []).code == "NETWORK_DENIED"
    assert judge_reach(resolver, "run", silent, True, []) == PROCEED


def test_a_system_socket_is_quietly_absent():
    verdict = judge_reach(NSCD, "stranger", False, False, [])
    assert (verdict.error, verdict.code, "nscd" in verdict.harmless) == (errno.ENOENT, None, True)
    for near in (NSCD._replace(host=f"{NSCD.host}2"), NSCD._replace(family="other")):
        assert judge_reach(near, "stranger", False, True, []).code == "NETWORK_DENIED"


def test_without_a_permit_no_call_ever_reaches_a_stranger():
    for address, silent, gate_open in product([*PLACES, DNS, NSCD], (True, False), (True, False)):
        assert judge_reach(address, "stranger", silent, gate_open, []).error
