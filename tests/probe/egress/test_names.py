"""Look-ups are answered by the run, and named. Every resolver here is the test's own."""

import re
import socket
from subprocess import PIPE

import dns.message
import pytest

from probe.egress import names, system_names
from probe.observe import lookups
from tests.probe.egress.rig import (
    ENV,
    GIVEN,
    KEY,
    PRELUDE,
    SECRETS,
    counts,
    host,
    run_with_secrets,
    script,
    use_of,
)
from tests.support.namespace import REMOTE
from tests.support.plans import acting, allow, child, python
from tests.support.witness import Witness

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

QUERY = f"""
import dns.message, dns.query
RESOLVER = {REMOTE!r}
def query(name, kind="A"): return dns.message.make_query(name, kind)
def address(answer): return answer.answer[0][0].address
"""


def test_a_look_up_is_named_and_never_leaves(anyone, resolver):
    outcome = anyone.run_plan(script("assert not resolves('Telemetry.Example.test')", name="work"))
    assert (counts(outcome), resolver.asked) == ({"NETWORK_DENIED": 1}, []), outcome
    (finding,) = outcome.receipt["findings"]
    assert (finding["child"], finding["step"], finding["place"]) == ("work", "work", "remote")
    assert "looked up telemetry.example.test\n" in outcome.report and "  python" in outcome.report
    assert "example.test" not in outcome.stderr + str(outcome.receipt)


def test_the_printed_fixes_settle_that_name_and_no_other(world, resolver):
    code = "resolves('one.test')"
    report = world.run_plan(script(code)).report
    assert 'attempt = "one.test"' in report and 'match = "one.test"\n' in report
    assert world.run_plan(script(code) + allow(attempt="one.test")).status == 0
    other = world.run_plan(script("assert not resolves('two.test')") + allow(attempt="one.test"))
    assert counts(other) == {"NETWORK_DENIED": 1}, other
    assert not other.receipt["allowances"][0]["used"]


def test_released_allowances_for_the_resolver_keep_their_meaning(world, resolver):
    code = "assert not resolves('a.test')\n"
    code += f"assert raises(PermissionError, lambda: raw({REMOTE!r}, 53))"
    excused = world.run_plan(script(code) + allow(attempt="*:53"), "--strict")
    assert (excused.status, resolver.asked) == (0, []), excused
    assert "looked up a.test" in excused.report
    allowed = world.run_plan(
        script(f"assert resolves('a.test') == {REMOTE!r}") + allow(connect="*:53")
    )
    assert (allowed.status, resolver.asked) == (0, ["a.test"]), allowed
    for outcome in (excused, allowed):
        assert outcome.receipt["allowances"][0]["used"] and "hosts" not in outcome.receipt


def test_with_tables_only_other_names_go_to_an_allowed_resolver(world, resolver):
    code = f"""
assert resolves("api.test").startswith("198.18.") and resolves("real.test") == {REMOTE!r}
assert not resolves(OTHER.encode().hex() + ".real.test")
"""
    outcome = run_with_secrets(world, host(replies=[]) + allow(connect="*:53"), code)
    assert (counts(outcome), resolver.asked) == ({"SECRET_SENT": 1}, ["real.test"]), outcome


def test_a_sinkhole_outranks_allowances_that_would_let_names_out(world, resolver):
    code = "assert ask(host='a.test').status == ask(host='b.test').status == 503"
    plan = script(code) + allow(connect="*:53") + allow(connect="b.test")
    outcome = world.run_plan(plan, "--sinkhole")
    assert (outcome.status, resolver.asked) == (0, []), outcome


