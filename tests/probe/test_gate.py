import json
import posixpath
import random
from collections import Counter

import pytest

from probe import gate
from probe.gate import Attest, ReadyMessage, Rejected, Resolved, Sink
from tests.support import damage

ROOT, ROLES = "/tmp/gp-1", ["database", "logs"]
GOOD = {
    "type": "attest",
    "sinks": [{"role": "database", "path": "{root}/db"}, {"role": "logs", "path": "{root}/logs"}],
}
MALFORMED, DUPLICATE = "ATTESTATION_MALFORMED", "ATTESTATION_DUPLICATE"
MISMATCH, DEFAULT, OUTSIDE = "SINK_ROLES_MISMATCH", "SINK_DEFAULT_ROOT", "SINK_OUTSIDE_ROOT"


def rejection(check, *arguments):
    """The code and the role, or None."""
    try:
        check(*arguments)
    except Rejected as rejected:
        return rejected.code, rejected.role
    return None


def lexically(path):
    return Resolved(posixpath.normpath(path))


def test_each_kind_of_message_is_read():
    sinks = [Sink("database", "{root}/db"), Sink("logs", "{root}/logs")]
    assert gate.parse(json.dumps(GOOD).encode()) == Attest(sinks)
    assert gate.parse(b'{"type":"ready"}') == ReadyMessage()
    assert gate.parse(b'{"type":"ready","port":65535}\r') == ReadyMessage(65535)
    assert gate.parse(b'{"type":"call","n":1}') == {"type": "call", "n": 1}


@pytest.mark.parametrize(
    "line",
    [
        b"",
        b"{",
        b"\xff",
        b"[]",
        b'"attest"',
        b"{}",
        b'{"type":1}',
        b'{"type":"attest"}',
        b'{"type":"attest","sinks":{}}',
        b'{"type":"attest","sinks":[],"sinks":[]}',
        b'{"type":"attest","sinks":[],"more":1}',
        b'{"type":"attest","sinks":[{"role":"a/b","path":"{root}/x"}]}',
        b'{"type":"attest","sinks":[{"role":"a\\n","path":"{root}/x"}]}',
        b'{"type":"attest","sinks":[{"role":"a","path":"{root}/x","ok":true}]}',
        b'{"type":"ready","port":0}',
        b'{"type":"ready","port":65536}',
        b'{"type":"ready","port":true}',
        b'{"type":"ready"}{"type":"ready"}',
        b'{"type":"x","a":' + b"[" * 70 + b"]" * 70 + b"}",
    ],
)
def test_a_malformed_line(line):
    assert rejection(gate.parse, line) == (MALFORMED, None)


def test_the_line_limit_is_exact():
    line = b'{"type":"ready"}'.ljust(gate.MAX_LINE)
    assert rejection(gate.parse, line) is None
    assert rejection(gate.parse, line + b" ") == (MALFORMED, None)


@pytest.mark.parametrize(
    ("message", "attested", "released", "code"),
    [
        (Attest([]), False, False, None),
        (Attest([]), True, False, DUPLICATE),
        (Attest([]), True, True, DUPLICATE),
        (ReadyMessage(), False, False, MALFORMED),
        (ReadyMessage(), True, False, MALFORMED),
        ({"type": "call"}, True, False, MALFORMED),
        (ReadyMessage(), True, True, None),
    ],
)
def test_the_order_of_messages(message, attested, released, code):
    assert rejection(gate.check_order, message, attested, released) == (code and (code, None))


@pytest.mark.parametrize(
    "path", ["", "logs", "/logs", f"{ROOT}/logs", "{root}", "{root}x", "{root}//x", "{root}/a\0"]
)
def test_a_path_must_be_the_placeholder_and_a_relative_path(path):
    assert rejection(gate.check_claims, [Sink("logs", path)], ["logs"]) == (MALFORMED, "logs")


@pytest.mark.parametrize(
    ("roles", "expected"),
    [
        (["logs", "database"], None),
        ([], (MISMATCH, "database")),
        (["database"], (MISMATCH, "logs")),
        (["database", "logs", "logs"], (DUPLICATE, "logs")),
        # A role that the child made up is not published.
        (["database", "logs", "private"], (MISMATCH, None)),
        (["private", "private"], (DUPLICATE, None)),
    ],
)
def test_the_roles_must_be_exactly_the_plans(roles, expected):
    assert rejection(gate.check_claims, [Sink(r, "{root}/x") for r in roles], ROLES) == expected


@pytest.mark.parametrize(
    ("resolved", "protected", "code"),
    [
        (Resolved(f"{ROOT}/logs"), [], None),
        (Resolved(ROOT), [], None),
        (Resolved(f"{ROOT}/logs", escapes=True), [], OUTSIDE),
        (Resolved(f"{ROOT}0/logs"), [], OUTSIDE),
        (Resolved("/state2/logs"), ["/state"], OUTSIDE),
        (Resolved("/state/logs"), ["/other", "/state"], DEFAULT),
        (Resolved(f"{ROOT}/home/state/logs"), [f"{ROOT}/home/state"], DEFAULT),
        (Resolved(f"{ROOT}/logs"), ["/tmp"], None),
        (Resolved("/tmp/logs"), ["/tmp"], DEFAULT),
    ],
)
def test_where_the_last_sink_may_resolve(resolved, protected, code):
    places = {f"{ROOT}/db": Resolved(f"{ROOT}/db"), f"{ROOT}/logs": resolved}
    sinks = [Sink("database", "{root}/db"), Sink("logs", "{root}/logs")]
    found = rejection(gate.check_places, sinks, ROOT, protected, places.get)
    assert found == (code and (code, "logs"))


def passes(line):
    """Anything but `Rejected` escapes, and fails the test."""
    try:
        message = gate.parse(line)
        gate.check_order(message, False, False)
        gate.check_claims(message.sinks, ROLES)
        gate.check_places(message.sinks, ROOT, [], lexically)
    except Rejected:
        return False
    return True


def should_pass(line):
    """The wire's rules once more, on the standard library's JSON reader."""
    try:
        top = json.loads(line.decode(), object_pairs_hook=lambda pairs: tuple(sorted(pairs)))
        (first, sinks), second = top
        claims = [(role, path) for (a, path), (b, role) in sinks if (a, b) == ("path", "role")]
        real = [posixpath.normpath(path.replace("{root}", ROOT, 1)) + "/" for _, path in claims]
        return (
            (first, second, len(sinks)) == ("sinks", ("type", "attest"), 2)
            and sorted(role for role, _ in claims) == ROLES
            and all(p.startswith("{root}/") and p[7:8] != "/" and "\0" not in p for _, p in claims)
            and all(path.startswith(ROOT + "/") for path in real)
        )
    except (ValueError, TypeError, AttributeError):
        return False


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_attestation_passes_only_if_it_is_still_a_good_one(seed):
    rng, outcomes = random.Random(seed), Counter()
    for _ in range(500):
        tail = "/".join(rng.choices(["..", "..", ".", "", "a", "gp-1", "gp-10"], k=4))
        for line in (
            damage.to_bytes(rng, json.dumps(GOOD).encode()),
            json.dumps(damage.to_document(rng, GOOD)).encode(),
            json.dumps(GOOD).replace("/logs", f"/{tail}").encode(),
        ):
            outcomes[passes(line)] += 1
            assert passes(line) == should_pass(line), line
    assert min(outcomes[True], outcomes[False]) > 50
