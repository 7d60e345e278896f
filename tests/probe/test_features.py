"""Which features a plan gets."""

import pytest

from probe import features
from probe.fetch.use import Fetched
from tests.probe.engine.staged import STEP, loaded
from tests.support.plans import child


@pytest.mark.parametrize(("program", "fetched"), [("npx", True), ("uvx", True), ("node", False)])
def test_only_a_plan_with_a_launcher_looks_for_fetched_packages(world, program, fetched):
    used = features.of(loaded(world, child("app", [program, "server"]) + STEP))
    assert any(isinstance(feature, Fetched) for feature in used) == fetched
