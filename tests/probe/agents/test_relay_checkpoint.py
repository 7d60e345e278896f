"""What a checkpoint holds, and each one that is refused. The agents here fail at once."""

import fcntl
import os
import shutil
import signal
import time

import msgspec
import orjson
import pytest

from probe.agents.relay import checkpoint
from probe.agents.relay.checkpoint import Folder, StoredFile, StoredRound, Thread, digest
from receipts.errors import InputError
from tests.receipts import samples
from tests.support.plans import allow, python, step, table
from tests.support.world import eventually

pytestmark = pytest.mark.confined
NOW, APPROVE = "2030-01-01T00:00:00.000Z", "VERDICT: approve"


def plan_text(program="/bin/false", more=""):
    phases = [{"name": "only", "artifact": "a.txt", "produce": "Write.", "review": "Judge."}]
    keys = {"agent": "codex", "program": program, "provider": "model", "tools": "observe"}
    return (
        'version = 1\nname = "t"\n'
        + table("[vars]", mood="calm")
        + table("[providers.model]", script=[{"do": [{"say": "Hello."}]}])
        + table("[children.maker]", context=["rules.md"], **keys)
        + table("[children.judge]", **keys)
        + step(relay={"producer": "maker", "reviewer": "judge", "phases": phases})
        + more
    )


class Saved:
    """The checkpoint of a relay whose first turn failed."""

    def __init__(self, world, *flags, more=""):
        self.world, self.path = world, world.out / "saved"
        world.write("rules.md", "Be brief.")
        self.plan = world.write("plan.toml", plan_text(more=more))
        self.first = world.run("run", self.plan, "--checkpoint", self.path, *flags)
        self.state = self.path / "checkpoint.json"

    def receipt(self, number=-1):
        run_id = checkpoint.decode(self.state.read_bytes()).runs[number]
        return self.path / f"receipt-{run_id}.json"

    def edit(self, change, *objects):
        """Change the state as the product would, so that its digest still holds."""
        state = checkpoint.decode(self.state.read_bytes())
        change(state)
        self.state.write_bytes(checkpoint.encode(state))
        for data in objects:
            (self.path / "objects" / digest(data)).write_bytes(data)

    def add_round(self, review=APPROVE, acknowledged=None, phase=0, name=""):
        one = StoredRound(phase, {name: StoredFile(digest(b"a"), False)}, review, acknowledged, [])
        self.edit(lambda state: state.rounds.append(one), b"a")

    def add_thread(self, record=b"{}\n"):
        thread = Thread("0" * 32, "sessions/a.jsonl", digest(record))
        self.edit(lambda state: setattr(state.agents["judge"], "thread", thread), record)
        return self.path / "objects" / thread.sha256

    def resume(self, *words):
        return self.world.run("run", "--resume", self.path, *words)

    def refusal(self, *words):
        """Nothing may start or change."""
        before = self.files()
        outcome = self.world.cli("run", "--resume", self.path, *words)
        assert (outcome.status, self.files()) == (2, before), outcome
        assert outcome.stderr.count("\n") == 1, outcome
        return outcome.stderr

    def files(self):
        found = (path for top in (self.path, self.world.store) for path in top.rglob("*"))
        return {path: path.read_bytes() for path in found if path.is_file()}


@pytest.fixture
def saved(world):
    made = Saved(world)
    assert made.first.codes == {"TURN_INTERRUPTED"}, made.first
    return made


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_resumed_run_binds_the_receipt_before_it(saved):
    assert (
        f"Next: To go on with the relay: genesis-probe run --resume {saved.path}"
        in saved.first.stderr
    )
    assert saved.path.stat().st_mode & 0o077 == 0
    assert saved.receipt().read_bytes() == saved.world.receipt_file.read_bytes()
    for _ in range(2):
        before = saved.receipt().read_bytes()
        resumed = saved.resume().receipt["agents"]["relay"]["resumed"]
        assert resumed == {
            "runId": orjson.loads(before)["runId"],
            "receiptSha256": digest(before),
            "endedBy": "TURN_INTERRUPTED",
            "rounds": 0,
            "interrupted": ["maker"],
        }


def test_a_checkpoint_moves_to_another_store_and_folder(saved):
    shutil.rmtree(saved.world.store)
    saved.path = saved.path.rename(saved.world.out / "moved")
    assert saved.resume().codes == {"TURN_INTERRUPTED"}


