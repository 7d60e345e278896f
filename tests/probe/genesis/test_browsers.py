"""The BigData app succeeds with each build of the browser, wherever that is installed.

Chromium tries to make an `extensions` folder beside its executable. Whether the machine has that
folder already must not decide the verdict.
"""

import hashlib
import shutil
from pathlib import Path

import pytest

from tests.probe.genesis.altered import BIGDATA_SHA256
from tests.probe.live.operator import Operator
from tests.support import namespace
from tests.support.needs import program, require, tool

pytestmark = [pytest.mark.slow, pytest.mark.confined]
DEBIANS = Path("/usr/lib/chromium")


def rehearse(world, flags):
    return world.run("rehearse", *flags)


def prove_live(world, flags):
    operator = Operator(world)
    operator.start(*flags)
    operator.answer()
    operator.step("cleanup", operator.reveal()["code"])
    return operator.finish()


def assert_isolated(verb, world, browser):
    flags = ["--app", "bigdata", "--neo", tool("neo"), "--browser", browser]
    outcome = verb(world, [*flags, "--level", "confined", "--timeout", "120"])
    receipt = outcome.receipt
    assert (outcome.status, receipt["status"], receipt["app"]) == (0, "success", "bigdata"), outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True
    assert not receipt.get("warnings"), outcome
    assert hashlib.sha256(receipt["oracle"]["canonicalJson"].encode()).hexdigest() == BIGDATA_SHA256


@pytest.fixture
def installation():
    """Debian's folder as on a new machine, and open to root's writes."""
    require(DEBIANS.is_dir(), "Debian's packages chromium and chromium-headless-shell")
    with namespace.covered(DEBIANS, without=["extensions"]):
        yield DEBIANS


@pytest.mark.parametrize("verb", [rehearse, prove_live])
@pytest.mark.parametrize("exists", [False, True], ids=["new-machine", "folder-exists"])
@pytest.mark.parametrize("name", ["chromium", "chromium-headless-shell"])
def test_debians_browser(anyone, installation, name, exists, verb):
    if exists:
        (installation / "extensions").mkdir()
    assert_isolated(verb, anyone, program(name))
    assert (installation / "extensions").exists() == exists


@pytest.mark.parametrize(
    ("place", "verb"),
    [
        ("home/.cache/ms-playwright/chromium-1200/chrome-linux64/chrome", rehearse),
        ("outside/vendor/viewer/viewer", rehearse),
        ("outside/vendor/viewer/viewer", prove_live),
    ],
)
def test_a_copy_that_is_installed_elsewhere_under_another_name(anyone, installation, place, verb):
    browser = anyone.path / place
    browser.parent.mkdir(parents=True)
    shutil.copy(installation / "chromium", browser)
    for entry in installation.iterdir():
        (browser.parent / entry.name).symlink_to(entry)
    assert_isolated(verb, anyone, browser)
    assert not (browser.parent / "extensions").exists()
