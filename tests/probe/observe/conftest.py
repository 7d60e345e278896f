import pytest

from tests.probe.observe.rig import Rig


@pytest.fixture
def rig(world):
    made = Rig(world)
    yield made
    made.close()
