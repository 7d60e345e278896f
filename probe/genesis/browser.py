"""Find the browser that runs the BigData app."""

import os
import shutil

from probe.genesis.missing import Missing
from receipts.errors import InputError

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


def given(name: str) -> str:
    if path := shutil.which(name):
        return os.path.abspath(path)
    raise InputError(f"--browser {name} is not a program; give the path of Chromium or Chrome")


def find() -> str:
    if path := next(filter(None, map(shutil.which, CANDIDATES)), None):
        return os.path.abspath(path)
    raise Missing(
        "Neither Chromium nor Chrome is on PATH. Install one (on Debian: `apt-get install "
        "chromium-headless-shell`), or pass --browser PATH."
    )
