import pytest

from tests.live.operator import Operator


@pytest.fixture
def operator(world):
    return Operator(world)
