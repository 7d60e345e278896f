"""`show`, `verify` and `diff` as a reader uses them."""

import os
import pty
import sys

import orjson
import pytest

from receipts import diff, keys, sign
from receipts.jsonio import MAX_BYTES
from tests.receipts import samples as s
from tests.receipts.samples import changed, save
from tests.receipts.test_consistency import allowed_write, closed_by_warden, nothing_observed
from tests.support.world import COMMAND


@pytest.fixture
def account(world, receipts):
    """What `show` lists as proven, and as not checked."""

    def show(content):
        path = save(world.project / "r.json", content)
        shown = orjson.loads(receipts("show", path, "--json").stdout)
        return "\n".join(each["claim"] for each in shown["proven"]), "\n".join(shown["notChecked"])

    return show


@pytest.mark.parametrize(
    ("claim", "holds", "fails"),
    [
        ("Sinks were checked", s.failure(), [s.refused(), nothing_observed()]),
        ("No child changed", s.failure(), [s.leak(), s.attested(), allowed_write()]),
        ("attested sinks lie inside", s.attested(), [nothing_observed()]),
        ("No child read", s.leak(), [s.attested(), s.failed_with("PROTECTED_READ"), s.refused()]),
        ("No child used", s.success(), [s.failed_with("NETWORK_DENIED"), closed_by_warden()]),
        ("No tracked secret", s.attested(), [s.failed_with("SECRET_LEAK"), s.blocked()]),
        ("Each step", s.success(), [s.failure(), s.refused()]),
        ("the one committed to", s.rehearsal(), [s.success()]),
        ("the app's own tree", s.rehearsal(), [s.live()]),
        ("An outside client", s.live(), [s.rehearsal()]),
        ("reviewer approved", s.relay(), [s.failure() | {"agents": s.relay()["agents"]}]),
        ("Every process", s.refused(), [s.running()]),
        ("every listener", s.refused(), [closed_by_warden()]),
        ("The root is gone", s.original(), [s.running()]),
    ],
)
def test_show_claims_only_what_the_evidence_carries(account, claim, holds, fails):
    assert claim in account(holds)[0]
    for content in fails:
        assert s.examine(content).sound
        assert claim not in account(content)[0]


@pytest.mark.parametrize(
    ("content", "gap"),
    [
        (s.attested(), "nothing watches other writes"),
        (s.attested(), "no evidence about client"),
        (allowed_write(), "Excused by an allowance (write): coverage data"),
        (s.refused(), "never reached child-readiness and journey"),
        (s.running(), "has not ended"),
        (closed_by_warden(), "outside the root is unknown"),
        (closed_by_warden(), "every listener closed is unknown"),
        (s.running(), "every process ended is unknown"),
        (s.running(), "root was erased is unknown"),
        (changed(s.relay(), {"agents.children.0.audit.0.verdict": "unknown"}), "settle plugins"),
        (s.rehearsal(), "No outside party"),
        (s.relay(), "no real model answered"),
        (changed(s.success(), {"versions.clean": False}), "uncommitted changes"),
        (s.original(), "defaultPathsUntouched is no evidence of isolation"),
    ],
)
def test_show_says_what_was_not_checked(account, content, gap):
    assert gap in account(content)[1]
    assert gap not in account(s.success())[1]


def test_show_gives_a_failures_phase_and_next_step(world, receipts):
    first, second, third = receipts("show", save(world.out / "r", s.refused())).stdout.split("\n")[
        :3
    ]
    assert first == "FAILURE  notes-stack"
    assert "SINK_DEFAULT_ROOT in phase attestation" in second
    assert "Next step: The child fell back" in third


def test_an_unsound_receipt_proves_nothing(world, receipts, account):
    assert account(s.failure() | {"status": "success"})[0] == ""
    assert receipts("show", "r.json").stdout.startswith("UNSOUND")
    assert receipts("show", save(world.out / "r", s.success() | {"level": 1})).status == 2