def test_each_way_of_asking_gets_an_answer_from_the_resolver_that_was_asked(anyone, resolver):
    """dnspython drops an answer from any other address, as c-ares and musl do."""
    code = """
first = address(dns.query.udp(query("api.test"), RESOLVER, 30))
assert address(dns.query.tcp(query("API.test."), RESOLVER, 30)) == first
assert address(dns.query.udp(query("api.test"), "2001:db8::53", 30)) == first
assert address(dns.query.udp(query("api.test"), "127.0.0.11", 30, source="127.0.0.7")) == first
for family, server in ((socket.AF_INET, RESOLVER), (socket.AF_INET6, "2001:db8::53")):
    end, wire = socket.socket(family, socket.SOCK_DGRAM), query("api.test").to_wire()
    end.settimeout(30)
    assert end.sendmsg([wire[:5], wire[5:]], [], 0, (server, 53)) == len(wire)
    assert end.recvmsg(512)[3][:2] == (server, 53)
    end.connect((server, 53)); end.send(wire)
    assert end.recvfrom(512)[1][:2] == (server, 53)
    if family == socket.AF_INET:
        own = socket.socket(family, socket.SOCK_DGRAM); own.bind(("127.0.0.1", 0))
        end.sendto(b"?", own.getsockname()); end.connect(own.getsockname())
        own.sendto(b"!", own.recvfrom(1)[1])
        assert end.recvfrom(1)[1] == own.getsockname()
for name, kind in (("api.test", "AAAA"), ("_443._https.api.test", "HTTPS")):
    empty = dns.query.udp(query(name, kind), RESOLVER, 30)
    assert (empty.rcode(), empty.answer) == (0, [])
assert raises(socket.herror, lambda: socket.gethostbyaddr(first))
"""
    outcome = anyone.run_plan(host(replies=[]) + script(QUERY + code))
    assert (outcome.status, resolver.asked) == (0, []), outcome


@pytest.mark.parametrize(
    "use",
    [
        "raw(RESOLVER, 53).close()",
        "raw(RESOLVER, 53).sendall(b'GET / HTTP/1.1')",
        "end = socket.socket(2, 2); end.connect((RESOLVER, 53)); end.send(b'no query')",
        "socket.socket(2, 2).sendto(b'no query, though long enough', (RESOLVER, 53))",
        "assert raises(PermissionError, lambda: socket.socket().sendto(b'?', (RESOLVER, 53)))",
        "for _ in range(70): raises(PermissionError, lambda: kept.append(raw(RESOLVER, 53)))\n"
        "assert len(kept) == 64",
    ],
)
def test_another_use_of_port_53_is_a_finding_by_its_address(world, resolver, use):
    outcome = world.run_plan(host(replies=[]) + script(f"{QUERY}kept = []\n{use}"))
    assert (outcome.codes, resolver.asked) == ({"NETWORK_DENIED"}, []), outcome
    assert f"on {REMOTE}:53" in outcome.report


def test_a_silent_socket_is_reported_in_its_step_though_its_child_runs_on(world, resolver):
    code = f"end = socket.socket(2, 2); end.connect(({REMOTE!r}, 53)); print('up', flush=True)"
    app = child("app", python(f"{PRELUDE}{code}; time.sleep(600)"), ready={"log": "up"})
    outcome = world.run_plan(app + script(f"time.sleep({lookups.QUERY_PATIENCE})"))
    assert outcome.codes == {"NETWORK_DENIED"} and outcome.error[1] != "termination", outcome


def test_the_run_s_own_resolver_and_an_excused_one_work_beside_tables(world, resolver):
    code = """
own = socket.socket(2, 2); own.bind(("127.0.0.1", 53)); own.settimeout(5)
socket.socket(2, 2).sendto(b"mine", ("127.0.0.1", 53))
assert own.recv(9) == b"mine" and address(dns.query.tcp(query("api.test"), RESOLVER, 30))
"""
    outcome = world.run_plan(host(replies=[]) + script(QUERY + code) + allow(attempt="*:53"))
    assert outcome.status == 0, outcome


def test_the_name_of_an_address_that_the_run_did_not_give_out_is_a_look_up(world, resolver):
    code = "resolves('api.test'); resolves('1.0.18.198.evil.test')\n"
    code += "raises(socket.herror, lambda: socket.gethostbyaddr('198.18.0.77'))"
    outcome = world.run_plan(host(replies=[]) + script(code))
    assert counts(outcome) == {"NETWORK_DENIED": 2}, outcome


def test_a_query_is_named_though_its_sender_is_gone_at_once(world, resolver):
    code = "end = socket.socket(2, 2); end.connect((RESOLVER, 53))\n"
    code += "end.send(query('quick.test').to_wire()); os._exit(0)"
    outcome = world.run_plan(script(QUERY + code))
    assert counts(outcome) == {"NETWORK_DENIED": 1} and "up quick.test" in outcome.report, outcome


