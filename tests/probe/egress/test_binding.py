"""A secret goes only to the hosts that may have it, and a key in custody to its one host."""

import pytest

from tests.probe.egress.rig import (
    ENV,
    KEY,
    OTHER,
    SECRETS,
    STAND_IN,
    TO,
    counts,
    host,
    run_with_secrets,
    script,
    use_of,
)
from tests.support.plans import child, python

pytestmark = [pytest.mark.confined, pytest.mark.namespace, pytest.mark.usefixtures("resolver")]

API = STAND_IN + host(to=TO, secrets=["key"])
FORMS = r"""
import brotli, io, urllib.parse, zipfile
from importlib import import_module
zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes.txt", data)
    return file.getvalue()
def coded(name, data): return "/", data, {"Content-Encoding": name}
def forms(secret):
    text = b"some text, " * 50 + secret.encode()
    return [
        ("/?k=" + urllib.parse.quote(secret, ""), None, {}),
        ("/", None, {"Authorization": "Basic " + base64.b64encode(text[-99:]).decode()}),
        ("/", None, {"Cookie": secret}),
        ("/", json.dumps({"k": secret}).replace("/", "\\/"), {}),
        ("/", secret.encode("utf-16"), {}),
        ("/", secret.encode().hex(), {}),
        ("/", iter([bytes([byte]) for byte in secret.encode()]), {}),
        ("/", gzip.compress(text), {}),
        ("/", b"--part\r\n\r\n" + zipped(text) + b"\r\n--part--", {}),
        coded("gzip", gzip.compress(b"first member") + gzip.compress(text)),
        coded("deflate", zlib.compress(text)),
        coded("deflate", zlib.compress(text, wbits=-15)),
        coded("br", brotli.compress(text)),
        coded("zstd", zstd.compress(b"first frame") + zstd.compress(text)),
        coded("GZIP, br", brotli.compress(gzip.compress(text))),
    ]
on = connection()
"""


def test_a_secret_for_the_wrong_host_is_found_in_every_form_and_goes_nowhere(anyone):
    code = "assert [ask(*form, on=on).status for form in forms(OTHER)] == [403] * 15\n"
    outcome = run_with_secrets(anyone, API, FORMS + code + "assert seen() == []")
    assert counts(outcome) == {"SECRET_SENT": 15}, outcome
    assert use_of(outcome) == {"mode": "to", "requests": 1, "refused": 15}
    assert "put the secret `other` in a request to api.test:443" in outcome.report
    assert OTHER[:12] not in outcome.report and "made-up%2F" not in outcome.report


def test_the_receipt_says_which_secrets_went_where(world):
    code = """
assert [ask(*form, on=on).status for form in forms(KEY)] == [200] * 15
assert ask(host="plain.test").status == ask("/", OTHER, host="both.test").status == 200
"""
    tables = API + host("plain", "plain.test", replies=[{}])
    tables += host("both", "both.test", replies=[{}], secrets=["key", "other"])
    outcome = run_with_secrets(world, tables, FORMS + code, "--strict")
    assert outcome.status == 0, outcome
    went = {use["name"]: use["secrets"] for use in outcome.receipt["hosts"]}
    assert went == {"api": ["key"], "plain": [], "both": ["other"]}
    assert "no tracked secret sent to a host that may not have it" in outcome.stderr
    shown = world.cli("receipts", "show", world.receipt_file).stdout
    assert "No tracked secret went to any host" in shown and "replies" in shown


def test_two_names_for_one_value_are_one_secret(world):
    outcome = run_with_secrets(world, API, "assert ask('/', KEY).status == 200", env={"OTHER": KEY})
    assert (outcome.status, use_of(outcome)["secrets"]) == (0, ["key"]), outcome


@pytest.mark.slow
def test_a_long_or_slow_body_is_cut_off_before_its_secret(world):
    code = """
def slowly():
    yield b"harmless, " + OTHER[:10].encode()
    while not seen()[-1]["tail"].startswith("harmless"): time.sleep(0.05)
    yield OTHER[10:].encode()
long = b"x" * 2_000_000 + KEY.encode() + b"x" * 3_000_000 + OTHER.encode() + b"y" * 5_000_000
assert ask("/long", long).status == 403
assert ask("/slow", slowly()).status == 403
long, slow = seen()
assert (set(long["tail"]), long["whole"], slow["whole"]) == ({"x"}, False, False)
assert slow["tail"].strip() == "harmless,", slow["tail"]
"""
    outcome = run_with_secrets(world, API, code)
    assert counts(outcome) == {"SECRET_SENT": 2}, outcome
    assert use_of(outcome)["secrets"] == ["key"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "send",
    [
        r"raw().sendall(b'POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        r"0\r\nA: %b\r\n\r\n' % S)",
        r"raw().sendall(b'GET / HTTP/1.1\r\nUnfinished: ' + S)",
        r"raw().sendall(b'POST / HTTP/1.1\r\nContent-Length: 999\r\n\r\n' + S)",
        r"raw().sendall(b'GET /small HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"
        r"GET /%b HTTP/1.1\r\n\r\n' % S)",
        r"raw().sendall(b'CONNECT b.test:443 HTTP/1.1\r\nA: %b\r\n\r\n' % S)",
        r"raw().sendall(b'AUTH ' + S + b'\r\n')",
        r"end = raw(); end.sendall(b'\0' * 100_000); end.sendall(S)",
        "trusting().wrap_socket(raw(port=443), server_hostname=S.hex() + '.test')",
    ],
)  # fmt: skip
def test_a_secret_is_found_in_an_odd_place_though_its_sender_is_gone_at_once(world, send):
    outcome = run_with_secrets(world, API, f"S = OTHER.encode()\n{send}\nos._exit(0)")
    assert counts(outcome) == {"SECRET_SENT": 1}, outcome


