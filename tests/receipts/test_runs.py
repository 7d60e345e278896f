"""Signing, sealed plans and kept files, on real runs."""

import hashlib
import re

import orjson
import pytest

from tests.receipts.test_sign import cosign_accepts
from tests.support.needs import TOP
from tests.support.world import COMMAND


def plan(script, top=""):
    """One shell step, which runs at either level."""
    return f"""{top}
[secrets.token]
[[steps]]
name = "work"
command = ["sh", "-c", '''{script}''']
env = {{ TOKEN = "{{secret.token}}" }}
[[allow]]
unobserved = "work"
reason = "a shell script"
"""


def verify(world, *flags, receipt=None):
    outcome = world.cli("receipts", "verify", receipt or world.receipt_file, "--json", *flags)
    return outcome.status, orjson.loads(outcome.stdout)


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture
def keyed(world):
    assert world.cli("receipts", "keygen", "team").status == 0
    return world


@pytest.mark.parametrize(("script", "status"), [("true", "success"), ("exit 3", "failure")])
def test_a_signed_run_is_authentic_whatever_its_status(keyed, script, status):
    keyed.run_plan(plan(script), "--sign", "team.key")
    for receipt in (keyed.receipt_file, "latest"):
        code, said = verify(keyed, "--key", "team.pub", receipt=receipt)
        assert (code, said["authenticity"], said["status"]) == (0, "verified", status)


def test_a_receipt_written_through_a_link_verifies_through_it(keyed):
    keyed.receipt_file.symlink_to(keyed.outside / "real.json")
    keyed.run_plan(plan("true"), "--sign", "team.key")
    assert verify(keyed, "--key", "team.pub")[1]["authenticity"] == "verified"


def test_a_runs_event_stream_verifies_like_its_receipt(world):
    outcome = world.run_plan(plan("echo noise; exit 3"), "--events")
    assert verify(world, receipt=world.write("events.jsonl", outcome.stdout)) == verify(world)


def test_yesterdays_envelope_does_not_outlive_its_receipt(keyed):
    keyed.run_plan(plan("true"), "--sign", "team.key")
    envelope = keyed.out / "receipt.intoto.json"
    old = envelope.read_bytes()
    keyed.run_plan(plan("true"))
    assert verify(keyed, "--key", "team.pub")[1]["authenticity"] == "missing"
    envelope.write_bytes(old)
    assert verify(keyed, "--key", "team.pub")[1]["authenticity"] == "stale"


@pytest.mark.parametrize("key", ["team.pub", "absent.key", ""])
def test_a_bad_key_starts_nothing(keyed, key):
    outcome = keyed.run_plan(plan("true"), "--sign", key)
    assert (outcome.status, outcome.receipt, files(keyed.store)) == (2, None, set())


def test_a_plan_may_not_allow_writes_to_the_key(keyed):
    allow = '[[allow]]\nwrite = "{plan_dir}"\nreason = "build output"\n'
    assert keyed.run_plan(plan("true") + allow).status == 0
    assert keyed.run_plan(plan("true") + allow, "--sign", "team.key").status == 2


@pytest.mark.slow
def test_cosign_accepts_a_real_run(keyed):
    assert keyed.run_plan(plan("true"), "--sign", "team.key").status == 0
    envelope = keyed.out / "receipt.intoto.json"
    assert cosign_accepts(keyed, keyed.receipt_file, envelope, keyed.project / "team.pub")


def test_a_plan_edited_since_its_review_is_refused(world):
    path = world.write("plan.toml", f'version = 1\nname = "sealed"\n{plan("true")}')
    reviewed = hashlib.sha256(path.read_bytes()).hexdigest()
    first = world.run("run", path, "--plan-sha256", reviewed.upper())
    assert (first.status, first.receipt["plan"]["sha256"]) == (0, reviewed)
    path.write_text(path.read_text() + "# edited\n")
    for digest in (reviewed, ""):
        second = world.run("run", path, "--plan-sha256", digest)
        assert (second.status, second.receipt) == (2, first.receipt)
    assert len(list(world.store.glob("*.json"))) == 1


def test_kept_files_are_copied_bound_and_checked_again(world):
    script = "mkdir deep; printf hello > deep/a.txt; printf other > b.txt"
    outcome = world.run_plan(plan(script, 'keep = ["work/deep/a.txt"]'), "--evidence", "kept")
    digest = hashlib.sha256(b"hello").hexdigest()
    assert outcome.receipt["kept"] == [{"path": "work/deep/a.txt", "bytes": 5, "sha256": digest}]
    assert files(world.project / "kept") == {"work/deep/a.txt"}
    assert verify(world, "--evidence", "kept")[0] == 0
    world.write("kept/work/deep/a.txt", "jello")
    assert verify(world, "--evidence", "kept")[0] == 1


def test_an_evidence_folder_with_older_files_is_refused(world):
    world.write("kept/old.txt", "yesterday")
    outcome = world.run_plan(plan("touch a", 'keep = ["work/a"]'), "--evidence", "kept")
    assert (outcome.status, outcome.receipt) == (2, None)
    assert files(world.project / "kept") == {"old.txt"}


@pytest.mark.parametrize(
    "script",
    [
        "mkdir deep; ln -s OUTSIDE/a.txt deep/a.txt",
        "ln -s OUTSIDE deep",
        "mkdir deep; mkfifo deep/a.txt",
        "true",
    ],
    ids=["link", "linked folder", "pipe", "absent"],
)
def test_only_a_regular_file_in_the_root_is_kept(world, script):
    (world.outside / "a.txt").write_text("not for export")
    text = plan(script.replace("OUTSIDE", str(world.outside)), 'keep = ["work/deep/a.txt"]')
    outcome = world.run_plan(text, "--evidence", "kept")
    assert (outcome.codes, outcome.receipt["kept"]) == ({"EXPECTED_FILE_MISSING"}, []), outcome
    assert files(world.project / "kept") == set()


@pytest.mark.parametrize(
    "allow",
    ["", '[[allow]]\nsecret_in = "work/a.txt"\nreason = "its config"\n'],
    ids=["", "allowed"],
)
def test_a_file_that_holds_a_secret_never_leaves_the_root(world, allow):
    text = plan('echo "$TOKEN" > a.txt', 'keep = ["work/a.txt"]') + allow
    outcome = world.run_plan(text, "--evidence", "kept")
    assert (outcome.codes, outcome.receipt["kept"]) == ({"SECRET_LEAK"}, []), outcome
    assert files(world.project / "kept") == set()


def test_runs_that_finish_together_lose_no_receipt(world):
    path = world.write("plan.toml", f'version = 1\nname = "many"\n{plan("true")}')
    runs = [world.spawn([COMMAND, "run", path]) for _ in range(4)]
    assert [world.finish(run).status for run in runs] == [0] * 4
    rows = orjson.loads(world.cli("receipts", "list", "--json").stdout)["receipts"]
    assert [(row["status"], row["sound"]) for row in rows] == [("success", True)] * 4


@pytest.mark.confined
def test_the_guides_commands_take_a_plan_to_a_decision(anyone):
    guide = (TOP / "guides/receipts.md").read_text()
    anyone.write("plan.toml", re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1])
    script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL))
    outcome = anyone.finish(anyone.spawn(["sh", "-euc", script]))
    assert outcome.status == 0, outcome
    assert outcome.stdout.endswith("\naccepted\n")
    assert (anyone.project / "kept/work/greeting.txt").read_text() == "hello\n"
