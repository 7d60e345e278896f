"""Each fault of the attestation table, through the live validator, beside its green twin."""

import os
import socket

import orjson
import pytest

from tests.support.plans import acting, allow, child, python, step
from tests.support.witness import Witness
from tests.support.world import eventually

GOOD = "attest:database=db.sqlite,logs=logs"
ROLES = ["database", "logs"]


def line(*sinks, **more):
    claims = [{"role": role, "path": path} for role, path in sinks]
    return "send:" + orjson.dumps({"type": "attest", "sinks": claims, **more}).decode()


def database(path):
    return line(("database", path), ("logs", "<root>/logs"))


FAULTS = {
    "silence": ("ATTESTATION_MISSING", ["stay"]),
    "exit": ("ATTESTATION_MISSING", ["exit:0"]),
    "role twice": ("ATTESTATION_DUPLICATE", [GOOD + ",logs=other"]),
    "second attestation": ("ATTESTATION_DUPLICATE", [GOOD + "", "TWICE"]),
    "bad json": ("ATTESTATION_MALFORMED", ["send:{nope"]),
    "bad shape": ("ATTESTATION_MALFORMED", ['send:{"type":"attest","sinks":{}}']),
    "extra key": ("ATTESTATION_MALFORMED", [line(("logs", "<root>/a"), env="x")]),
    "repeated key": ("ATTESTATION_MALFORMED", [database("<root>/d")[:-1] + ',"type":"attest"}']),
    "absolute path": ("ATTESTATION_MALFORMED", [database("/var/db")]),
    "relative path": ("ATTESTATION_MALFORMED", [database("db.sqlite")]),
    "oversize": ("ATTESTATION_MALFORMED", ["oversize"]),
    "ready first": ("ATTESTATION_MALFORMED", ["ready"]),
    "role missing": ("SINK_ROLES_MISMATCH", ["attest:logs=logs"]),
    "role extra": ("SINK_ROLES_MISMATCH", [GOOD + ",cache=c"]),
    "protected": ("SINK_DEFAULT_ROOT", ["attest:logs=logs,database=HOME/.local/state/x/db"]),
    "twin": ("SINK_DEFAULT_ROOT", ["attest:logs=logs,database=home/.local/state/x/db"]),
    "dot dot": ("SINK_OUTSIDE_ROOT", [database("<root>/../db")]),
    "sibling prefix": ("SINK_OUTSIDE_ROOT", ["attest:logs=logs,database={root}-other/db"]),
    "symlink": ("SINK_OUTSIDE_ROOT", ["symlink:logs=OUTSIDE", GOOD]),
    "dangling symlink": ("SINK_OUTSIDE_ROOT", ["symlink:db.sqlite=OUTSIDE/new", GOOD]),
    "symlink loop": ("SINK_OUTSIDE_ROOT", ["symlink:logs=logs", GOOD]),
    "hard link": ("SINK_OUTSIDE_ROOT", ["hardlink:db.sqlite=OUTSIDE/shared", GOOD]),
}


