import base64
import gzip
import io
import json
import random
from itertools import pairwise
from urllib.parse import quote, quote_plus

import pytest
from rich.console import Console
from rich.table import Table

from probe.secrets.finder import Finder
from probe.secrets.stream import Scanner

SECRET = 'k3y/+?&= ~"Zq9é>>>???xYw-_0123456789abcdefXYZ'
TOKEN = "Jx3k9-QvT7bLm_2ZpR8sWc4YhN6dFg1AeU0oIi5KtBy"
RAW = SECRET.encode()
FORMS = {
    "plain": RAW,
    "hex": RAW.hex().encode(),
    "spaced hex": RAW.hex(" ").upper().encode(),
    "url": quote(SECRET).encode(),
    "url of every byte": b"%" + RAW.hex("%").encode(),
    "form": quote_plus(SECRET).encode(),
    "json": json.dumps(SECRET).encode(),
    "coloured": RAW[:9] + b"\x1b[0m\x1b[1;32m" + RAW[9:],
    "wrapped": b"\r\n    ".join(RAW[at : at + 7] for at in range(0, len(RAW), 7)),
    **{
        f"{encode.__name__} after {lead}": encode(b"u" * lead + RAW + b"tail")
        for encode in (base64.b64encode, base64.urlsafe_b64encode)
        for lead in range(3)
    },
}


def scan(chunks, secret=SECRET, pauses=False):
    finder = Finder({"s": secret})
    scanner, shown = Scanner(lambda: finder), b""
    for chunk in chunks:
        shown += scanner.feed(chunk)
        shown += scanner.flush() if pauses and scanner.may_flush else b""
    return shown + scanner.flush(), scanner.leaks["s"]


def cut(data, chance):
    edges = sorted(
        {0, len(data), *(chance.randrange(len(data)) for _ in range(chance.randrange(30)))}
    )
    return [data[a:b] for a, b in pairwise(edges)]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_found_once_and_masked_however_it_is_cut(form):
    data = b"before " + FORMS[form] + b" after"
    for seed in range(40):
        shown, leaks = scan(cut(data, random.Random(seed)), pauses=seed % 2)
        assert leaks == 1, seed
        assert shown.startswith(b"before ")
        assert shown.endswith(b" after")
        assert b"[secret]" in shown
        assert not any(FORMS[form][at : at + 12] in shown for at in range(len(FORMS[form]) - 12))


@pytest.mark.parametrize("width", range(24, 80, 3))
def test_a_token_that_a_logger_wraps_between_margins(width):
    grid = Table.grid(padding=(0, 1))
    for overflow in ("ellipsis", "fold", "ellipsis"):
        grid.add_column(overflow=overflow, no_wrap=overflow != "fold")
    grid.add_row("INFO", f"token={TOKEN}", "app.py:7")
    Console(file=(text := io.StringIO()), width=width).print(grid)
    for chunks in ([text.getvalue().encode()], text.getvalue().encode().splitlines(keepends=True)):
        shown, leaks = scan(chunks, TOKEN)
        assert leaks == 1
        assert not any(TOKEN[at : at + 16].encode() in shown for at in range(len(TOKEN) - 16))


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("Xk9&mQ2<vL7p", rb"Xk9\u0026mQ2\u003cvL7p"),
        ("Xk9&mQ2<vL7p", b"Xk9&amp;mQ2&lt;vL7p"),
        ("Xk9*mQ2!vL7p", b"Xk9*mQ2%21vL7p"),
        ("Xk9$mQ2@vL7p", b"Xk9$mQ2%40vL7p"),
        ("Xk9'mQ2\"vL7p", repr("Xk9'mQ2\"vL7p").encode()),
        ("Xk9\tmQ2\r\nvL7p", rb"Xk9\tmQ2\r\nvL7p"),
        ("Xk9/mQ2vL7p", b"Xk9\\/mQ2\n  vL7p"),
        ("Xk9mQ2vL7p\n", b"Xk9mQ2vL7p".hex().encode()),
        ("Xk9mQ2vL7p", b"Xk9mQ\x1b(B\x1b[m2vL7p"),
        (TOKEN * 2, json.dumps(base64.encodebytes(TOKEN.encode() * 2).decode()).encode()),
    ],
)
def test_each_encoder_escapes_in_its_own_way(secret, text):
    shown, leaks = scan([b"(" + text + b")"], secret)
    assert (leaks, len(shown) < 20) == (1, True), shown


