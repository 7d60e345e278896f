"""`remote` hosts. Each is a server of the test's own, in the test's own network namespace."""

import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from tests.probe.egress.rig import (
    ENV,
    KEY,
    SECRETS,
    counts,
    host,
    run_with_secrets,
    script,
    use_of,
)
from tests.support.certificates import Authority
from tests.support.namespace import REMOTE
from tests.support.plans import allow
from tests.support.servers.api import Api
from tests.support.witness import Witness

pytestmark = [pytest.mark.confined, pytest.mark.slow]

API = host(remote=True, secrets=["key"])


@pytest.fixture
def authority(world, resolver):
    made = Authority(world.outside)
    world.env["SSL_CERT_FILE"] = str(made.file)
    return made


@pytest.fixture
def serve(authority):
    with ExitStack() as servers:

        def start(name="api.test", address=(REMOTE, 443), by=authority):
            server = servers.enter_context(Api(address, by and by.server_context(name)))
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(server.shutdown)
            return server

        yield start


def remotely(world, code, tables=API, env=None):
    return run_with_secrets(world, tables, code, "--allow-remote", env=env)


def test_a_good_certificate_and_one_resolution_whatever_the_client_says(world, resolver, serve):
    server = serve()
    resolver.addresses["api.test"] = [REMOTE, "192.0.2.2"]
    code = """
assert ask("/one", None, {"Authorization": KEY}).status == 200
on = connection()
on.sock = trusting().wrap_socket(raw(port=443), server_hostname="other.test")
assert ask("https://other.test/two", None, {"Host": "other.test"}, on=on).status == 200
"""
    outcome = remotely(world, code)
    assert (outcome.status, resolver.asked) == (0, ["api.test"]), outcome
    assert [(r["path"], r["headers"]["Host"]) for r in server.seen] == [
        ("/one", "api.test"),
        ("/two", "api.test"),
    ]
    assert server.seen[0]["headers"]["Authorization"] == KEY
    assert use_of(outcome) == {"mode": "remote", "requests": 2, "secrets": ["key"]}
    assert "but with the plan's remote hosts" in outcome.stderr
    assert "no network use outside" not in outcome.stderr


@pytest.mark.parametrize("flaw", ["another name", "another authority"])
def test_a_bad_certificate_gets_nothing(world, serve, flaw):
    stranger = Authority(world.outside, "stranger")
    server = serve("other.test") if flaw == "another name" else serve(by=stranger)
    outcome = remotely(world, "assert ask('/', KEY).status == 502")
    assert (outcome.status, server.connections, server.seen) == (0, 1, []), outcome
    assert use_of(outcome) == {"mode": "remote", "requests": 1, "failed": 1}
    assert "its certificate was refused" in outcome.report


def test_a_redirect_is_the_child_s_to_follow_and_is_judged_again(world, resolver, serve):
    server = serve()
    code = """
import urllib.error, urllib.request
request = urllib.request.Request("https://api.test/redirect?elsewhere.test", None, {"X-Key": KEY})
assert raises(urllib.error.HTTPError, lambda: urllib.request.urlopen(request))
"""
    outcome = remotely(world, code)
    assert outcome.codes == {"NETWORK_DENIED", "SECRET_SENT"}, outcome
    assert (len(server.seen), resolver.asked) == (1, ["api.test"])


def test_a_stalled_answer_ends_when_the_child_hangs_up(world, serve):
    server = serve()
    code = """
on = connection(); on.request("GET", "/stall")
while not seen(): time.sleep(0.01)
on.close()
while not seen()[0]["whole"]: time.sleep(0.01)
"""
    outcome = remotely(world, code)
    assert (outcome.status, server.seen[0]["whole"]) == (0, True), outcome
    assert use_of(outcome)["failed"] == 1


def test_a_stalled_handshake_holds_up_no_ending(world, authority):
    reached = world.outside / "reached"
    code = "on = connection(); on.request('GET', '/')\n"
    code += f"while not os.path.exists({str(reached)!r}): time.sleep(0.01)"
    plan = world.write("p.toml", f'version = 1\nname = "t"\n{SECRETS}{API}{script(code)}')
    with socket.create_server((REMOTE, 443)) as silent:
        silent.settimeout(60)
        runner = world.start("run", plan, "--allow-remote", env=ENV)
        with silent.accept()[0]:
            reached.touch()
            outcome = world.finish(runner)
    assert outcome.status == 0 and "ended before the upstream was reached" in outcome.report, (
        outcome
    )
    assert use_of(outcome) == {"mode": "remote", "requests": 1, "failed": 1}
    assert "warnings" not in outcome.receipt