def test_the_first_runs_flags_hold_without_being_repeated(world):
    flags = ("--strict", "--var", "mood=bold", "--allow", "attempt=/opt/x", "--forbid", "~/x")
    saved = Saved(world, *flags)
    for given in ((), flags, (saved.plan,)):
        receipt = saved.resume(*given).receipt
        found = [receipt[key] for key in ("strict", "givenVars", "forbiddenPaths")]
        assert (found, len(receipt["allowances"])) == ([True, ["mood"], 1], 1)
    assert "did not begin with this --var" in saved.refusal("--var", "mood=calm")
    assert "did not begin with this --allow" in saved.refusal("--allow", "attempt=/opt/y")


def test_a_changed_plan_is_refused(saved):
    assert "did not begin with this --sinkhole" in saved.refusal("--sinkhole")
    other = saved.world.write("other.toml", plan_text(more="# changed"))
    assert "the plan has changed" in saved.refusal(other)
    saved.world.write("rules.md", "Be long.")
    assert "the plan has changed: the `context` or `plugins` of maker" in saved.refusal()
    other.rename(saved.plan)
    assert "the plan has changed" in saved.refusal()


def test_an_old_copy_is_refused(saved):
    copy = shutil.copytree(saved.path, saved.world.out / "copy")
    saved.resume()
    saved.path = copy
    assert "old copy" in saved.refusal()
    (mark,) = saved.world.store.glob(".relays-*/*")
    mark.write_text("many")
    assert "cannot be read" in saved.refusal()


def test_a_relay_that_is_still_running_is_refused(saved):
    handle = os.open(saved.path, os.O_RDONLY)
    fcntl.flock(handle, fcntl.LOCK_EX)
    assert "its relay is still running" in saved.refusal()
    os.close(handle)
    draft = orjson.loads(saved.receipt().read_bytes()) | {"endedAt": None, "durationMs": None}
    saved.receipt().write_bytes(orjson.dumps(draft))
    assert "a copy from a time when it was" in saved.refusal()


def test_an_altered_state_is_refused(saved):
    whole = saved.state.read_text()
    for text in (whole.replace('"begun": true', '"begun": false'), whole[:-9], "[]", "\0"):
        saved.state.write_text(text)
        assert "the checkpoint was altered" in saved.refusal()
    saved.state.write_text(whole.replace('"schema"', '"more": 1, "schema"'))
    assert "the checkpoint was altered" in saved.refusal()
    saved.state.write_text(whole.replace("checkpoint/1", "checkpoint/2"))
    assert "newer version" in saved.refusal()
    saved.state.unlink()
    assert "holds no checkpoint" in saved.refusal()


