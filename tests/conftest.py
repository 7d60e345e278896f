import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import namespace
from tests.support.needs import TOOLS, TOP, require, require_namespaces
from tests.support.world import NOBODY, World, is_root

pytest_plugins = ["tests.support.disks", "tests.support.programs", "tests.support.stranger"]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    # A background job or `nohup` ignores these, and every process of a test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    needed = [TOP, TOOLS, Path.cwd(), Path(sys.prefix), Path(sys.base_prefix)]
    # In a copy of the tree, the installed command still runs from the checkout around .venv.
    needed += [found.parent for found in Path(sys.prefix).parent.glob("pyproject.toml")]
    namespace.enter([path for path in needed if path.exists()])
    if namespace.inside() and hasattr(config, "workerinput"):
        namespace.loopback_only()  # Otherwise a test could meet the port of one beside it.
    namespace.pass_on_capabilities(True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    namespace.pass_on_capabilities(False)
    if item.get_closest_marker("namespace") or item.get_closest_marker("slow"):
        require_namespaces()
    if item.get_closest_marker("confined"):
        from probe.kernel.support import obstacle

        lack = obstacle()
        require(lack is None, f"level confined, but {lack}; see `genesis-probe doctor`")


def pytest_terminal_summary(terminalreporter, config):
    """Say what did not run and why, in one line for each reason."""
    skipped = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    lines = [f"{count:5} skipped: {reason}" for reason, count in reasons.most_common()]
    if config.option.markexpr == "not slow":
        lines.append("The slow tests were left out; `scripts/test --all` runs them.")
    if lines:
        terminalreporter.section("not run")
        terminalreporter.line("\n".join(lines))


@pytest.fixture(autouse=True)
def fresh_scratch_folders(tmp_path_factory):
    """What a test leaves in /tmp and its like is gone before the next one starts."""
    tmp_path_factory.getbasetemp()  # made first, since it must outlast the test
    with namespace.fresh():
        yield


@pytest.fixture
def world():
    made = World()
    yield made
    made.close()


@pytest.fixture
def in_world(world, monkeypatch):
    """Give this process the world's working folder, home and store."""
    monkeypatch.chdir(world.project)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name in ("HOME", "GENESIS_PROBE_STORE"):
        monkeypatch.setenv(name, world.env[name])


@pytest.fixture
def unprivileged():
    """A world whose user has no privileges."""
    if is_root():
        require_namespaces()
    made = World(NOBODY if is_root() else None)
    yield made
    made.close()


@pytest.fixture(params=["world", "unprivileged"])
def anyone(request):
    """Once as the current user, which is root in CI, and once without privileges."""
    return request.getfixturevalue(request.param)