def test_a_loopback_address_needs_its_allowance(world, resolver, serve):
    """The address is the test's own listener. `test_rules` covers every other kind."""
    server = serve(address=("127.0.0.1", 443))
    resolver.addresses["api.test"] = ["127.0.0.1"]
    refused = remotely(world, "assert ask().status == 502")
    assert (counts(refused), server.connections) == ({"NETWORK_DENIED": 1}, 0), refused
    assert 'allow it with connect = "127.0.0.1:443"' in refused.report
    allowed = remotely(world, "assert ask().status == 200", API + allow(connect="127.0.0.1:443"))
    assert allowed.status == 0 and allowed.receipt["allowances"][0]["used"], allowed


def test_a_name_that_does_not_resolve_or_listen_gives_502(world, resolver):
    resolver.addresses["gone.test"] = []
    code = "assert ask().status == ask(host='gone.test').status == 502"
    outcome = remotely(world, code, host(match=["api.test", "gone.test"], remote=True))
    assert "could not be resolved" in outcome.report and "Connection refused" in outcome.report
    assert outcome.status == 0, outcome


def test_a_key_in_custody_never_travels_in_the_clear(world, serve):
    secure, plain = serve(), serve(address=(REMOTE, 80), by=None)
    code = "assert [ask('/', None, {'X-Key': KEY}, secure=s).status for s in (1, 0)] == [200, 502]"
    plan = SECRETS + host(remote=True, custody="key")
    plan += script(code, env={"KEY": "{placeholder.api}"})
    outcome = world.run_plan(plan, "--allow-remote", env=ENV)
    assert (outcome.status, plain.connections) == (0, 0), outcome
    assert secure.seen[0]["headers"]["X-Key"] == KEY


def test_a_connect_allowance_passes_a_name_unread_on_its_port_alone(world, authority, serve):
    server = serve()
    code = f"""
on = http.client.HTTPSConnection("api.test", context=ssl.create_default_context(cafile={str(authority.file)!r}))
assert ask("/", on=on).status == 200 and "SSL_CERT_FILE" not in os.environ
"""  # noqa: E501
    outcome = world.run_plan(script(code) + allow(connect="api.test:443"), "--strict")
    assert (outcome.status, len(server.seen)) == (0, 1), outcome
    with Witness((REMOTE, 80)) as other:
        outcome = world.run_plan(
            script("assert rest(raw()) == b''") + allow(connect="api.test:443")
        )
        assert (counts(outcome), other.count) == ({"NETWORK_DENIED": 1}, 0), outcome


class Proxy:
    """An operator's proxy, which leads every tunnel to one address."""

    def __init__(self, leads_to):
        self.heads, self._leads_to = [], leads_to
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while end := self.listener.accept()[0]:
                self.heads.append(end.recv(4096).decode())
                if "denied.test" in self.heads[-1]:
                    end.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
                    continue
                if "mute.test" in self.heads[-1]:
                    end.close()
                    continue
                far = socket.create_connection(self._leads_to)
                end.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                for pair in ((end, far), (far, end)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError), sink:
            while data := source.recv(65536):
                sink.sendall(data)


def test_the_operator_s_proxy_is_honoured(world, resolver, serve):
    behind, direct = serve(address=(REMOTE, 8443)), serve("near.test")
    proxy = Proxy((REMOTE, 8443))
    resolver.addresses |= {"api.test": [], "local.test": ["127.0.0.1"]}
    code = """
assert "HTTPS_PROXY" not in os.environ and ask().status == ask(host="near.test").status == 200
assert ask(host="denied.test").status == ask(host="local.test").status == 502
assert ask(host="mute.test").status == 502
"""
    env = {"HTTPS_PROXY": f"http://me:p%40ss@{proxy.address}", "NO_PROXY": "x.test, near.test"}
    with proxy.listener:
        outcome = remotely(world, code, host(match="*.test", remote=True), env)
    assert (counts(outcome), len(behind.seen), len(direct.seen)) == ({"NETWORK_DENIED": 1}, 1, 1)
    assert "proxy gave no answer" in outcome.report
    assert [head.split()[1] for head in proxy.heads] == [
        "api.test:443",
        "denied.test:443",
        "mute.test:443",
    ]
    assert "Basic bWU6cEBzcw==" in proxy.heads[0] and "proxy answered 403" in outcome.report


@pytest.mark.parametrize("url", ["socks5://p.test", "http://:3128", "p.test:0", "p.test:x"])
def test_a_proxy_that_cannot_be_used_is_not_bypassed(world, serve, url):
    server = serve()
    outcome = remotely(world, "assert ask().status == 502", env={"https_proxy": url})
    assert (outcome.status, server.connections) == (0, 0), outcome
    assert "must be given as http://HOST:PORT" in outcome.report


def test_a_host_that_speaks_no_tls_gets_nothing(world, serve):
    server = serve(by=None)
    outcome = remotely(world, "assert ask('/', KEY).status == 502")
    assert (outcome.status, server.seen) == (0, []) and "handshake failed" in outcome.report, (
        outcome
    )
