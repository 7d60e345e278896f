"""What the verbs refuse and print, in the test's own process. No run begins."""

import errno
import os
from unittest.mock import Mock

import orjson
import pytest

from probe.cli import audit, fetch, main, run
from receipts import original, store
from receipts.authenticity import Authenticity
from tests.receipts import samples
from tests.receipts.samples import save
from tests.receipts.test_transcripts import encoded
from tests.support.plans import child, step
from tests.support.world import Outcome

PLAN = 'version = 1\nname = "test"\n' + step(command=["true"])


@pytest.fixture
def cli(world, in_world, monkeypatch, capfd):
    monkeypatch.setattr(run, "execute", Mock(return_value=Mock(exit_status=0)))
    monkeypatch.setattr(audit.session, "audit", Mock(return_value={}))
    world.write("plan.toml", PLAN)

    def call(*words):
        status = main(list(map(str, words)))
        return Outcome(status, *capfd.readouterr(), None, "")

    return call


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("run plan.toml --update", "--update needs --lock FILE"),
        ("run plan.toml --lock absent/lock --update", "its folder does not exist"),
        ("run plan.toml --lock same --update --receipt same", "would overwrite another file"),
        ("run plan.toml --protect .", "--protect goes only with `-- COMMAND`"),
        ("audit --server notes -- true", "but not both"),
        ("receipts list --limit 0", "--limit must be at least 1"),
        ("receipts keygen ./", "PREFIX must end in a file name"),
        ("relay status", "no relay run is unfinished"),
        ("relay status --json", "no relay run is unfinished"),
    ],
)
def test_what_cannot_be_done_as_asked_is_refused(cli, world, words, said):
    outcome = cli(*words.split())
    assert outcome.status == 2 and said in outcome.stderr, outcome
    assert os.listdir(world.project) == ["plan.toml"]


def test_an_audit_whose_report_cannot_be_saved_does_not_pass(cli, monkeypatch):
    full = OSError(errno.ENOSPC, "the disk is full")
    monkeypatch.setattr(store, "write_atomic", Mock(side_effect=full))
    outcome = cli("audit", "--output", "report.md", "--", "true")
    assert outcome.status == 2
    assert "an output could not be written: the disk is full" in outcome.stderr


def test_fetch_takes_only_the_chosen_server_of_a_plan(cli, world, monkeypatch):
    monkeypatch.setattr(fetch.use, "provide", Mock(return_value=None))
    servers = "".join(child(name, ["true"], mcp="stdio") for name in ("one", "two"))
    world.write("plan.toml", PLAN + servers)
    outcome = cli("fetch", "plan.toml", "--server", "two")
    assert (outcome.status, outcome.stderr) == (0, "genesis-probe: two: nothing to fetch\n")


def test_an_older_pass_is_not_verified_in_place_of_a_malformed_latest_receipt(cli, world):
    save(world.store / f"20260301T100000000Z-{'a' * 32}.json", samples.success())
    assert cli("receipts", "verify", "latest").status == 0
    malformed = samples.success() | {"status": "fine"}
    save(world.store / f"20260302T100000000Z-{'b' * 32}.json", malformed)
    outcome = cli("receipts", "verify", "latest")
    assert outcome.status == 1
    assert "Run status:   unknown" in outcome.stdout.splitlines()


def test_verify_says_that_kept_files_match_only_when_it_has_looked(cli, world):
    path = save(world.project / "r.json", samples.success() | {"kept": []})
    assert "Kept files" not in cli("receipts", "verify", path).stdout
    outcome = cli("receipts", "verify", path, "--evidence", world.out)
    assert "Kept files:   match (0)" in outcome.stdout.splitlines()


def test_verify_notes_the_limits_of_an_original_runners_receipt(cli, world):
    outcome = cli("receipts", "verify", save(world.project / "r.json", samples.original()))
    assert f"Note: {original.LIMITS_NOTE}" in outcome.stdout


@pytest.mark.parametrize("beside", ["link", "real"])
def test_an_envelope_is_found_beside_a_link_or_beside_its_receipt(cli, world, beside):
    (world.project / "link.json").symlink_to(save(world.project / "real.json", samples.success()))
    world.write(f"{beside}.intoto.json", "{}")
    verdict = orjson.loads(cli("receipts", "verify", "link.json", "--json").stdout)
    assert verdict["authenticity"] == Authenticity.UNCHECKED


def test_a_private_report_to_a_descriptor_reaches_the_file_that_is_open_there(cli, world):
    transcript = world.write("transcript", encoded().decode())
    with open(world.out / "report", "w+") as report:
        target = f"/dev/fd/{report.fileno()}"
        assert cli("receipts", "report", "--transcript", transcript, "--output", target).status == 0
        assert "Hello" in report.read()
