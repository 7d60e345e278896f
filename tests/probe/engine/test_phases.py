"""What each phase must do, or refuse, before the next may begin."""

import os
import resource
from contextlib import suppress
from unittest.mock import Mock

import pytest

from probe.engine import checkout, cleanup, keeping, phases
from probe.engine.isolation import isolate
from probe.engine.readiness import bring_up
from probe.engine.survey import Signalled
from probe.plan.binding import bind
from probe.runtime.faults import Halt
from probe.runtime.open_gate import OpenGate
from probe.runtime.options import Options
from probe.runtime.process import Process
from probe.warden import messages
from receipts.errors import InputError
from tests.probe.engine.staged import STEP, codes, loaded, run_of
from tests.support.plans import child

SECRET = "made-up-secret-4f9a1c77"


def test_no_run_begins_with_too_few_descriptors(world, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (16, 16))
    monkeypatch.setattr(phases, "_begin", lambda *_: pytest.fail("the run began"))
    with pytest.raises(InputError, match="ulimit -n"):
        phases.execute(loaded(world), Options(), [])


def test_the_runner_hides_its_memory_before_the_warden_is_forked(world, monkeypatch):
    dumpable, at_fork = [True], []
    monkeypatch.setenv("GENESIS_PROBE_STORE", str(world.store))
    monkeypatch.setattr("probe.kernel.privileges.set_dumpable", dumpable.append)
    monkeypatch.setattr(phases, "Run", lambda *_: at_fork.append(dumpable[-1]))
    monkeypatch.setattr(phases, "Lease", Mock())
    monkeypatch.setattr(phases, "_silence_libraries", Mock())
    phases._begin(loaded(world), Options(), Mock())
    assert at_fork == [False]


def test_a_patch_is_refused_at_once_without_git(world, monkeypatch):
    plan = loaded(world, f"[workspace]\n{STEP}")
    monkeypatch.setenv("PATH", str(world.outside))
    with pytest.raises(InputError, match="--patch needs `git`"):
        phases._scope(plan, bind(plan, str(world.store), []), Options(patch=world.out / "patch"))


@pytest.mark.parametrize("inside", [False, True])
def test_git_names_a_commit_only_for_a_plan_in_a_checkout(world, monkeypatch, inside):
    monkeypatch.chdir(world.project)
    monkeypatch.setattr("subprocess.run", Mock(return_value=Mock(stdout=b"# branch.oid c0de\0")))
    if inside:
        world.write(".git", "")
    with run_of(world) as run:
        checkout.ask(run)()
        assert run.receipt.versions.commit == ("c0de" if inside else None)


def test_isolation_tells_the_warden_of_supplied_secrets_before_any_child_starts(world, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    with run_of(world, f'[secrets.key]\nfrom_env = "TOKEN"\n{STEP}') as run:
        isolate(run)
        assert messages.Track("key", SECRET) in run.processes.warden.asked


def test_no_feature_is_told_of_readiness_once_its_time_has_run_out(world):
    feature = Mock(**{"stdio.return_value": None})
    with run_of(world, child("db", ["true"], ready={"file": "never"}), timeout=0) as run:
        with suppress(Halt):
            bring_up(run, OpenGate(run, {}), {}, [feature])
        assert (codes(run), feature.ready.called) == (["CHILD_NOT_READY"], False)


@pytest.mark.parametrize(("holder", "started"), [("nobody", ["db"]), ("stranger", [])])
def test_readiness_starts_no_child_with_a_secret_and_a_strangers_port(world, holder, started):
    db = child("db", ["true"], env={"PORT": "{port.db}", "TOKEN": "{secret.key}"})
    with run_of(world, f"[secrets.key]\n{db}", timeout=0) as run:
        gate = OpenGate(run, {"db": 4000})
        gate.holder = lambda *_: holder
        with pytest.raises(Halt):
            bring_up(run, gate, {}, [])
        assert [process.name for process in run.processes.all] == started


def test_cleanup_waits_for_the_streams_to_be_read_to_their_end(world):
    def last_words():
        run.findings.leak("s", "output", "key")
        process.open_streams = 0

    with run_of(world) as run:
        run.processes.all.append(process := Process(0, "s", "true", False))
        process.open_streams = 1
        run.waiting.loop.post(last_words)
        cleanup.terminate(run, {}, [])
        assert codes(run) == ["SECRET_LEAK"]


@pytest.mark.parametrize(("folder", "found"), [("out", []), ("gone", ["CLEANUP_FAILED"])])
def test_cleanup_fails_if_the_footprint_cannot_be_written(world, folder, found):
    with run_of(world, footprint=world.path / folder / "footprint.json") as run:
        run.receipt.diagnostics.gate_opened = True
        cleanup.terminate(run, {}, [])
        assert codes(run) == found


def test_a_signal_stops_the_keeping_of_a_file_and_leaves_no_copy(world):
    with run_of(world, evidence=world.out) as run, world.write("log", "text").open() as file:
        with suppress(Signalled):
            keeping.keep(run, "log", "log", file.fileno(), Mock(side_effect=Signalled))
        assert (run.receipt.kept, os.listdir(world.out)) == ([], [])
