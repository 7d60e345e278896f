"""Finds the browser that runs the BigData app."""

import os
import shutil

from probe.genesis.missing import Missing

#: The headless shells come first, since they start about a second sooner.
CANDIDATES = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
INSTALL = "Install Chromium or Chrome (on Debian: `apt-get install chromium-headless-shell`)"


def given(name: str) -> str:
    if path := shutil.which(name):
        return os.path.abspath(path)
    raise Missing(
        f"--browser names no program. {INSTALL}, and give its path or leave the flag out."
    )


def find() -> str:
    if path := next(filter(None, map(shutil.which, CANDIDATES)), None):
        return os.path.abspath(path)
    raise Missing(f"No browser is on PATH. {INSTALL}, or pass --browser PATH.")
