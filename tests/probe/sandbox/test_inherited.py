"""Which of the files that a job inherits count as covered by a view."""

import os

import pytest

from probe.sandbox.inherited import through_views
from tests.support import namespace

pytestmark = pytest.mark.confined


def test_a_file_that_its_name_still_leads_to_is_not_covered(world):
    covered = set()
    with open(world.project / "log", "w") as log:
        assert through_views({3: log.fileno()}, covered) == {3: log.fileno()}
    assert covered == set()


@pytest.mark.namespace
def test_a_file_whose_name_shows_another_is_covered(world):
    covered = set()
    with open(world.project / "log", "w") as log, namespace.covered(world.project, ["log"]):
        world.write("log", "disposable")
        assert through_views({3: log.fileno()}, covered) == {3: log.fileno()}
        real = os.fstat(log.fileno())
    assert covered == {(real.st_dev, real.st_ino)}
