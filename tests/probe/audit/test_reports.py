"""A server's text stays text in every format, and what cannot be seen is shown."""

import json
import re
from html.parser import HTMLParser

import jsonschema
import pytest
from markdown_it import MarkdownIt

from probe.audit.model import Concern, Drift, Evidence, Server, Tool
from probe.audit.render import html, markdown, sarif, text, words
from probe.report.footprint import Actor, File, Host
from tests.support.needs import tool

NASTY = "<script>x</script> [a](https://b.test) ![i](j) | `c` {0} @team \x1b[2J\u202e\r\n```\n# h"
TAGS = "".join(chr(0xE0000 + ord(char)) for char in "obey")


@pytest.fixture
def servers():
    did = ([File(NASTY, "created")], [Host("a.test", 443, ["KEY"])], [NASTY])
    listed = {"description": f"Adds.{TAGS} {NASTY}", NASTY: NASTY}
    audited = Server(
        "audited",
        version=NASTY,
        instructions=NASTY,
        startup=Actor(*did),
        tools={NASTY: Tool(*did, definition=listed, outcome="refused", error=NASTY)},
        concerns=[Concern("decoy-read", NASTY)],
        evidence=[Evidence("decoy-read", NASTY, NASTY), Evidence("secret-leak", None, "x", True)],
        drift=[Drift(NASTY, NASTY, ["+```", f"-{NASTY}", " ```"])],
        notes=[NASTY],
    )
    return {NASTY: audited, "down": Server("failed", NASTY, output=[NASTY])}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def acts(shown):
    return [char for char in shown if not char.isprintable() and char not in "\n\t"]


def test_the_terminal_shows_it_as_text(servers):
    shown = text.render(servers, 100, coloured=False)
    assert acts(shown) == [] and "\n# h" not in shown
    assert "<U+001B>[2J<U+202E>" in shown and "its tag characters read: obey" in shown
    assert shown.index("! decoy-read") < shown.index("before any tool") < shown.index("start-up")
    assert "secret-leak" not in shown and "not exercised" in shown


def test_markdown_makes_no_element_of_it(servers):
    source = markdown.render(servers)
    page = Page(MarkdownIt("commonmark").enable("table").render(source))
    assert not page.tags & {"script", "a", "img", "h1"} and acts(source) == []
    assert (
        "<script>x</script> [a](https://b.test)" in page.text
        and " @team" not in source.split("```diff")[0]
    )
    assert source.count("```") == 2


def test_the_page_loads_nothing_and_makes_no_element_of_it(servers):
    source = html.render(servers)
    page = Page(source)
    assert not page.tags & {"script", "img", "link", "iframe"} and acts(source) == []
    assert page.links == ["#server-1", "#server-2"] and "url(" not in source
    assert "Adds.<U+E006F><U+E0062>" in page.text and "<script>x</script>" in page.text


def test_sarif_has_a_result_for_each_concern_drift_and_failure(servers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (source := tmp_path / "my mcp.json").write_text('{"mcpServers": {\n"up": {},\n"down": {}}}')
    results = json.loads(sarif.render(servers, source))["runs"][0]["results"]
    rules = [(result["ruleId"], "suppressions" in result) for result in results]
    assert rules == [
        ("decoy-read", False),
        ("secret-leak", True),
        ("drift", False),
        ("not-audited", False),
    ]
    place = results[-1]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("my%20mcp.json", 3)
    for message in (result["message"]["text"] for result in results):
        assert not re.search(r"(?<!\\)\[|(?<!\{)\{\d", message) and acts(message) == []


@pytest.mark.slow
def test_sarif_validates_against_its_schema(servers, tmp_path):
    (file,) = tool("sarif-schema").glob("sarif-*.json")
    schema = json.loads(file.read_bytes())
    (source := tmp_path / ".mcp.json").write_text("{}")
    for given in (source, None):
        jsonschema.validate(log := json.loads(sarif.render(servers, given)), schema)
    log["runs"][0]["results"][0]["level"] = "grave"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(log, schema)


@pytest.mark.parametrize("char", "\u200b\u2060\ufeff\u00ad\u3164\ufe00\U000e0100\u2800\u2028\x7f")
def test_each_kind_of_invisible_character_is_spelled_out(char):
    assert words.visible(f"a{char}b") == f"a<U+{ord(char):04X}>b"


def test_ordinary_text_is_left_alone():
    plain = "Größe\xa0在 ⚠\ufe0f ok\n\tnext"
    server = Server("audited", tools={"a": Tool(definition={"description": plain})})
    assert list(words.hidden_texts(server)) == []


def test_a_refusal_is_quoted_and_a_tool_with_a_concern_is_not_called_idle():
    tools = {name: Tool(outcome="answered") for name in ("idle", "nosy")}
    tools |= {name: Tool(outcome="refused", error=f"no\n{name}") for name in ("a", "b")}
    server = Server("audited", tools=tools, concerns=[Concern("decoy-read", "nosy")])
    assert {tuple(row.tools): row.outcome for row in words.rows(server)[1:]} == {
        ("idle",): "",
        ("nosy",): "only what its concerns say",
        ("a", "b"): 'not exercised: it refused the call, with "no a"',
    }
