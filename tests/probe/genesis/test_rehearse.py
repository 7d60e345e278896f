import hashlib
import sys

import pytest

from receipts.proof import TOOLS
from tests.probe.genesis.altered import BIGDATA_SHA256, assert_erased, events
from tests.support.needs import TOP, program, tool
from tests.support.world import eventually

LEVELS = ["attested", pytest.param("confined", marks=pytest.mark.confined)]
FLOOR = [sys.executable, TOP / "scripts/benchmarks/floor.py"]
NEIGHBOUR = """
import time
from children import config
from children.logbook import Logbook
from children.server.telemetry import Telemetry
shared = config.resolve()
log, telemetry = Logbook(shared.logs, "server"), Telemetry(shared.database)
while True:
    telemetry.record("healthcheck", "outside", True, 0)
    log.note("busy")
    time.sleep(0.02)
"""


def evidence(outcome):
    return {child["name"]: child["evidence"] for child in outcome.receipt["children"]}


@pytest.mark.parametrize("level", LEVELS)
def test_the_embedded_rehearsal(unprivileged, level):
    world = unprivileged
    outcome = world.run("rehearse", "--events", "--level", level)
    receipt, seen = outcome.receipt, events(outcome.stdout)
    assert (outcome.status, receipt["status"], receipt["level"]) == (0, "success", level), outcome
    assert (receipt["mode"], receipt["app"], receipt["live"]) == ("rehearsal", "embedded", None)
    attesting, other = ("both", "observed") if level == "confined" else ("attested", "none")
    assert evidence(outcome) == {"bridge": attesting, "server": attesting, "app": other}
    totals = [(row["tool"], row["count"], row["successCount"]) for row in receipt["telemetry"]]
    assert totals == [(name, 1, 1) for name in TOOLS]
    files = {entry["path"] for entry in outcome.diagnostics["beforeManifest"]["entries"]}
    assert files >= {"telemetry.sqlite", "logs/bridge.log", "logs/server.log"}
    assert_erased(world, outcome)
    assert list(world.home.iterdir()) == []

    ready, reveal = seen["GENESIS_PROBE_LOCAL_READY"], seen["GENESIS_ORACLE_REVEAL"]
    assert (ready["profile"], tuple(ready["tools"])) == ("local-readonly-probe", TOOLS)
    assert ready["treeArguments"] == {"depth": 2, "lean": True}
    salted = f"{reveal['saltHex']}\n{reveal['canonicalJson']}".encode()
    assert seen["GENESIS_ORACLE_COMMITMENT"]["commitment"] == hashlib.sha256(salted).hexdigest()
    assert receipt["oracle"]["canonicalJson"] == reveal["canonicalJson"]


@pytest.mark.parametrize("level", LEVELS)
def test_a_busy_neighbour_fails_the_old_comparison_but_not_the_rehearsal(world, level):
    shared = world.home / ".local/state/genesis-stack"

    def snapshot():
        files = [path for path in shared.rglob("*") if path.is_file()]
        return {path.name: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}

    neighbour = world.spawn([sys.executable, "-c", NEIGHBOUR])
    eventually(lambda: snapshot().get("server.log", [0])[0])
    before = snapshot()
    outcome = world.run("rehearse", "--level", level)
    after = snapshot()
    assert neighbour.poll() is None
    assert all(before[name] != after[name] for name in ("telemetry.sqlite-wal", "server.log"))
    assert outcome.status == 0 and outcome.diagnostics["diagnosticPathsIsolated"] is True, outcome
    assert outcome.receipt["telemetry"][0]["count"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("level", LEVELS)
def test_the_bigdata_rehearsal_gives_the_known_oracle(anyone, level):
    """One user gets the full browser, and the other whichever is found first."""
    browser = ["--browser", program("chromium")] if anyone.user else []
    flags = ["--app", "bigdata", "--neo", tool("neo"), "--level", level, "--timeout", "120"]
    outcome = anyone.run("rehearse", *flags, *browser)
    receipt = outcome.receipt
    assert (outcome.status, receipt["app"]) == (0, "bigdata"), outcome
    oracle = receipt["oracle"]["canonicalJson"]
    assert hashlib.sha256(oracle.encode()).hexdigest() == BIGDATA_SHA256
    assert list(evidence(outcome)) == ["bridge", "server", "web", "browser"]
    assert receipt["versions"]["programs"]["neo.mjs"] == "13.1.0"
    assert receipt["versions"]["programs"].keys() >= {"chromium", "mcp"}
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True
    assert_erased(anyone, outcome)
    assert list(anyone.home.iterdir()) == []


@pytest.mark.slow
def test_the_benchmarks_floor_reaches_the_same_oracle(unprivileged):
    outcome = unprivileged.finish(unprivileged.spawn([*FLOOR, "--neo", tool("neo")]))
    assert (outcome.status, outcome.stdout.strip()) == (0, BIGDATA_SHA256), outcome


def test_the_benchmarks_floor_starts_no_browser_that_could_change_its_installation(world):
    (browser := world.write("browser", "#!/bin/sh\n")).chmod(0o755)
    outcome = world.finish(world.spawn([*FLOOR, "--browser", browser, "--neo", world.outside]))
    assert outcome.status == 1 and "Use `scripts/bench bigdata`" in outcome.stderr, outcome


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ([], "apt-get install chromium"),
        (["--browser", "/absent/chromium"], "--browser names no program"),
        (["--browser", sys.executable], "Install Node.js"),
        (["--browser", sys.executable, "--neo", "."], "has no src/MicroLoader.mjs"),
    ],
)
def test_a_missing_prerequisite_blocks_and_says_how_to_get_it(world, flags, advice):
    outcome = world.run("rehearse", "--app", "bigdata", *flags, env={"PATH": str(world.outside)})
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "bootstrap")), outcome
    assert advice in outcome.stderr
    assert outcome.receipt["app"] == "bigdata" and set(evidence(outcome).values()) == {"none"}


def test_the_apps_flags_need_the_app(world):
    outcome = world.run("rehearse", "--browser", "chromium")
    assert (outcome.status, outcome.receipt) == (2, None)
    assert "need --app bigdata" in outcome.stderr
