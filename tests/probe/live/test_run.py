import hashlib
import sys

import orjson
import pytest

from receipts.proof import TOOLS, commitment
from receipts.version import VERSION
from tests.probe.genesis.altered import events, everything
from tests.probe.live.operator import Operator
from tests.support import plans
from tests.support.needs import require
from tests.support.world import COMMAND, eventually

#: Reaches for the control socket once the run has committed.
MEDDLER = """
import os, sys, time
print("started", flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)
os.environ["GENESIS_PROBE_STORE"] = sys.argv[2]
from probe.cli import main
main(["live", "abort"])
time.sleep(600)
"""


def test_the_whole_proof_with_every_wrong_step_on_the_way(unprivileged):
    world, operator = unprivileged, Operator(unprivileged)
    committed = operator.start("--events")
    token = operator.bearer_file.read_text().strip()
    assert operator.bearer_file.stat().st_mode & 0o777 == 0o600
    assert (committed["state"], committed["outsideCalls"]) == ("committed", dict.fromkeys(TOOLS, 0))
    assert "no deliverable is frozen" in operator.refused("reveal", "00000000")

    text = operator.answer()
    assert "cannot read" in operator.refused("freeze", world.out / "absent.json")
    operator.deliverable.write_text(text.replace("rootClass", "root", 1))
    assert "unknown field `root`" in operator.refused("freeze", operator.deliverable)
    operator.deliverable.write_text(f"```json\n{text}```\n", "utf-16", newline="\r\n")
    frozen = operator.step("freeze", operator.deliverable)
    digest = hashlib.sha256(operator.deliverable.read_bytes()).hexdigest()
    assert (frozen["state"], frozen["deliverableSha256"]) == ("frozen", digest)
    assert "already frozen" in operator.refused("freeze", operator.deliverable)
    assert "not the code" in operator.refused("reveal", "00000000")
    assert "next step is `live reveal`" in operator.refused("cleanup", frozen["code"])
    files = [path for path in (*world.store.rglob("*"), world.receipt_file) if path.is_file()]
    sealed = operator.printed + "".join(path.read_text() for path in files)
    assert world.receipt()["status"] == "incomplete" and world.roots()

    revealed = operator.step("reveal", frozen["code"])
    assert revealed["review"]["passed"]
    assert commitment(revealed["saltHex"], revealed["canonicalJson"]) == committed["commitment"]
    assert revealed["saltHex"] not in sealed and "Embedded." not in sealed
    assert "not the code" in operator.refused("cleanup", frozen["code"])
    closed = operator.step("cleanup", revealed["code"])
    assert (closed["state"], closed["status"]) == ("closed", "success")
    assert world.receipt()["status"] == "success", "cleanup returns only once the receipt is final"

    outcome = operator.finish()
    receipt, live = outcome.receipt, outcome.receipt["live"]
    assert (outcome.status, receipt["mode"], live["deliverableSha256"]) == (0, "live", digest)
    assert live["client"] == {"name": "genesis-probe-answer", "version": VERSION}
    assert [row["count"] for row in live["outsideCalls"]] == [1, 1, 1]
    assert [row["count"] for row in receipt["telemetry"]] == [2, 2, 2]
    assert events(outcome.stdout)["GENESIS_ORACLE_REVEAL"]["saltHex"] == revealed["saltHex"]
    assert '"Authorization": "Bearer ${GENESIS_BEARER}"' in outcome.stderr
    assert token not in everything(outcome) + operator.printed
    assert operator.step("status", exits=2)["state"] == "none"


@pytest.mark.slow
def test_a_wrong_answer_fails_but_is_erased_only_on_request(world, operator):
    token = operator.agree_on_a_bearer()
    committed = operator.start()
    answer = orjson.loads(operator.answer())
    answer["directChildren"][1]["className"] = "Guess"
    operator.deliverable.write_bytes(orjson.dumps(answer))
    revealed = operator.reveal()
    assert "the answer 'Guess'" in revealed["review"]["reasons"]["answerMatches"][0]
    assert f"live cleanup {revealed['code']}" in world.cli("live", "status").stdout
    assert world.roots()
    assert operator.step("cleanup", revealed["code"], exits=1)["failure"] == "ORACLE_MISMATCH"
    outcome = operator.finish()
    assert (outcome.status, outcome.error) == (1, ("ORACLE_MISMATCH", "review")), outcome
    for shown in (committed["endpoint"], committed["commitment"], "Bearer ${AGREED}"):
        assert shown in outcome.stdout
    assert token not in everything(outcome)


@pytest.mark.slow
def test_a_right_answer_without_the_calls_fails(operator):
    """The app is rigged so that its tree can be known without asking."""
    rigged = "import os, random\nrandom.seed(1)\nos.urandom = random.randbytes"
    operator.start(app=rigged)
    operator.answer()
    operator.step("abort")
    operator.finish()

    operator.start(app=rigged)
    code = operator.step("freeze", operator.deliverable)["code"]
    operator.answer()
    revealed = operator.step("reveal", code)
    verdicts = revealed["review"]["verdicts"]
    assert (verdicts["answerMatches"], verdicts["outsideCallsMade"]) == (True, False)
    operator.step("cleanup", revealed["code"], exits=1)
    assert operator.finish().error == ("REVIEW_FAILED", "review")


@pytest.mark.slow
def test_two_runs_are_told_apart_even_in_a_deep_store(world, operator):
    world.env["GENESIS_PROBE_STORE"] = str(world.store / ("deep" * 50))
    operator.agree_on_a_bearer()
    first = operator.start()["runId"]
    other = world.spawn([COMMAND, "live", "start", *operator.bearer_flags])
    assert other.stdout.readline().startswith(b"Endpoint: ")
    assert "choose one with --run" in operator.step("abort", exits=2)["error"]
    assert operator.step("abort", "--run", first[:12])["runId"] == first
    assert operator.step("status")["state"] == "committed"
    assert operator.step("abort")["runId"] != first and other.wait(30) == 1
    assert operator.finish().error == ("OPERATOR_ABORTED", "oracle")


@pytest.mark.slow
@pytest.mark.confined
def test_a_confined_child_cannot_steer(world, operator):
    signal = world.out / "go"
    command = [sys.executable, "-c", MEDDLER, signal, world.store]
    meddler = plans.child("meddler", command, ready={"log": "started"})
    operator.start(plan=lambda text: text + meddler)
    signal.touch()
    eventually(lambda: world.receipt()["findings"])
    assert operator.step("status")["state"] == "committed"
    operator.step("abort")
    outcome = operator.finish()
    assert outcome.error == ("NETWORK_DENIED", "oracle"), outcome
    assert outcome.receipt["findings"][0]["child"] == "meddler"


@pytest.mark.slow
def test_another_user_cannot_steer(world, operator, unprivileged):
    require(unprivileged.user, "root, to act as a second user")
    operator.start()
    world.path.chmod(0o755)
    [path] = world.store.glob(".control-*/live.*")
    dial = f"import socket; socket.socket(socket.AF_UNIX).connect({str(path)!r})"
    tried = unprivileged.finish(unprivileged.spawn([sys.executable, "-c", dial]))
    assert "PermissionError" in tried.stderr
    operator.step("abort")