def test_a_secret_that_is_sent_on_the_way_out_is_found(world):
    code = """
import os, signal, urllib.request
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]); print("up", flush=True)
signal.sigwait([signal.SIGTERM])
urllib.request.urlopen("http://api.test/", os.environ["OTHER"].encode())
"""
    app = child("app", python(code), env={"OTHER": "{secret.other}"}, ready={"log": "up"})
    outcome = world.run_plan(SECRETS + host(replies=[{}]) + app + script(""), env=ENV)
    assert outcome.error == ("SECRET_SENT", "termination"), outcome


@pytest.mark.slow
def test_a_body_that_cannot_be_searched_goes_nowhere(world):
    code = """
bomb = gzip.compress(gzip.compress(bytes(1 << 20)) * 100_000)
for form in (
    coded("compress", b"?"), coded("gzip", gzip.compress(b"cut short")[:-9]),
    coded("br", b"\\xff" * 9), coded("zstd", b"no frame"), coded("gzip, gzip", bomb),
    coded("gzip," * 5, b"?"),
):
    assert ask(*form, on=on).status == 415, form[2]
assert seen() == []
assert ask(*coded("compress", b"?"), host="all.test").status == 200
assert ask("/", zstd.compress(os.urandom(999))).status == 200
"""
    tables = API + host("all", "all.test", to=TO, secrets=["key", "other"])
    outcome = run_with_secrets(world, tables, FORMS + code)
    assert counts(outcome, "warnings") == {"TRAFFIC_UNREAD": 6, "SECRET_SCAN_INCOMPLETE": 1}, (
        outcome
    )
    assert outcome.status == 0 and use_of(outcome)["unread"] == 6


SOCKET = """
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
def opened(**options): return connect("wss://api.test/socket", ssl=trusting(), **options)
"""


def test_a_websocket_passes_and_its_messages_are_searched(anyone):
    code = """
with opened() as talk:
    talk.send("hello"); assert talk.recv() == "hello"
    talk.send(["in ", "parts ", KEY]); assert talk.recv() == "in parts " + KEY
    talk.send([OTHER[:10], OTHER[10:]])
    assert raises(ConnectionClosed, talk.recv)
assert seen()[0]["tail"] == "helloin parts " + KEY
with opened() as talk:
    assert raises(ConnectionClosed, lambda: (talk.send(bytes(17 << 20)), talk.recv()))
"""
    outcome = run_with_secrets(anyone, API, SOCKET + code)
    assert (counts(outcome), counts(outcome, "warnings")) == (
        {"SECRET_SENT": 1},
        {"TRAFFIC_UNREAD": 1},
    ), outcome
    assert use_of(outcome)["secrets"] == ["key"]


def test_a_websocket_passes_in_a_run_with_no_secret(world):
    code = "with opened() as talk: talk.send('hello'); assert talk.recv() == 'hello'"
    outcome = world.run_plan(STAND_IN + host(to=TO) + script(SOCKET + code), "--strict")
    assert outcome.status == 0, outcome


def in_custody(world, code):
    tables = STAND_IN + host(to=TO, custody="key", placeholder_prefix="ghp_")
    tables += host("spy", "spy.test", to=TO)
    held = {"KEY": "{placeholder.api}"}
    return world.run_plan(SECRETS + tables + script(code, env=held), env=ENV)


def test_the_child_holds_a_placeholder_and_the_host_gets_the_key(anyone):
    code = f"""
real = {KEY[::-1]!r}[::-1]
assert KEY.startswith("ghp_") and real not in str(os.environ)
basic = lambda key: "Basic " + base64.b64encode(b"me:" + key.encode()).decode()
told = ask("/a?key=" + KEY, b"", {{"X-Key": "token " + KEY, "Authorization": basic(KEY)}}).data
assert real.encode() not in told and told.count(b"[key withheld]") == 3, told
(got,) = seen("spy.test")
assert (got["path"], got["headers"]["X-Key"]) == ("/a?key=" + real, "token " + real)
assert got["headers"]["Authorization"] == basic(real)
on = connection()
for how in ("plain", "gzip", "unframed"):
    answer = ask("/reflect?" + how, None, {{"Authorization": KEY}}, on=on)
    assert answer.data.decode() == answer.headers["X-Given"] == "[key withheld]", how
assert ask("/a", method="HEAD").status == 200
end = raw()
end.sendall(b"GET /reflect HTTP/1.0\\r\\nAuthorization: %b\\r\\n\\r\\n" % KEY.encode())
assert rest(end).endswith(b"\\r\\n\\r\\n[key withheld]")
with opened(additional_headers={{"Authorization": KEY}}) as talk:
    talk.send("hello"); assert talk.recv() == "hello"
    talk.send("key?"); assert raises(ConnectionClosed, talk.recv)
"""
    outcome = in_custody(anyone, SOCKET + code)
    assert (outcome.status, use_of(outcome)["secrets"]) == (0, ["key"]), outcome


def test_a_placeholder_for_another_host_counts_as_its_secret(world):
    code = "assert ask('/', KEY, host='spy.test').status == 403 and seen() == []"
    outcome = in_custody(world, code)
    assert counts(outcome) == {"SECRET_SENT": 1} and "the secret `key`" in outcome.report, outcome


def test_a_key_that_fits_no_header_blocks_the_run(world):
    plan = SECRETS + host(replies=[], custody="key") + script("")
    outcome = world.run_plan(plan, env=ENV | {"KEY": "two lines\nof a key"})
    assert outcome.status == 3 and "cannot go in a header" in outcome.stderr, outcome
