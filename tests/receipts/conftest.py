import pytest

from probe.cli import main
from tests.support.world import Outcome


@pytest.fixture
def receipts(world, monkeypatch, capfd):
    """Run `genesis-probe receipts WORDS` in this process, as the world's user would."""
    monkeypatch.chdir(world.project)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name in ("HOME", "GENESIS_PROBE_STORE"):
        monkeypatch.setenv(name, world.env[name])

    def run(*words):
        status = main(["receipts", *map(str, words)])
        return Outcome(status, *capfd.readouterr(), None, "")

    return run
