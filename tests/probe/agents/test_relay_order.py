import copy
import os
import random

import pytest

from probe.agents import tree
from probe.agents.relay import bundle
from probe.agents.relay.machine import Machine, verdict_of
from probe.agents.threads import Refused
from probe.agents.tree import File
from probe.plan.agent_keys import Relay, RelayPhase
from receipts.agents import (
    AUDIT_ROWS,
    Agent,
    Agents,
    AuditEntry,
    ProviderUse,
    ToolCounts,
    inconsistencies,
)
from receipts.errors import InputError

APPROVE, BLOCK, NOW = "Fine.\nVERDICT: approve", "No.\nVERDICT: block", "2030-01-01T00:00:00.000Z"


def machine(run="run", phases=2):
    steps = [RelayPhase(name=f"p{n}", artifact="a", produce="p", review="r") for n in range(phases)]
    return Machine(run, Relay(producer="maker", reviewer="judge", phases=steps, max_rounds=2))


def play(relay, artifact, review):
    relay.produced(artifact)
    relay.reviewed(review, artifact)
    return relay.code


def agents_record(relay):
    def agent(name):
        audit = [AuditEntry(row, "ok") for row in AUDIT_ROWS]
        return Agent(name, "codex", "p", ToolCounts("observe"), audit, "1", 1, True)

    relay.record.bundle_sha256, relay.record.bundle_verified = "0" * 64, True
    return Agents([ProviderUse("p", "scripted")], [agent("maker"), agent("judge")], relay.record)


@pytest.mark.parametrize(
    ("review", "verdict"),
    [
        (APPROVE + "\n", "approve"),
        ("**Verdict:** Block.", "block"),
        ("It says `VERDICT: approve` inside.\r\n`VERDICT: block`", "block"),
        ("", None),
        ("I approve", None),
        ("VERDICT: approve, not", None),
        (APPROVE + "\nOn second thought, no.", None),
        (BLOCK + "\n" + APPROVE, None),
    ],
)
def test_a_verdict_is_the_last_line_alone(review, verdict):
    if verdict:
        assert verdict_of(review) == verdict
    else:
        with pytest.raises(Refused):
            verdict_of(review)


def test_a_code_is_bound_to_run_artifact_review_and_round():
    later = machine()
    first = play(later, "a", APPROVE)
    later.acknowledge(first.upper(), "a", NOW)
    others = [("other", "a", APPROVE), ("run", "b", APPROVE), ("run", "a", "So. \n" + APPROVE)]
    codes = {play(machine(run), artifact, review) for run, artifact, review in others}
    assert len({first, play(later, "a", APPROVE), *codes}) == 5


def test_no_sequence_of_events_skips_a_gate():
    generator, endings = random.Random(6), set()
    for _ in range(400):
        relay, old_codes, acknowledged = machine(), ["wrong"], 0
        for _ in range(150):
            artifact, before = generator.choice("aab"), copy.deepcopy(vars(relay))
            event, code = generator.randrange(4), relay.code
            try:
                if event == 0:
                    relay.produced(artifact)
                elif event == 1:
                    relay.reviewed(generator.choice([APPROVE, BLOCK, f"{code}"]), artifact)
                elif event == 2:
                    relay.acknowledge(generator.choice(old_codes), artifact, NOW)
                    pytest.fail("a wrong or stale code was accepted")
                else:
                    relay.acknowledge(code or "", artifact, NOW)
                    assert (
                        relay.record.phases[before["phase"]].rounds[-1].artifact_sha256 == artifact
                    )
                    old_codes.append(code)
                    acknowledged += 1
            except (Refused, InputError, RuntimeError):
                assert vars(relay) == before
        rounds = sum(len(phase.rounds) for phase in relay.record.phases)
        assert rounds == acknowledged + (relay.state == "waiting")
        assert inconsistencies(agents_record(relay), success=False) == []
        assert (inconsistencies(agents_record(relay), success=True) == []) == (
            relay.state == "done"
        )
        endings.add(relay.state)
    assert {"done", "exhausted"} <= endings


@pytest.mark.parametrize(
    ("path", "value", "complaint"),
    [
        ("children.0.name", "judge", "twice"),
        ("children.0.provider", "x", "not listed"),
        ("children.0.audit", [], "each audit row"),
        ("children.0.audit.0.verdict", "gap", "plugins is gap"),
        ("children.1.audit.0.verdict", "unknown", "plugins is unknown"),
        ("children.0.tool_calls.denied", 1, "under `observe`"),
        ("children.0.tool_calls.undecided", 1, "undecided"),
        ("children.0.thread_verified", None, "verified thread"),
        ("relay.reviewer", "maker", "two listed agents"),
        ("relay.bundle_verified", None, "verified bundle"),
        ("relay.max_rounds", 1, "more rounds"),
        ("relay.phases.0.rounds.0.acknowledged_at", None, "went on without"),
        ("relay.phases.0.rounds.1.artifact_sha256", "a", "unchanged"),
        ("relay.phases.0.rounds.1.verdict", "block", "began before"),
        ("relay.phases.1.rounds.0.acknowledged_at", None, "acknowledged approval"),
    ],
)
def test_an_edited_record_is_inconsistent(path, value, complaint):
    relay = machine()
    for artifact, review in (("a", BLOCK), ("b", APPROVE), ("c", APPROVE)):
        relay.acknowledge(play(relay, artifact, review), artifact, NOW)
    part = record = agents_record(relay)
    record.children[1].audit[0].required = True
    assert inconsistencies(record, success=True) == []
    *way, last = path.split(".")
    for name in way:
        part = part[int(name)] if name.isdigit() else getattr(part, name)
    setattr(part, last, value)
    assert complaint in "\n".join(inconsistencies(record, success=True))


COMMITS = [
    bundle.Commit({'a "b"\\ é.md': File(b"one\r\n"), "bin/x": File(b"\0\n", True)}, "first"),
    bundle.Commit({"bin/x": File(b"")}, "second"),
]


def test_a_bundle_is_verified_against_what_was_reviewed(tmp_path):
    data = bundle.build(tmp_path / "made", COMMITS)
    damaged = data[:-30] + bytes([data[-30] ^ 1]) + data[-29:]
    for name, content, commits in (("a", damaged, COMMITS), ("b", data, COMMITS[::-1])):
        tree.write(tmp_path / name, {"relay.bundle": File(content)})
        with pytest.raises(Refused):
            bundle.verify(tmp_path / name, commits)


@pytest.mark.parametrize("kind", ["link", "parent-link", "pipe", "large", "many"])
def test_an_artifact_is_regular_files_within_limits(tmp_path, kind):
    top = tmp_path / "real" / "artifact"
    tree.write(top, {"a": File(b"a"), ".git/config": File(b"skipped")})
    assert tree.read(top) == {"a": File(b"a")}
    if kind == "link":
        (top / "b").symlink_to("a")
    elif kind == "parent-link":
        (tmp_path / "way").symlink_to("real")
        top = tmp_path / "way" / "artifact"
    elif kind == "pipe":
        os.mkfifo(top / "b")
    elif kind == "large":
        (top / "b").write_bytes(bytes(tree.MAX_BYTES))
    else:
        tree.write(top, {f"n{n}": File(b"") for n in range(tree.MAX_FILES)})
    with pytest.raises(OSError):
        tree.read(top)
