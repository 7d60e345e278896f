import pytest

from probe.cli import main
from tests.support.world import Outcome


@pytest.fixture
def receipts(world, in_world, capfd):
    """Run `genesis-probe receipts WORDS` in this process, as the world's user would."""

    def run(*words):
        status = main(["receipts", *map(str, words)])
        return Outcome(status, *capfd.readouterr(), None, "")

    return run