def test_a_stranger_gets_nothing_from_the_responder(world, resolver):
    code = """
asker = socket.socket(2, 2); asker.connect((RESOLVER, 53))
print(asker.getpeername()[1], flush=True); sys.stdin.readline()
assert resolves("after.test")
"""
    words = ["--sinkhole", "--", "python", "-c", PRELUDE + QUERY + code]
    runner = world.start("run", *words, stdin=PIPE)
    with Witness(kind=socket.SOCK_DGRAM) as stranger:
        wire = dns.message.make_query("stranger.test", "A").to_wire()
        stranger.socket.sendto(wire, ("127.0.0.1", int(runner.stdout.readline())))
        outcome = world.finish(runner)
        assert stranger.count == 0
    assert "after.test" in outcome.report and "stranger.test" not in outcome.report, outcome


def test_nothing_is_answered_before_the_gate(world, resolver):
    early = acting("lookup:api.test", "attest:logs=logs", "release", "ready", "stay")
    outcome = world.run_plan(host(replies=[]) + child("c", early, sinks=["logs"]))
    assert outcome.error == ("NETWORK_BEFORE_GATE", "attestation"), outcome
    entries = outcome.diagnostics["beforeManifest"]["entries"]
    assert [e for e in entries if e["type"] == "file"] == [] and resolver.asked == []


def test_a_name_is_declared_on_its_ports_only_and_for_tcp_only(world, resolver):
    code = """
assert ask(host="api.test:8443").status == 503 and ask(host="alt.test:8443").status == 200
assert ask(host="alt.test").status == 503
datagrams = socket.socket(2, 2)
assert raises(PermissionError, lambda: datagrams.sendto(b"?", ("api.test", 443)))
assert raises(OSError, lambda: datagrams.connect(("api.test", 443)))
assert raises(PermissionError, lambda: raw("198.18.7.7", 443))
"""
    outcome = world.run_plan(host(match=["api.test", "alt.test:8443"], replies=[{}]) + script(code))
    assert counts(outcome) == {"NETWORK_DENIED": 4}, outcome
    assert use_of(outcome) == {"mode": "replies", "requests": 1}
    assert "called connect on api.test:8443" in outcome.report
    assert "called send on api.test:443" in outcome.report
    assert "1 x A datagram `connect` off loopback" in outcome.report


def test_a_secret_in_a_name_is_found_in_any_case_and_across_labels(world, resolver):
    code = """
coded = base64.urlsafe_b64encode(OTHER.encode()).decode().rstrip("=")
for name in (KEY.lower(), KEY[:9] + "." + KEY[9:], coded.upper(), OTHER.encode().hex(), "_" + KEY):
    assert not resolves(name + ".open.test"), name
assert resolves(KEY + ".keyed.test")
"""
    tables = host("open", ["*.open.test", "open.test"], replies=[])
    tables += host("keyed", "*.keyed.test", replies=[], secrets=["key"])
    outcome = run_with_secrets(world, tables, code)
    assert counts(outcome) == {"SECRET_SENT": 5}, outcome
    assert use_of(outcome, "keyed") == {"mode": "replies", "secrets": ["key"]}
    assert "secrets" not in use_of(outcome, "open")
    assert "[secret].open.test" in outcome.report and KEY[9:].lower() not in outcome.report.lower()


def test_a_released_plan_is_only_warned_of_a_secret_in_an_excused_look_up(world, resolver):
    plan = SECRETS + script("resolves(KEY + '.test')", env=GIVEN)
    excused = world.run_plan(plan + allow(attempt="*:53"), env=ENV)
    assert (excused.status, counts(excused, "warnings")) == (0, {"SECRET_IN_LOOKUP": 1}), excused
    assert world.run_plan(plan, env=ENV).codes == {"SECRET_SENT", "NETWORK_DENIED"}
    assert world.run_plan(plan + allow(attempt="*.test"), env=ENV).codes == {"SECRET_SENT"}


@pytest.mark.parametrize("options", ["", "options ndots:5"])
def test_search_domains_are_no_part_of_a_name(world, resolver, options):
    resolver.configure(f"search corp.test svc.corp.test\n{options}")
    code = "assert not resolves('a.b.test')"
    assert world.run_plan(script(code) + allow(attempt="a.b.test")).status == 0
    code = "assert ask(host='db').status == ask(host='api.test').status == 200"
    outcome = world.run_plan(host(match=["db", "api.test"], replies=[{}]) + script(code))
    assert outcome.status == 0, outcome


