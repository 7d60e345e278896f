"""The `genesis_probe` fixture for `-p probe.pytest_plugin`, which also works in a bare checkout.

The plugin that pytest loads by itself is `pytest_entry`.
"""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from probe.fixture import Probe


@pytest.fixture
def genesis_probe(tmp_path_factory: pytest.TempPathFactory) -> "Probe":
    """Run a plan or a command: `.run` returns its receipt, and `.require` demands success."""
    from probe.fixture import Probe

    return Probe(tmp_path_factory.mktemp("genesis-probe"))