def test_an_editors_line_ends_and_mark_do_not_alter_the_state(saved):
    saved.state.write_bytes(saved.state.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert saved.resume().codes == {"TURN_INTERRUPTED"}


def test_an_altered_or_missing_artifact_is_refused(saved):
    saved.add_round()
    (file := saved.path / "objects" / digest(b"a")).write_text("b")
    assert "a file of an artifact does not match its digest" in saved.refusal()
    file.unlink()
    file.mkdir()
    assert "cannot be read: not a regular file" in saved.refusal()
    file.rmdir()
    assert "a file of an artifact is missing" in saved.refusal()


def test_rounds_that_no_relay_could_have_had_are_refused(saved):
    whole = saved.state.read_bytes()
    for keys in ({"phase": 1}, {"review": "Fine."}, {"review": None, "acknowledged": NOW}):
        saved.add_round(**keys)
        assert "its rounds are out of order" in saved.refusal()
        saved.state.write_bytes(whole)


@pytest.mark.parametrize("name", ["../a", "/a", "a/../../b", "a/..", "a\n/../../b"])
def test_no_saved_path_leaves_its_folder(name):
    def convert(path):
        return msgspec.convert({"id": "", "path": path, "sha256": "0" * 64}, Thread)

    assert convert("a/..b/c..").path
    with pytest.raises(msgspec.ValidationError):
        convert(name)


def test_a_missing_thread_is_refused_by_name(saved):
    whole = saved.state.read_bytes()
    saved.add_thread().unlink()
    assert "the record of judge's thread is missing" in saved.refusal()
    for change in (
        lambda state: setattr(state.agents["judge"].record, "turns", 1),
        lambda state: state.agents.pop("judge"),
    ):
        saved.state.write_bytes(whole)
        saved.edit(change)
        assert "judge's thread is missing" in saved.refusal()


def test_a_record_of_another_thread_is_not_taken_for_the_saved_one(saved):
    saved.add_thread(b'{"type": "session_meta", "payload": {"id": "other"}}\n')
    assert saved.resume().codes == {"THREAD_CHANGED"}


def test_a_thread_that_cannot_be_restored_blocks_the_run(saved):
    saved.add_thread()
    saved.edit(lambda state: setattr(state.agents["judge"].thread, "path", "config.toml"))
    outcome = saved.resume()
    assert (outcome.status, "could not be restored" in outcome.stderr) == (3, True), outcome


def test_an_artifact_that_cannot_be_restored_fails_the_run(saved):
    saved.add_round(review=None, name="a" * 300)
    outcome = saved.resume()
    assert (outcome.codes, "could not be restored" in outcome.report) == ({"STEP_FAILED"}, True)


def test_a_run_that_cannot_be_cleaned_up_is_not_resumed(saved):
    (saved.world.store / ".runs" / saved.first.receipt["runId"]).write_text("damaged")
    assert "its last run cannot be cleaned up" in saved.refusal()


def test_a_bundle_that_cannot_go_beside_the_checkpoint_is_a_finding(saved):
    saved.add_round(acknowledged=NOW)
    (saved.path / "relay.bundle").mkdir()
    assert "CLEANUP_FAILED" in saved.resume().codes


def before_the_relay(world, **keys):
    world.write("rules.md", "Be brief.")
    text = plan_text(more=table("[secrets.token]")).replace("[[steps]]", step(**keys) + "[[steps]]")
    return world.start("run", world.write("plan.toml", text), "--checkpoint", world.out / "saved")


def has_begun(world):
    return checkpoint.decode((world.out / "saved/checkpoint.json").read_bytes()).begun


def test_nothing_is_saved_while_the_root_holds_a_secret(world):
    keys = {"command": ["sh", "-c", "echo $T | gzip > a.gz"], "env": {"T": "{secret.token}"}}
    outcome = world.finish(before_the_relay(world, **keys))
    assert (outcome.error, has_begun(world)) == (("SECRET_LEAK", "journey"), False), outcome


def test_nothing_is_saved_if_a_signal_cuts_the_search_short(world):
    """Its links make 80 GB to search."""
    code = "import os; open('0', 'w').write('a b' * 2**23)\n"
    code += "for n in range(1, 3200): os.link('0', str(n))"
    process = before_the_relay(world, command=python(code))
    eventually(lambda: list(world.tmp.glob("gp-*/work/3199")))
    time.sleep(0.5)  # An earlier signal gives the same result, by another way.
    process.send_signal(signal.SIGINT)
    assert (world.finish(process).codes, has_begun(world)) == ({"PROBE_INTERRUPTED"}, False)


def test_an_altered_receipt_is_refused(saved):
    saved.resume()
    first, last = saved.receipt(0), saved.receipt()
    whole = {path: path.read_bytes() for path in (first, last)}
    replace_in(last, '"rounds": 0', '"rounds":  0')
    assert "differs from the one in the store" in saved.refusal()
    shutil.rmtree(saved.world.store)
    for path, data, why in (
        (last, whole[last].replace(b'"failure"', b'"success"'), "is not sound"),
        (last, b"{}", "is not sound"),
        (last, orjson.dumps(samples.original()), "is not sound"),
        (last, whole[first], "is another run's"),
        (first, whole[first] + b"\n", "does not bind the one before it"),
    ):
        last.write_bytes(whole[last])
        path.write_bytes(data)
        assert why in saved.refusal()
    first.unlink()
    assert "is missing" in saved.refusal()


def test_a_finished_relay_is_refused_and_its_bundle_is_kept(saved):
    saved.add_round(acknowledged=NOW)
    # No agent has a turn here, so the run cannot succeed, but it does make the bundle.
    outcome = saved.resume()
    assert outcome.receipt["agents"]["relay"]["bundleVerified"] is True
    assert "--resume" not in outcome.stderr
    assert (saved.path / "relay.bundle").read_bytes().startswith(b"# v2 git bundle")
    assert "has finished: every phase was approved" in saved.refusal()


def test_a_finding_a_warning_and_a_used_allowance_outlast_their_run(world):
    stray = f"test -e {world.outside}/once && touch {world.outside}/x {world.outside}/y; exit 1"
    program = world.write("agent", f"#!/bin/sh\n{stray}\n")
    program.chmod(0o755)
    (world.outside / "once").touch()
    world.write("rules.md", "Be brief.")
    plan = world.write("plan.toml", plan_text(program, allow(attempt=f"{world.outside}/y")))
    first = world.run("run", plan, "--checkpoint", world.out / "saved")
    assert first.codes == {"OUTSIDE_WRITE", "TURN_INTERRUPTED"}
    (world.outside / "once").unlink()
    for _ in range(2):
        outcome = world.run("run", "--resume", world.out / "saved")
        found = [(f["code"], f.get("earlier")) for f in outcome.receipt["findings"]]
        assert found == [("OUTSIDE_WRITE", True), ("TURN_INTERRUPTED", None)], outcome
        assert outcome.receipt["allowances"][0]["used"] is True
        assert "in an earlier run" in outcome.stderr


def test_no_child_reads_or_may_write_the_checkpoint(world):
    world.write("rules.md", "Be brief.")
    nosy = world.write("agent", f"#!/bin/sh\ncat {world.out}/a/checkpoint.json\n")
    nosy.chmod(0o755)
    plan = world.write("plan.toml", plan_text(nosy))
    assert "PROTECTED_READ" in world.run("run", plan, "--checkpoint", world.out / "a").codes
    plan = world.write("plan.toml", plan_text(more=allow(write=world.outside)))
    outcome = world.run("run", plan, "--checkpoint", world.outside / "b")
    assert (outcome.status, "change the checkpoint" in outcome.stderr) == (3, True), outcome
    assert world.run("run", plan, "--checkpoint", world.outside / "b").status == 3


def test_a_flag_that_holds_a_secret_is_not_saved(world):
    world.env["TOKEN"] = "made-up-token-0123456789"
    more = table("[secrets.token]", from_env="TOKEN")
    saved = Saved(world, "--var", f"mood={world.env['TOKEN']}", more=more)
    assert (saved.first.codes, saved.state.exists()) == ({"SECRET_LEAK"}, False), saved.first


def test_a_checkpoint_that_cannot_be_saved_blocks_the_run(world):
    (world.store / f".relays-{os.geteuid()}").touch()
    first = Saved(world).first
    assert (first.status, "could not be saved" in first.stderr) == (3, True), first


def test_the_flags_refuse_what_they_cannot_do(saved):
    world, new = saved.world, saved.world.out / "new"
    plain = world.write("plain.toml", 'version = 1\nname = "t"\n' + step(command=["true"]))
    for words, why in (
        ((saved.plan, "--checkpoint", saved.path), "it holds a checkpoint; go on with --resume"),
        ((saved.plan, "--checkpoint", world.project), "it is not empty"),
        ((saved.plan, "--checkpoint", saved.plan), "File exists"),
        ((saved.plan, "--checkpoint", new, "--evidence", new / "a"), "overlaps --evidence"),
        ((saved.plan, "--checkpoint", new, "--var", "mood=\udcff"), "must be UTF-8"),
        ((plain, "--checkpoint", new), "no `relay` step"),
        (("--checkpoint", new, "--", "true"), "goes only with a plan"),
        (("--resume", saved.path, "--checkpoint", new), "leave out --checkpoint"),
        (("--resume", new), "No such file or directory"),
    ):
        outcome = world.cli("run", *words)
        assert (outcome.status, why in outcome.stderr, new.exists()) == (2, True, False), outcome


def test_a_save_removes_only_what_an_older_save_made(saved):
    folder, state = Folder(saved.path), checkpoint.decode(saved.state.read_bytes())
    (saved.path / "objects/notes.txt").touch()
    (saved.path / ".checkpoint.json.0.partial").touch()
    folder.save(state, {digest(b"a"): b"a"})
    folder.save(state, {digest(b"b"): b"b"})
    assert {path.name for path in (saved.path / "objects").iterdir()} == {digest(b"b"), "notes.txt"}
    assert not list(saved.path.glob(".*"))
    with pytest.raises(InputError, match="still running"):
        Folder(saved.path)
