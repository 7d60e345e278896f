"""Reading a transcript, and `receipts report --transcript`."""

import stat
from pathlib import Path

import msgspec
import orjson
import pytest

from receipts import transcript as t
from receipts.errors import InputError

STORED = Path(__file__).with_name("schema-1") / "success-relay.json"
HOSTILE = "<script>x</script> [a](http://a.test) \x1b[2J \u202e\n```\n# Forged é"


def encoded(run_id="a" * 32, text="Hello é"):
    found = t.Problem("OUTSIDE_WRITE", False, "coder", text)
    lines = [
        t.Start(t.SCHEMA, run_id, "plan"),
        t.Prompt(1, "coder", "codex", "step-1", text),
        t.Call(1, "coder", 1, text, {text: text}, [text], "allowed", "Fine.", False),
        t.Call(1, "coder", 2, "Bash", [text], [], "denied", f"Not so: {text}", False),
        t.Effects(1, "coder", 1, [], [found], [t.File(text, "created")], [], [text]),
        t.Reply(1, "coder", text),
        t.Done(1, "coder", True),
        t.End("failure", "OUTSIDE_WRITE"),
    ]
    return b"".join(msgspec.json.encode(line) + b"\n" for line in lines)


def read(tmp_path, data):
    (tmp_path / "t").write_bytes(data)
    return t.read(tmp_path / "t")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_resaved_file_reads_like_a_clean_one(tmp_path, encoding):
    data = encoded()
    resaved = data.decode().replace("\n", "\r\n\r\n").strip().encode(encoding)
    assert read(tmp_path, resaved) == read(tmp_path, data)


def test_a_line_that_was_cut_short_is_passed_over(tmp_path):
    data = encoded()
    first = data.index(b"\n")
    for length in range(first + 1, len(data)):
        assert len(read(tmp_path, data[:length]).lines) == data[: length + 1].count(b"\n") - 1


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "not a transcript"),
        (STORED.read_bytes(), "not a transcript"),
        (encoded().partition(b"\n")[2], "not a transcript"),
        (encoded().replace(b"transcript/1", b"transcript/2"), "this version reads"),
        (encoded().replace(b'"denied"', b'"maybe"'), "line 4, is damaged"),
        (encoded().replace(b'{"type":"reply"', b"{"), "line 6, is damaged"),
        (encoded().replace(b"Z", b""), "no time with a zone"),
        (encoded().replace(b"Z", b"Y"), "no time with a zone"),
        (encoded().replace(b'"at":"2', b'"at":"0'), "no time with a zone"),
        (encoded().replace("é".encode(), b"\xe9"), "not UTF-8"),
        (b"text", "line 1, is not a transcript's first line"),
        (encoded() * 2, "a second run"),
    ],
    ids=range(12),
)
def test_a_damaged_file_is_refused(tmp_path, data, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path, data)


def test_a_page_is_private_and_keeps_an_agents_text_as_text(world):
    (file := world.out / "t.jsonl").write_bytes(encoded(text=HOSTILE))
    page = world.write("page.html", "older")
    both = ["--transcript", file] * 2
    assert world.cli("receipts", "report", *both, "-o", page).status == 0
    html = page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert "<b>Private.</b>" in html and html.count('<ol class="events">') == 2
    assert html.index("OUTSIDE_WRITE by coder") < html.index("Call 2")
    markdown = world.cli("receipts", "report", "--transcript", file).stdout
    assert markdown.startswith("> **Private.**")
    outside_fences = "".join(markdown.split("````")[::2])
    for active in ("<script", "\x1b", "\u202e"):
        assert active not in html + outside_fences
    assert "\x1b" not in markdown and "](" not in outside_fences and "\n# Forged" not in markdown


def test_with_a_receipt_it_must_be_of_that_run(world):
    file = world.out / "t.jsonl"
    file.write_bytes(encoded(orjson.loads(STORED.read_bytes())["runId"]))
    words = ["receipts", "report", STORED, "--transcript", file]
    page = world.cli(*words, "--format", "html").stdout
    assert "Private." in page and "Relay rounds" in page
    assert "Private." not in world.cli(*words[:3], "--format", "html").stdout
    for more, complaint in [
        (["--format", "junit"], "html and markdown"),
        (["-o", file], "the transcript itself"),
        (["--transcript", file] * 2, "at most two"),
    ]:
        outcome = world.cli(*words, *more)
        assert outcome.status == 2 and complaint in outcome.stderr
    file.write_bytes(encoded())
    assert "whose receipt is not in this report" in world.cli(*words).stderr
    assert "name a receipt" in world.cli("receipts", "report").stderr
