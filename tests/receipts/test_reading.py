import codecs
import json
import random

import orjson
import pytest

from receipts import diff, privacy, reading, verify
from receipts.errors import InputError
from receipts.render import html, junit, markdown, view
from receipts.render.text import Terminal
from tests.receipts import samples as s
from tests.receipts.samples import changed, encode, examine

RESAVES = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "tabs and sorted keys": lambda t: json.dumps(
        json.loads(t), indent="\t", sort_keys=True
    ).encode(),
    "code fence": lambda text: f"```json\n{text}```\n".encode(),
    "one line": lambda text: json.dumps(json.loads(text)).encode(),
}
COMMITTED = {"type": "GENESIS_ORACLE_COMMITMENT", "commitment": s.COMMITMENT}
REVEALED = {"type": "GENESIS_ORACLE_REVEAL", "canonicalJson": s.ORACLE, "saltHex": s.SALT}
READY = {"type": "GENESIS_PROBE_LOCAL_READY", "endpoint": "http://127.0.0.1:4000/mcp"}


def issued(content):
    return {"type": "GENESIS_PROBE_RECEIPT", **content}


def stream(*events):
    return b"".join(orjson.dumps(event) + b"\n" for event in events)


@pytest.mark.parametrize("resave", RESAVES)
def test_a_resaved_receipt_reads_the_same(resave):
    content = changed(s.attested(), {"allowances.0.reason": "Größe 😀"})
    assert reading.parse(RESAVES[resave](encode(content).decode())).content == content


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "the file is empty"),
        (encode(s.success())[:900], "truncated"),
        (b'{"a": 1,}', "not valid JSON at line 1"),
        (b"\xff\xd8\xff", "not UTF-8"),
        (b"[]", "not an object"),
        (b'{"name": "a package"}', 'it has no "schema"'),
        (b'{"status": "success"}', 'it has no "schema"'),
        (b'{"payloadType": "x"}', "signature envelope"),
        (encode(s.success() | {"schema": "genesis-probe.receipt/2"}), "upgrade"),
        (b"[" * 65 + b"]" * 65, "deeper than the limit of 64"),
        (b'{"a":' * 100_000, "deeper than the limit of 64"),
        (b'{"status": "failure",' + encode(s.success())[1:], "'status' is repeated"),
        (b'{"st\\u0061tus": "failure",' + encode(s.success())[1:], "'status' is repeated"),
        (stream(READY), "has no GENESIS_PROBE_RECEIPT"),
        (stream(READY, COMMITTED), "has no GENESIS_PROBE_RECEIPT"),
        (stream(issued(s.original()), issued(s.original())), "has 2 receipts"),
        (stream(READY, issued(s.original()))[:-40], "the event on line 2 is damaged"),
        (stream(READY, issued({})), 'it has no "schema"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_receipt_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        reading.parse(data)
    (problem,) = verify.problems(data)
    assert cause in problem


@pytest.mark.parametrize("data", [b'{"a": 1,}', b"int main() {", b'{\n"type": "GENESIS_X",\n}'])
def test_broken_json_is_not_mistaken_for_a_cut_file_or_a_stream(data):
    (problem,) = verify.problems(data)
    assert problem.startswith("not valid JSON")


def test_problems_is_empty_only_for_a_sound_receipt():
    assert verify.problems(encode(s.failure())) == []
    assert verify.problems(encode(s.failure() | {"status": "success"}))


@pytest.mark.parametrize("sample", [s.original, s.rehearsal])
@pytest.mark.parametrize("resave", ["crlf", "utf-16"])
def test_a_receipt_is_found_in_captured_output(sample, resave):
    events = stream(READY, COMMITTED) + b"Press Enter: " + stream(REVEALED, issued(sample()))
    text = f"\n> app@1.0.0 probe\n> node probe.mjs\n\n{events.decode()}done\n"
    examined = verify.examine(reading.parse(RESAVES[resave](text)))
    assert examined.document.content == sample()
    assert len(examined.document.events) == 4
    assert examined.problems == []


def test_a_lone_receipt_event_may_be_indented():
    assert reading.parse(encode(issued(s.original()))).content == s.original()


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([REVEALED, COMMITTED], "repeated or out of order"),
        ([COMMITTED, COMMITTED], "repeated or out of order"),
        ([COMMITTED | {"commitment": "1" * 64}], "the stream's commitment is not the receipt's"),
        ([REVEALED | {"saltHex": "1" * 64}], "the stream's reveal is not the receipt's"),
        ([REVEALED | {"canonicalJson": "{}"}], "the stream's reveal is not the receipt's"),
        ([READY | {"auth": "Bearer abc12345"}], "the stream holds a bearer"),
    ],
)
def test_the_stream_must_agree_with_its_receipt(events, reason):
    (problem,) = verify.problems(stream(*events, issued(s.original())))
    assert reason in problem