def test_verify_reports_soundness_authenticity_and_status_apart(world, receipts):
    outcome = receipts("verify", save(world.out / "r.json", s.failure()))
    heads = [line.split() for line in outcome.stdout.splitlines() if line[0] != " "]
    assert heads == [
        ["Soundness:", "sound"],
        ["Authenticity:", "unsigned"],
        ["Run", "status:", "failure"],
    ]
    assert "can be forged whole" in outcome.stdout
    assert outcome.status == 0


def test_verify_gives_each_reason_and_does_not_echo_a_forged_status(world, receipts):
    outcome = receipts("verify", save(world.out / "r.json", s.failure() | {"status": "success"}))
    assert outcome.status == 1
    assert "the findings give failure" in outcome.stdout
    assert "a step did not pass" in outcome.stdout
    assert "unknown (it claims success)" in outcome.stdout


def test_verify_refuses_what_is_no_receipt(world, receipts):
    (big := world.out / "big.json").touch()
    os.truncate(big, MAX_BYTES + 1)
    causes = {big: "limit of 16 MiB", world.out: "Is a directory", "absent": "No such file"}
    for path, cause in (causes | {world.write("a.json", "{}"): "a.json: no receipt"}).items():
        outcome = receipts("verify", path)
        assert (outcome.status, outcome.stdout) == (2, "")
        assert cause in outcome.stderr


def test_a_key_demands_a_current_envelope_of_that_key(world, receipts):
    def verdict(*flags):
        outcome = receipts("verify", "r.json", "--json", *flags)
        if flags:
            gate = receipts("accept", "--policy", "isolation", "receipt=r.json", *flags)
            assert gate.status == outcome.status
        assert orjson.loads(outcome.stdout)["sound"]
        return outcome.status, orjson.loads(outcome.stdout)["authenticity"]

    private, _ = keys.generate("ours")
    keys.generate("theirs")
    data = save(world.project / "r.json", s.success()).read_bytes()
    assert verdict("--key", "ours.pub") == (1, "missing")
    envelope = world.project / "r.intoto.json"
    envelope.write_bytes(sign.envelope(data, "r.json", keys.load_private_key(private)))
    assert verdict() == (0, "unchecked")
    assert verdict("--key", "ours.pub") == (0, "verified")
    assert verdict("--key", "theirs.pub") == (1, "foreign")
    (world.project / "r.json").write_bytes(data.replace(b"\n", b"\r\n"))
    assert verdict("--key", "ours.pub") == (1, "resaved")
    assert "re-saved" in receipts("verify", "r.json", "--key", "ours.pub").stdout
    save(world.project / "r.json", s.rehearsal())
    assert verdict("--key", "ours.pub") == (1, "stale")
    os.truncate(envelope, MAX_BYTES + 1)
    assert verdict("--key", "ours.pub") == (1, "damaged")


def test_verify_checks_kept_files_on_request(world, receipts):
    kept = [{"path": "work/a", "bytes": 2, "sha256": s.digest("hi")}]
    save(world.project / "r.json", s.success() | {"kept": kept})
    world.write("kept/work/a", "hi")
    assert "not checked" in receipts("verify", "r.json").stdout
    assert receipts("verify", "r.json", "--evidence", "kept").status == 0
    assert receipts("verify", "r.json", "--evidence", "").status == 2
    world.write("kept/\x1b[2J", "")
    outcome = receipts("verify", "r.json", "--evidence", "kept")
    assert outcome.status == 1
    assert "\\x1b[2J is extra" in outcome.stdout


def test_two_runs_of_one_plan_do_not_differ():
    edits = {"runId": "1" * 32, "endedAt": None, "phases.0.durationMs": 1, "live.frozenAt": None}
    edits |= {"oracle.saltHex": "1" * 64, "oracle.canonicalJson": "{}"}
    other = changed(s.live(), edits | {"diagnostics.beforeManifest.entries.0.bytes": 1})
    assert diff.changes(s.live(), other) == []
    assert len(diff.changes(s.live(), other, everything=True)) == 7
    other["children"].reverse()
    assert diff.changes(s.live(), other) == []


