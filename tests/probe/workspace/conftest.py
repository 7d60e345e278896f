import pytest

from tests.probe.workspace.space import Space
from tests.support.needs import require_namespaces
from tests.support.world import NOBODY, is_root


def _made(mode, user=NOBODY):
    if mode == "view" or (is_root() and user):
        require_namespaces()
    made = Space(mode, user if is_root() else None)
    yield made
    made.close()


@pytest.fixture(params=["view", "copy"])
def space(request):
    """Each mode, without privileges."""
    yield from _made(request.param)


@pytest.fixture(params=["view", "copy", "view-own", "copy-own"])
def every_space(request):
    """Each mode without privileges, and as the current user, which is root in CI."""
    mode, _, own = request.param.partition("-")
    yield from _made(mode, None if own else NOBODY)


@pytest.fixture
def view():
    yield from _made("view")


@pytest.fixture
def copy():
    yield from _made("copy")


@pytest.fixture
def plain():
    """Its runs have no workspace, unless they ask for one."""
    yield from _made(None)