def test_a_short_secret_between_margins():
    assert scan([b"INFO Xk9mQ2vL app.py:7\n     7pZr\n"], "Xk9mQ2vL7pZr")[1] == 1


def test_other_text_passes_unchanged():
    for seed in range(60):
        chance = random.Random(seed)
        pieces = [
            RAW[: chance.randrange(12)] + b"#",
            chance.randbytes(40),
            b"\n",
            b"\x1b[1m",
            b"  ",
        ]
        data = b"".join(chance.choices(pieces, k=60)) + RAW[:5]
        assert scan(cut(data, chance), pauses=seed % 2) == (data, 0)


def test_a_shared_beginning_is_no_leak():
    secret = "postgres://app:hunter2hunter2@localhost/db"
    assert scan([b"postgres://app:other@localhost/db\nhunter\n"], secret)[1] == 0


@pytest.mark.parametrize("filler", [b"x", b" ", b"\n"])
def test_memory_stays_bounded(filler):
    finder = Finder({"s": TOKEN})
    scanner = Scanner(lambda: finder)
    shown = len(scanner.feed(TOKEN[:20].encode()))
    for _ in range(40):
        shown += len(scanner.feed(filler * 65536))
    assert 40 * 65536 - shown < 10_000


WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", WIDE)
@pytest.mark.parametrize(
    ("secret", "text"),
    [
        (TOKEN, TOKEN),
        (TOKEN, TOKEN[:20] + "\x1b[0m\r\n  " + TOKEN[20:]),
        (TOKEN, TOKEN.encode().hex()),
        (SECRET, SECRET),
        ("k-пароль-密码-🔑-9", "k-пароль-密码-🔑-9"),
    ],
)
def test_wide_text_is_masked_in_its_own_encoding_however_it_is_cut(encoding, secret, text):
    data = f"before {text} after".encode(encoding)
    for seed in range(10):
        shown, leaks = scan(cut(data, random.Random(seed)), secret)
        assert (shown.decode(encoding), leaks) == ("before [secret] after", 1), seed


def test_wide_text_need_not_hold_a_zero_byte():
    assert scan(["секретныйпароль".encode("utf-16")], "секретныйпароль")[1] == 1


def test_zero_bytes_alone_do_not_join_a_secret():
    data = b"password\0" + b"1234\0"
    assert scan([data], "password1234") == (data, 0)


@pytest.mark.parametrize("filler", [b" ", b" \\n", b"\x1b[0m "])
def test_a_long_gap_that_leads_nowhere_does_not_hang_the_search(filler):
    data = TOKEN[:3].encode() + filler * 300_000 + b"#" + TOKEN.encode()
    assert scan([data], TOKEN)[1] == 1


def test_gzip_is_searched_as_it_arrives_and_passes_unchanged():
    data = gzip.compress(b"first member") + gzip.compress(f"{TOKEN} ".encode() * 9)
    for chunks in ([data], [bytes([byte]) for byte in data], [data, b"not gzip"]):
        assert scan(chunks, TOKEN) == (b"".join(chunks), 9)


def test_a_gzip_stream_is_unpacked_within_a_bound(monkeypatch):
    monkeypatch.setattr("probe.secrets.stream.UNPACKED_BYTES", 1000)
    assert scan([gzip.compress(bytes(3_000_000) + TOKEN.encode() * 9)], TOKEN)[1] == 0
