import threading
from contextlib import suppress

import pytest

from probe.clients.http import fetch
from probe.clients.replies import Secrets
from probe.clients.streamable import HttpServer, HttpSession
from probe.runtime.open_gate import address_of
from probe.secrets.finder import Finder
from tests.support.needs import SERVERS
from tests.support.plans import child, step, table

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

WEBSITE = ["{python}", "-I", "-S", str(SERVERS / "website.py")]
URL = "http://127.0.0.1:{port.web}"


def run(world, *steps, env=(), **options):
    web = child("web", WEBSITE, env={"PORT": "{port.web}", "TOKEN": "{secret.key}", **dict(env)})
    return world.run_plan("[secrets.key]\n" + web + "".join(steps), **options)


def test_requests_carry_what_the_step_says_and_ignore_the_operators_proxy(world, stranger):
    proxy = f"http://127.0.0.1:{stranger.listen()}"
    json = {"method": "POST", "type": "application/json", "sent": '{"a":[1]}'}
    outcome = world.run_plan(
        "[secrets.key]\n"
        + child("web", WEBSITE, env={"TOKEN": "{secret.key}"})
        + step(http=URL, expect={"method": "GET"})
        + step(http=f"{URL}/", body={"a": [1]}, expect=json)
        + step(http=URL, method="PUT", body="in {root}", expect='"sent": "in {root}"')
        + step(http="http://localhost:{port.web}?a=b", headers={"X-Mark": "m"}, expect='"m"')
        + step(http=f"{URL}/private", expect_status=401)
        + step(http=f"{URL}/private", bearer="key", headers={"authorization": "old"})
        + step(http=f"{URL}/private", headers={"Authorization": "Bearer {secret.key}"}),
        env={"http_proxy": proxy, "HTTP_PROXY": proxy, "ALL_PROXY": proxy},
    )
    assert outcome.status == 0, outcome
    assert [record["outcome"] for record in outcome.receipt["steps"]] == ["passed"] * 7
    assert stranger.heard() is None


@pytest.mark.parametrize(
    ("path", "keys", "said"),
    [
        ("/private", {}, "it answered 401"),
        ("/", {"expect_status": 204}, "it answered 200"),
        ("/", {"expect": {"method": "POST"}}, '"method": "GET"'),
        ("/hang", {"timeout": 0.2}, "time ran out"),
        ("/", {"body": {"a": 2**70}}, "cannot be sent as JSON"),
        pytest.param("/big", {}, "limit of 16 MiB", marks=pytest.mark.slow),
        pytest.param("/drop", {}, "no whole HTTP response", marks=pytest.mark.slow),
        pytest.param("/", {"headers": {"X": "a\nb"}}, "HTTP forbids", marks=pytest.mark.slow),
    ],
)
def test_a_wrong_response_fails_the_step(world, path, keys, said):
    outcome = run(world, step(http=URL + path, **keys))
    assert outcome.error == ("STEP_FAILED", "journey"), outcome
    assert said in outcome.report
    assert ("Time ran out." in outcome.report) == ("timeout" in keys)


def test_a_crash_during_a_request_is_the_childs_failure(world):
    assert run(world, step(http=f"{URL}/crash")).error == ("CHILD_FAILED", "journey")


def test_a_secret_in_a_response_is_found_and_masked(world):
    names = ["body", "cookie", "gzip", "download", "escaped"]
    steps = [step(name=name, http=f"{URL}/{name}") for name in ["clean", *names]]
    outcome = run(world, *steps, step(name="last", http=f"{URL}/escaped", expect="other"))
    leaks = [f for f in outcome.receipt["findings"] if f["code"] == "SECRET_LEAK"]
    assert [(f["step"], f["child"], f["place"]) for f in leaks] == [
        (name, "web", "result") for name in [*names, "last"]
    ]
    assert "u00" not in outcome.report


def test_a_download_that_cannot_be_searched_is_a_warning(world):
    outcome = run(world, step(http=f"{URL}/damaged"))
    warned = [(found["code"], found["child"]) for found in outcome.receipt["warnings"]]
    assert (outcome.status, warned) == (0, [("SECRET_SCAN_INCOMPLETE", "web")]), outcome


def test_a_redirect_is_not_followed(world, stranger):
    elsewhere = {"ELSEWHERE": f"http://127.0.0.1:{stranger.listen()}/"}
    outcome = run(world, step(http=f"{URL}/moved", bearer="key", expect_status=302), env=elsewhere)
    assert outcome.status == 0, outcome
    assert stranger.heard() is None


def test_a_strangers_port_gets_no_request(world, stranger):
    outcome = run(world, step(http=f"http://127.0.0.1:{stranger.listen()}/", bearer="key"))
    assert outcome.error == ("STEP_FAILED", "journey"), outcome
    assert "another program listens" in outcome.report
    assert stranger.heard() is None


PROVIDER = table("[providers.p]", upstream=URL, secret="key")


@pytest.mark.slow
def test_a_step_may_go_through_a_providers_proxy(world):
    bearer = {"Authorization": "Bearer {placeholder.p}"}
    steps = [step(http="{proxy.p}" + rest, expect_status=401) for rest in ("", "/", "?a", "#a")]
    outcome = run(world, PROVIDER, *steps, step(http="{proxy.p}/private", headers=bearer))
    assert outcome.status == 0, outcome


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1:99999/",
        pytest.param("http://127.0.0.1:0/", marks=pytest.mark.slow),
        pytest.param("{proxy.p}x/", marks=pytest.mark.slow),
        pytest.param("{proxy.p}@[/", marks=pytest.mark.slow),
    ],
)
def test_a_url_with_no_usable_port_fails_its_step(world, url):
    outcome = run(world, PROVIDER, step(http=url))
    assert outcome.error == ("STEP_FAILED", "journey"), outcome
    assert "no loopback address with a valid port" in outcome.report


def test_text_after_a_proxy_cannot_move_the_url_off_loopback():
    assert address_of("http://127.0.0.1:1@elsewhere.test:1/") is None
    assert address_of("http://127.0.0.1:1@192.0.2.1:1/") is None
    assert address_of("http://[::1]:1?a:2") == ("::1", 1)


def answer_nothing(stranger, heard):
    stranger.socket.settimeout(30)
    with stranger.socket.accept()[0] as caller, suppress(TimeoutError):
        caller.settimeout(0.5)
        heard.append(caller.recv(65536))


@pytest.mark.parametrize("client", ["request", "session"])
def test_a_port_that_changes_hands_while_we_connect_gets_no_byte(stranger, client):
    looks = iter([None])

    def objection():
        return next(looks, "a stranger's")

    url, heard = f"http://127.0.0.1:{stranger.listen()}/", []
    listener = threading.Thread(target=answer_nothing, args=(stranger, heard))
    listener.start()
    if client == "request":
        assert fetch("GET", url, {"Authorization": "made-up"}, None, objection) == "a stranger's"
    else:
        session = HttpSession(
            HttpServer(url, "made-up", objection, Secrets(lambda: Finder({}), print, print))
        )
        assert (session.connect(), session.problem) == (False, "a stranger's")
    listener.join()
    assert not any(heard)
