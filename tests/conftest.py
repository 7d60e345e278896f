import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support import namespace
from tests.support.needs import TOOLS, TOP, require
from tests.support.world import NOBODY, World, is_root


@pytest.hookimpl(tryfirst=True)
def pytest_configure():
    # A background job or `nohup` ignores these, and every process of a test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    needed = [TOP, TOOLS, Path.cwd(), Path(sys.prefix), Path(sys.base_prefix)]
    # In a copy of the tree, the installed command still runs from the checkout around .venv.
    needed += [found.parent for found in Path(sys.prefix).parent.glob("pyproject.toml")]
    namespace.enter([path for path in needed if path.exists()])


def pytest_runtest_setup(item):
    if item.get_closest_marker("namespace") or item.get_closest_marker("slow"):
        require(namespace.MARKER in os.environ, "network and mount namespaces")
    if item.get_closest_marker("confined"):
        from probe.kernel.support import obstacle

        require(obstacle() is None, "level confined")


@pytest.fixture
def world():
    made = World()
    yield made
    made.close()


@pytest.fixture
def unprivileged():
    """A world whose user has no privileges."""
    if is_root():
        require(namespace.MARKER in os.environ, "a mount namespace")
    made = World(NOBODY if is_root() else None)
    yield made
    made.close()


@pytest.fixture(params=["world", "unprivileged"])
def anyone(request):
    """Once as the current user, which is root in CI, and once without privileges."""
    return request.getfixturevalue(request.param)