def stack(world, witness, actions):
    """Once released, the innocent child shows it to the witness, and a late child starts."""
    (world.outside / "shared").touch()
    if actions[-1] == "TWICE":  # In one write, so that both arrive before the gate can open.
        actions = [database("<root>/d") + "\n" + database("<root>/d").removeprefix("send:")]
    words = [
        a.replace("OUTSIDE", str(world.outside)).replace("HOME", str(world.home)) for a in actions
    ]
    call = f"connect:127.0.0.1:{witness.port}"
    serve = ["release", call, "ready", "stay"]
    return (
        'protect = ["~/.local/state/x"]\n[secrets.bearer]\n'
        + child("suspect", acting(*words, *serve), sinks=ROLES, secrets=["bearer"])
        + child(
            "innocent",
            acting("attest:database=own.db,logs=own", *serve),
            sinks=ROLES,
            secrets=["bearer"],
        )
        + child("late", acting(call), env={"T": "{secret.bearer}"}, ready={"exit": True})
        + allow(unobserved="late")
        + allow(connect=f"127.0.0.1:{witness.port}")
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_keeps_the_gate_shut(world, fault):
    code, actions = FAULTS[fault]
    timeout = ["--timeout", "3"] if fault == "silence" else []
    with Witness() as witness:
        outcome = world.run_plan(stack(world, witness, actions), "--level", "attested", *timeout)
        assert witness.count == 0
    assert (outcome.status, outcome.error) == (1, (code, "attestation")), outcome
    assert outcome.receipt["findings"][0]["child"] == "suspect"
    assert outcome.diagnostics["gateOpened"] is False
    assert outcome.diagnostics["diagnosticPathsIsolated"] is False
    assert "released" not in outcome.report
    assert world.roots() == []


@pytest.mark.parametrize(
    "level", ["attested", pytest.param("confined", marks=pytest.mark.confined)]
)
@pytest.mark.parametrize(
    "actions",
    [
        [GOOD],
        ["attest:database=..x,logs=logs"],
        ["touch:real/db", "symlink:logs=real", "hardlink:db.sqlite=real/db", GOOD],
    ],
    ids=["plain", "named ..x", "links that stay inside"],
)
def test_the_same_plan_without_the_fault_is_green(world, actions, level):
    with Witness() as witness:
        outcome = world.run_plan(stack(world, witness, actions), "--level", level)
        assert witness.count == 3
    assert outcome.status == 0, outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True
    evidence = [c["evidence"] for c in outcome.receipt["children"]]
    expected = {
        "attested": ["attested", "attested", "none"],
        "confined": ["both", "both", "observed"],
    }
    assert evidence == expected[level]
    assert world.roots() == []


def one(*actions):
    return child("db", acting(*actions), sinks=ROLES)


def test_a_later_attestation_stops_the_run_in_its_own_phase(world):
    plan = one(GOOD, "release", "ready", "until:go", GOOD, "stay")
    outcome = world.run_plan(
        plan + step(name="s", command=acting("touch:go", "stay")) + allow(unobserved="s")
    )
    assert outcome.error == ("ATTESTATION_DUPLICATE", "journey"), outcome
    assert outcome.diagnostics["gateOpened"] is True
    assert outcome.diagnostics["diagnosticPathsIsolated"] is False


def test_the_wire_is_read_to_its_end(world):
    code = """
import json, os, signal, socket
wire = socket.socket(socket.AF_UNIX); wire.connect(os.environ["PROBE_SOCKET"])
claim = json.dumps({"type": "attest", "sinks": [{"role": "logs", "path": "{" "root}/l"}]}).encode()
signal.signal(signal.SIGTERM, lambda *_: (wire.sendall(claim), os._exit(0)))
wire.sendall(claim + b"\\n"); wire.recv(999); wire.sendall(b'{"type":"ready"}\\n'); signal.pause()
"""
    outcome = world.run_plan(child("db", python(code), sinks=["logs"]))
    assert outcome.error == ("ATTESTATION_DUPLICATE", "termination"), outcome


def test_sinks_are_resolved_again_before_the_verdict(world):
    plan = one(GOOD, "release", f"symlink:logs={world.outside}", "ready", "stay")
    outcome = world.run_plan(plan, "--level", "attested")
    assert outcome.error == ("SINK_OUTSIDE_ROOT", "termination"), outcome
    assert outcome.receipt["findings"][0]["role"] == "logs"


def test_a_stranger_cannot_attest_for_a_child(world):
    plan = world.write("p.toml", 'version = 1\nname = "t"\n' + one("until:go"))
    runner = world.start("run", plan)
    (path,) = eventually(lambda: list(world.tmp.glob("gp-*/.probe/*")))
    with socket.socket(socket.AF_UNIX) as stranger:
        eventually(lambda: stranger.connect_ex(str(path)) == 0)
        try:
            stranger.sendall(
                database("{root}/d").removeprefix("send:").replace("<root>", "{root}").encode()
                + b"\n"
            )
            answer = stranger.recv(99)
        except ConnectionError:
            answer = b""
    (path.parents[1] / "go").touch()
    assert answer == b""
    assert world.finish(runner).error == ("ATTESTATION_MISSING", "attestation")


def test_a_launcher_may_stand_between(world):
    command = ["sh", "-c", '"$@"; exit', "sh", *acting(GOOD, "release", "ready", "stay")]
    assert world.run_plan(child("db", command, sinks=ROLES)).status == 0


def test_a_later_failure_still_shows_that_the_gate_held(world):
    plan = one(GOOD, "release", "ready", "stay") + step(name="s", command=["false"])
    outcome = world.run_plan(plan + allow(unobserved="s"))
    assert outcome.error == ("STEP_FAILED", "journey")
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True


def test_a_release_waits_for_needs_and_carries_their_ports(world):
    code = """
import json, os, socket
wire = socket.socket(socket.AF_UNIX); wire.connect(os.environ["PROBE_SOCKET"])
wire.sendall(b'{"type":"attest","sinks":[{"role":"logs","path":"{' b'root}/l"}]}\\n')
release = json.loads(wire.makefile().readline())
assert release["secrets"] == {}
socket.create_connection(("127.0.0.1", release["ports"]["db"]))
wire.sendall(b'{"type":"ready"}\\n')
"""
    plan = "[secrets.bearer]\n" + child("user", python(code), sinks=["logs"], needs=["db"])
    outcome = world.run_plan(plan + one(GOOD, "release", "listen", "ready", "stay"))
    assert outcome.status == 0, outcome


def test_a_reported_port_must_be_the_childs_own(world):
    with Witness() as witness:
        outcome = world.run_plan(one(GOOD, "release", f"ready:{witness.port}", "stay"))
        assert witness.count == 0
    assert outcome.error == ("CHILD_NOT_READY", "child-readiness"), outcome


@pytest.mark.parametrize(
    ("actions", "flags", "code"),
    [(["exit:0"], [], "CHILD_FAILED"), (["stay"], ["--timeout", "3"], "CHILD_NOT_READY")],
)
def test_a_child_that_never_reports_ready(world, actions, flags, code):
    outcome = world.run_plan(one(GOOD, "release", *actions), *flags)
    assert outcome.error == (code, "child-readiness"), outcome
    assert "released with 0 secrets" in outcome.report


def test_a_temporary_folder_behind_a_link_or_too_long_still_works(world):
    link, long = world.path / "link", world.path / ("x" * 120)
    link.symlink_to(world.tmp)
    long.mkdir()
    for folder in (link, long):
        plan = one("attest:database={root}/db,logs=logs", "release", "ready", "stay")
        outcome = world.run_plan(plan, env={"TMPDIR": str(folder)})
        assert outcome.status == 0, outcome
        assert os.listdir(folder) == []


def test_an_attestation_with_a_sink_outside_never_counts_as_evidence(world):
    plan = one(f"symlink:logs={world.outside}", GOOD, "stay")
    outcome = world.run_plan(plan, "--level", "attested")
    assert outcome.error == ("SINK_OUTSIDE_ROOT", "attestation"), outcome
    assert outcome.receipt["children"][0]["evidence"] == "none"
