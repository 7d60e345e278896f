import pytest

from tests.probe.live.operator import Operator


@pytest.fixture
def operator(world):
    return Operator(world)
