"""Which program is taken for the browser. None is started."""

import pytest

from probe.genesis import browser
from probe.genesis.missing import Missing


def test_a_browser_is_found_on_path_or_said_to_be_missing(world, monkeypatch):
    monkeypatch.setenv("PATH", str(world.project))
    monkeypatch.setattr(browser, "CANDIDATES", ("absent", "chromium"))
    with pytest.raises(Missing, match="No browser is on PATH"):
        browser.find()
    with pytest.raises(Missing, match="names no program"):
        browser.given("chromium")
    program = world.write("chromium", "")
    program.chmod(0o755)
    assert browser.find() == browser.given("chromium") == str(program)
