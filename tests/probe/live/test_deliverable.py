import msgspec
import orjson
import pytest

from probe.live.deliverable import of_outline, parse
from receipts.errors import InputError

SAMPLE = {
    "rootClass": "App.Root",
    "directChildren": [{"index": 0, "className": "App.Größe"}],
    "notInferable": ["a line with ``` in it"],
    "evidence": [
        {"claim": "rootClass", "field": "get_component_tree.result.tree.className"},
        {
            "claim": "directChildren[0].className",
            "field": "get_component_tree.result.tree.items[0].className",
        },
    ],
    "unsupportedConfidentClaims": [],
}
TEXT = orjson.dumps(SAMPLE, option=orjson.OPT_INDENT_2).decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "frame",
    ["%s", "```json\n%s\n```\n", "\n~~~\n%s\n~~~", "My answer:\n\n```JSON \n%s\n```\nThanks."],
)
def test_it_reads_the_same_however_it_was_saved(encoding, newline, frame):
    saved = (frame % TEXT).replace("\n", newline).encode(encoding)
    assert parse(saved) == of_outline(["App.Root", "App.Größe"], SAMPLE["notInferable"])
    assert msgspec.to_builtins(parse(saved)) == SAMPLE


@pytest.mark.parametrize("name", SAMPLE)
def test_every_field_is_required(name):
    with pytest.raises(InputError, match=f"missing required field `{name}`"):
        parse(orjson.dumps({key: value for key, value in SAMPLE.items() if key != name}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace('"App.Root"', "null"), "`rootClass`"),
        (TEXT.replace('"index": 0', '"index": false'), r"`directChildren\[0\].index`"),
        (TEXT.replace('"index": 0', '"index": 1'), r"`directChildren\[0\].index` must be 0"),
        (TEXT.replace('"field"', '"source"'), r"`source`.*`evidence\[0\]`"),
        (TEXT.replace("{", '{"rootClass": "hedge",', 1), "'rootClass' is repeated"),
        (TEXT.replace("{", '{"alternative": "hedge",', 1), "unknown field `alternative`"),
        (f"```\n{TEXT}\n```\n```\n{TEXT}\n```", "one code fence"),
        (f"{TEXT}\n```\n{TEXT}\n```", "one code fence"),
        (f"```\n{TEXT}", "one code fence"),
        ("Here:\n```\n{\n,}\n```", "line 4"),
        ("[" * 100 + "]" * 100, "64 levels"),
        ("[]", "Expected `object`"),
        (" \n", "it is empty"),
    ],
)
def test_a_malformed_one_is_refused_by_name(text, message):
    with pytest.raises(InputError, match=message):
        parse(text.encode())
