"""The `genesis_probe` fixture. Every pytest in this environment loads it, so it imports little."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from probe.fixture import Probe


@pytest.fixture
def genesis_probe(tmp_path_factory: pytest.TempPathFactory) -> "Probe":
    """Run a plan or a command: `.run` returns its receipt, and `.require` demands success."""
    from probe.fixture import Probe

    return Probe(tmp_path_factory.mktemp("genesis-probe"))