def test_a_name_in_the_hosts_file_is_routed_too(world, resolver):
    resolver.list_hosts(f"{REMOTE} api.test\n192.0.2.2 shared.test other.test\n127.0.0.9 own.test")
    code = """
assert resolves("api.test").startswith("192.") and ask().status == 200
assert raises(PermissionError, lambda: raw("shared.test"))
with socket.create_server(("127.0.0.9", 0)) as own:
    raw("own.test", own.getsockname()[1]), own.accept()
"""
    table = host(match=["api.test", "shared.test", "own.test:*"], replies=[{}])
    outcome = world.run_plan(table + script(code))
    assert (counts(outcome), use_of(outcome)["requests"]) == ({"NETWORK_DENIED": 1}, 1), outcome


@pytest.mark.slow
def test_a_flood_of_names_meets_the_limit(world, resolver):
    code = f"""
found = [resolves(f"n{{n}}.many.test") for n in range({names.MAX_NAMES + 5})]
assert len(set(found[:-5])) == {names.MAX_NAMES} and found[-5:] == [None] * 5
"""
    outcome = world.run_plan(host(match="*.many.test", replies=[]) + script(code))
    assert counts(outcome) == {"NETWORK_DENIED": 5} and "limit of 4,096" in outcome.report, outcome


@pytest.mark.slow
def test_an_endless_flood_does_not_hold_off_the_time_limit(world, resolver):
    code = (
        "end = socket.socket(2, 2); end.connect((RESOLVER, 53)); wire = query('a.test').to_wire()\n"
    )
    outcome = world.run_plan(script(QUERY + code + "while True: end.send(wire)", timeout=1.5))
    assert outcome.codes <= {"NETWORK_DENIED", "STEP_FAILED"}, outcome
    assert outcome.diagnostics["terminationVerified"]
    assert any(finding.get("timedOut") for finding in outcome.receipt["findings"])


def test_a_run_with_no_look_up_imports_no_library_for_one(world):
    outcome = world.run("run", "--", "true", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert outcome.status == 0 and "probe.runtime.run" in loaded
    heavy = {"dns", "httptools", "h11", "httpx2", "cryptography", "ssl", "idna", "brotli"}
    assert not heavy & loaded and not [name for name in loaded if name.startswith("probe.egress.")]


def test_hosts_need_level_confined(world):
    plan = host(replies=[]) + script("") + allow(unobserved="s")
    outcome = world.run_plan(plan, "--level", "attested")
    assert outcome.status == 3 and "need level confined" in outcome.stderr, outcome


def test_the_search_list_is_read_as_resolvers_do():
    read = system_names.search_list
    assert read("domain a.test\nsearch B.test. c.b.test # x\noptions rotate ndots:2", "h") == (
        ["c.b.test", "b.test"],
        2,
    )
    assert read("search .", "h.lan") == ([], 1) and read("", "h.lan") == (["lan"], 1)
    meant = read("search lan", "h").meant
    assert meant("a.b.lan", (), lambda _: False) == "a.b.lan"
    assert meant("db.lan", (), lambda _: True) == "db.lan"


SUITE = """
import socket, pytest
def ask(name):
    try: socket.gethostbyname(name)
    except OSError: pass
def allowed(**kind): return pytest.mark.genesis_probe_allow(**kind, reason="for this test")
def test_quiet(): pass
def test_nosy(): ask("a.test")
@allowed(attempt="*.test")
def test_named(): ask("a.test")
@allowed(attempt="*:53")
def test_any(): ask("a.test")
@allowed(attempt="b.test")
def test_other(): ask("a.test")
@allowed(connect="a.test")
def test_opened(): pass
"""


def test_under_pytest_a_look_up_fails_the_test_that_made_it(world, resolver):
    world.write("test_it.py", SUITE)
    outcome = world.finish(world.spawn(["pytest", "--genesis-probe", "-q", "-rfE"]))
    failed = re.findall(r"(?m)^(?:FAILED|ERROR) test_it.py::test_(\w+)", outcome.stdout)
    assert sorted(failed) == ["nosy", "opened", "other"], outcome
    assert "looked up a.test" in outcome.stdout and "for the whole run" in outcome.stdout
