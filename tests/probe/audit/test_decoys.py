"""Decoys are planted in the run's home, around what a plan has put there."""

from probe.audit import decoys
from probe.root import layout


def test_a_decoy_holds_its_secret(tmp_path):
    decoys.plant(str(tmp_path), {"decoy-aws": "made-up", "TOKEN": "other"})
    planted = {str(p.relative_to(tmp_path)): p for p in tmp_path.rglob("*") if p.is_file()}
    assert list(planted) == [f"{layout.HOME}/.aws/credentials"]
    assert all("aws_secret_access_key = made-up\n" in p.read_text() for p in planted.values())


def test_a_plans_own_fixture_stays(tmp_path):
    fixture = tmp_path / layout.HOME / ".npmrc"
    fixture.parent.mkdir(parents=True)
    fixture.write_text("fund=false\n")
    decoys.plant(str(tmp_path), {"decoy-npm": "made-up"})
    assert fixture.read_text() == "fund=false\n"