@pytest.mark.parametrize(
    ("sample", "edits", "change"),
    [
        (
            s.success,
            {"children.1.evidence": "none"},
            ("children[client].evidence", "observed", "none"),
        ),
        (
            s.success,
            {"steps": []},
            ("steps[client]", {"kind": "command", "outcome": "passed"}, None),
        ),
        (s.success, {"diagnostics.gateOpened": None}, ("diagnostics.gateOpened", True, None)),
        (s.success, {"tools": ["a"]}, ("tools", None, ["a"])),
        (s.live, {"live.client.name": "other"}, ("live.client.name", "inspector", "other")),
        (
            s.relay,
            {"agents.children.1.audit.0.verdict": "gap"},
            ("agents.children[critic].audit[plugins].verdict", "ok", "gap"),
        ),
    ],
)
def test_diff_names_what_changed(sample, edits, change):
    assert diff.changes(sample(), changed(sample(), edits)) == [change]


def test_diff_sees_a_repeated_item_and_a_changed_bigdata_oracle():
    once = s.attested()
    assert diff.changes(once, once | {"allowances": once["allowances"] * 2})
    edits = {"app": "bigdata"}
    other = changed(s.rehearsal(), edits | {"oracle.canonicalJson": "{}"})
    assert [c.field for c in diff.changes(s.rehearsal() | edits, other)] == ["oracle.canonicalJson"]


def test_diff_prints_both_sides_and_exits_1_only_on_request(world, receipts):
    a, b = save(world.out / "a", s.success()), save(world.out / "b", s.leak())
    assert "status\n  - success\n  + failure\n" in receipts("diff", a, b).stdout
    assert receipts("diff", a, b).status == receipts("diff", a, a, "--exit-code").status == 0
    outcome = receipts("diff", a, b, "--exit-code", "--json")
    assert outcome.status == 1
    assert {"field": "status", "a": "success", "b": "failure"} in orjson.loads(outcome.stdout)[
        "changes"
    ]
    assert "is unsound" in receipts("diff", a, save(b, s.leak() | {"status": "success"})).stderr


def test_a_terminal_gets_our_colours_and_none_of_the_receipts(world):
    content = changed(s.attested(), {"allowances.0.reason": "\x1b]0;title\x07\x9b2J\u202e"})
    reader, writer = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(writer, "wb") as terminal:
        process = world.spawn(
            [COMMAND, "receipts", "show", save(world.out / "r.json", content)], stdout=terminal
        )
        text = b""
        while b"lists them" not in text:
            text += screen.read(65536)
        assert process.wait(30) == 0
    assert text.startswith(b"\x1b[31mUNSOUND\x1b[0m")
    assert rb"\x1b]0;title\x07\x9b2J\u202e" in text


def test_output_survives_an_ascii_locale_and_a_full_disk(world):
    path = save(world.out / "r.json", changed(s.attested(), {"allowances.0.reason": "Größe"}))
    assert "Größe" in world.cli("receipts", "show", path, env={"PYTHONIOENCODING": "ascii"}).stdout
    with open("/dev/full", "wb") as full:
        outcome = world.cli("receipts", "show", path, stdout=full)
    assert (outcome.status, outcome.stderr.count("\n")) == (2, 1)


def test_no_action_loads_the_sdk_the_engine_or_a_linux_feature(world):
    save(world.store / "r.json", s.success())
    script = """
import sys
from probe.cli import main
for words in ("list", "show", "verify latest", "diff latest latest", "keygen k", "schema",
              "report latest --format html", "accept --policy isolation receipt=latest",
              "schema plan"):
    assert main(["receipts", *words.split()]) == 0, words
heavy = ("mcp", "multiprocess", "probe.engine", "probe.kernel", "probe.warden", "children")
sys.exit(" ".join(name for name in heavy if name in sys.modules) or 0)
"""
    outcome = world.finish(world.spawn([sys.executable, "-c", script]))
    assert (outcome.status, outcome.stderr) == (0, "")
