import re
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import orjson
import pytest
from markdown_it import MarkdownIt

from tests.receipts import samples as s
from tests.receipts.samples import changed, save
from tests.support.needs import program

HOSTILE = [
    '<script>alert(1)</script><img src=x onerror="alert(1)">',
    "a | b \\| `c` **d** _e_ ~~f~~ [g](h) ![i](j) &amp; ]]> {{ 7 * 7 }}",
    "\x1b[2J\x00\x7f\x9b\u202e\uffff\n# heading",
]


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture
def report(world, receipts):
    def render(kind, *contents):
        paths = [save(world.out / f"{n}.json", content) for n, content in enumerate(contents)]
        outcome = receipts("report", *paths, "--format", kind)
        assert outcome.status == 0, outcome
        return outcome.stdout

    return render


def page(report, kind, *contents):
    text = report(kind, *contents)
    return Page(
        text
        if kind == "html"
        else MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    )


def with_reason(text):
    return changed(s.attested(), {"allowances.0.reason": text})


def spelled_out(text):
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@pytest.mark.parametrize("kind", ["html", "markdown"])
@pytest.mark.parametrize("text", HOSTILE, ids=["markup", "markdown", "controls"])
def test_a_receipts_text_stays_text(report, kind, text):
    """The page has the very tags of one with harmless text, and shows the text whole."""
    unsound = {"durationMs": None} if text != HOSTILE[1] else {}
    shown = page(report, kind, s.success(), with_reason(text) | unsound)
    harmless = page(report, kind, s.success(), with_reason("harmless") | unsound)
    assert {tag for tag, _ in shown.tags} == {tag for tag, _ in harmless.tags}
    assert spelled_out(text) in shown.texts
    assert any(spelled_out(text) in each and "allowances[" in each for each in shown.texts)


@pytest.mark.parametrize("text", HOSTILE, ids=["markup", "markdown", "controls"])
def test_a_receipts_text_stays_text_in_xml_json_and_on_the_terminal(world, receipts, report, text):
    xml = ElementTree.fromstring(report("junit", s.success(), with_reason(text)))
    assert spelled_out(text) in xml.find(".//system-out").text
    a, b = world.out / "0.json", world.out / "1.json"
    for words in (("show", b), ("diff", a, b)):
        assert spelled_out(text) in receipts(*words).stdout
    printed = receipts("show", b, "--json").stdout
    assert printed.replace("\n", "").isprintable()
    assert orjson.loads(printed)["allowances"][0]["reason"] == text


@pytest.mark.parametrize("kind", ["html", "markdown"])
@pytest.mark.parametrize(
    ("sample", "wanted"),
    [
        (s.refused, ["SINK_DEFAULT_ROOT", "role database", "observed", "db.sqlite", "12,288"]),
        (s.failure, ["exit code 3", "Read the step's result in the private report."]),
        (s.live, ["get_component_tree", s.COMMITMENT, "inspector 1.2.0", "answerMatches"]),
        (s.relay, ["scripted", "codex", "ambient-settings", "approve", s.digest("all")]),
        (s.original, ["mcp server.log", "terminationVerified"]),
        (s.running, ["running", "unknown"]),
    ],
)
def test_a_report_shows_each_part_of_the_receipt(report, kind, sample, wanted):
    assert set(wanted) <= set(page(report, kind, sample()).texts)


@pytest.mark.parametrize(
    ("sample", "gate"), [(s.success, "Gate opened"), (s.refused, "Gate stayed shut")]
)
def test_the_gate_is_marked_between_attestation_and_readiness(report, sample, gate):
    texts = page(report, "html", sample()).texts
    timeline = texts[texts.index("Timeline") :]
    assert timeline.index("attestation") < timeline.index(gate) < timeline.index("child-readiness")


def test_the_page_is_self_contained(report):
    markup = report("html", s.live(), s.original())
    assert markup.startswith("<!doctype html>")
    assert not any({"src", "href"} & attributes.keys() for _, attributes in Page(markup).tags)
    assert not re.search(r"<script|url\(|@import", markup)


@pytest.mark.parametrize(
    ("content", "faults"),
    [
        (s.success(), {}),
        (s.failure(), dict.fromkeys(["verdict", "phase journey", "step client"], "failure")),
        (s.blocked(), dict.fromkeys(["verdict", "phase bootstrap"], "error")),
        (s.running(), dict.fromkeys(["verdict", "phase bootstrap"], "error")),
        (s.success() | {"durationMs": None}, {"verdict": "failure"}),
        (s.original(), {}),
    ],
)
def test_junit_is_green_only_for_a_sound_success(report, content, faults):
    top = ElementTree.fromstring(report("junit", content))
    cases = top.findall("testsuite/testcase")
    assert {case.get("name"): case[0].tag for case in cases if len(case)} == faults
    assert int(top.get("tests")) == len(cases)
    assert int(top.get("failures")) + int(top.get("errors")) == len(faults)


def test_output_picks_the_format_and_never_replaces_the_receipt(world, receipts):
    data = save(world.project / "r.json", s.success()).read_bytes()
    for name, start in (("a.html", "<!doctype"), ("a.xml", "<?xml"), ("a.md", "# notes-stack")):
        assert receipts("report", "r.json", "-o", name).stdout == ""
        assert (world.project / name).read_text().startswith(start)
    for target in ("./r.json", "absent/a.html", "."):
        assert receipts("report", "r.json", "-o", target).status == 2
    assert (world.project / "r.json").read_bytes() == data


MEASURE = """<!doctype html><iframe style="border:0;width:%dpx;height:900px"></iframe><script>
const frame = document.querySelector("iframe");
frame.onload = () => {
  const page = frame.contentDocument, style = frame.contentWindow.getComputedStyle(page.body);
  const [a, b] = [...page.querySelectorAll("header")].map(card => card.getBoundingClientRect());
  document.title = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    beside: a.top === b.top,
    paper: +style.backgroundColor.match(/\\d+/)[0],
    ink: +style.color.match(/\\d+/)[0],
  });
};
frame.srcdoc = %s;
</script>"""


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1400])
@pytest.mark.parametrize("dark", [False, True])
def test_chromium_lays_the_page_out(world, report, width, dark):
    long = changed(
        s.relay(), {"plan.name": "n" * 64, "allowances": [s.allowance("linger", reason="w" * 200)]}
    )
    markup = orjson.dumps(report("html", s.live(), long)).decode().replace("</", "<\\/")
    harness = world.write("harness.html", MEASURE % (width, markup))
    command = [program("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    command += [f"--user-data-dir={world.tmp}", f"--blink-settings=preferredColorScheme={1 - dark}"]
    done = subprocess.run([*command, harness], env=world.env, capture_output=True, timeout=120)
    measured = orjson.loads(re.search(rb"<title>(\{.*?)</title>", done.stdout)[1])
    assert measured["overflow"] == 0
    assert measured["beside"] == (width == 1400)
    assert (measured["ink"] - measured["paper"]) * (1 if dark else -1) > 150
