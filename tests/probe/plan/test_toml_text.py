import tomllib

import pytest

from probe.plan import toml_text
from receipts.errors import InputError
from tests.support.world import COMMAND

TEXTS = ["", 'a "b"', 'it\'s "b"', "a\\b", "\0\t\n\x7f", '"\x9b\u202e', "é😀", "\U000e0001", "a.b"]
DOTS = ".".join("a" * 100)


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_what_is_written_is_printable_and_reads_back(text):
    value = {text: [text, 1, 2.5, True, {}]}
    line = f"{toml_text.key(text)} = {toml_text.inline(value)}"
    assert line.isprintable()
    assert tomllib.loads(line) == {text: value}


def test_text_that_is_not_unicode_is_refused():
    with pytest.raises(InputError, match="UTF-8"):
        toml_text.quote("\udcff")


@pytest.mark.parametrize(
    "text",
    [
        f"{DOTS} = 1",
        f"[{DOTS}]",
        f"x = {{ {DOTS} = 1 }}",
        " . ".join(['"=,"', "'#'"] * 50) + " = 1",
        f"x = {{ y = '''\"'''', z = \"\"\"'\\\"\"\"\", {DOTS} = 1 }}",
    ],
    ids=["key", "header", "inline", "quoted", "after strings"],
)
def test_a_long_dotted_key_is_refused_by_its_line(text):
    assert tomllib.loads(text)
    with pytest.raises(InputError, match="line 3: a dotted key passes the limit of 64 parts"):
        toml_text.parse(f"first = '''\n'''\n{text}")


def test_dots_outside_keys_do_not_count():
    text = f'# {DOTS}\na = "\\"{DOTS}"\nb = \'{DOTS}\'\nc = """\n"{DOTS}"""\nd = {[1.5] * 100}'
    assert toml_text.parse(text) == tomllib.loads(text)


def test_short_keys_cannot_add_up_to_a_deep_value():
    with pytest.raises(InputError, match="limit is 64 levels"):
        toml_text.parse(f"{DOTS[:99]} = {{" * 30 + "}" * 30)


@pytest.mark.parametrize("verb", ["check", "run"])
def test_a_huge_key_is_refused_within_a_memory_limit(world, verb):
    world.write("big.toml", "a." * 20_000 + "a = 1\n")
    limited = ["sh", "-c", 'ulimit -v 1500000; exec "$@"', "sh", COMMAND, verb, "big.toml"]
    outcome = world.finish(world.spawn(limited))
    assert (outcome.status, outcome.stderr.count("\n")) == (2, 1), outcome
    assert "big.toml: line 1: a dotted key" in outcome.stderr