def test_a_bearer_between_the_events_is_found():
    assert verify.problems(b"+ curl -H 'Bearer abc12345'\n" + stream(issued(s.original())))


def test_a_stream_may_not_reveal_what_its_receipt_keeps_back():
    failed = {"status": "failure", "error": {"code": "PROBE_INTERRUPTED", "message": "Stopped."}}
    content = s.original() | failed | {"oracle": {"commitment": s.COMMITMENT}}
    assert verify.problems(stream(COMMITTED, issued(content))) == []
    assert verify.problems(stream(COMMITTED, REVEALED, issued(content)))


def read_every_way(data):
    """Whatever the bytes, reading gives a refusal or a result in every format; never a crash."""
    try:
        examined = verify.examine(reading.parse(data))
        shown = view.build(examined, "sample")
    except InputError:
        return None
    changes = diff.changes(s.live(), examined.document.content)
    assert all(line.isprintable() for line in Terminal(colour=False, width=80).changes(changes))
    lines = Terminal(colour=False, width=80).receipt(shown, manifest=True)
    assert all(line.isprintable() for line in lines)
    assert markdown.render([shown, shown], changes)
    assert junit.render([shown], changes)
    return shown


@pytest.mark.parametrize("seed", range(4))
def test_random_damage_to_the_bytes_never_crashes_the_reader(seed):
    chance, refused = random.Random(seed), 0
    whole = [encode(s.live()), encode(s.relay()), stream(COMMITTED, issued(s.original()))]
    for _ in range(300):
        data = bytearray(chance.choice(whole))
        at = chance.randrange(len(data))
        noise = chance.choice([b"", b'"', b"\\", b"{", b"\n", b"9", b"\0", chance.randbytes(2)])
        data[at : at + chance.choice([0, 1, 1, 30, len(data)])] = noise
        refused += read_every_way(bytes(data)) is None
    assert 100 < refused < 300


@pytest.mark.parametrize("seed", range(4))
def test_random_values_never_crash_the_reader(seed):
    chance, shown = random.Random(seed), []
    values = [
        None,
        True,
        False,
        0,
        -1,
        2**63,
        1e300,
        "",
        "x",
        "\x1b[H",
        "/etc/x",
        [],
        {},
        [{}],
        ...,
    ]
    for _ in range(250):
        content = chance.choice(s.ALL)()
        where, key, _ = chance.choice(list(privacy.walk(content))[1:])
        # Half the time a value that fits, from another receipt, so that the deeper rules run.
        fitting = [value for _, name, value in privacy.walk(chance.choice(s.ALL)()) if name == key]
        value = chance.choice(chance.choice([values, fitting or values]))
        path = where.replace("[", ".").replace("]", "")
        shown.append(read_every_way(encode(changed(content, {path: value}))))
    readable = [each for each in shown if each]
    assert 50 < len(readable) < 200
    assert all(html.render([each], []) for each in readable[:5])


@pytest.mark.parametrize("sample", [s.failure, s.leak, s.refused, s.blocked, s.running])
def test_no_mix_of_summary_fields_turns_a_run_into_a_sound_success(sample):
    chance, good = random.Random(0), s.success()
    for _ in range(60):
        borrowed = chance.sample(["error", "phases", "diagnostics", "steps", "level", "endedAt"], 3)
        content = sample() | {key: good[key] for key in borrowed} | {"status": "success"}
        assert not examine(content).sound
