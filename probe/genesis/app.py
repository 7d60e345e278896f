"""Finds what the chosen app needs, and fills in the bundled plan for it."""

import argparse
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from probe.genesis.missing import Missing
from probe.plan.load import load
from probe.plan.model import Loaded
from probe.plan.overrides import NO_OVERRIDES, Overrides
from receipts.errors import InputError

PLAN = Path(__file__).with_name("plan.toml")


class App(NamedTuple):
    name: Literal["embedded", "bigdata"]
    neo: str = ""
    browser: str = ""
    neo_version: str | None = None
    #: How to get what is missing. The run still starts, so that its receipt says `blocked`.
    missing: str | None = None

    @property
    def child(self) -> str:
        """The child that holds the App Worker."""
        return "browser" if self.name == "bigdata" else "app"

    def plan(self, overrides: Overrides = NO_OVERRIDES) -> Loaded:
        variables = {"app": self.name, "neo": self.neo, "browser": self.browser}
        if taken := sorted(variables.keys() & overrides.variables.keys()):
            raise InputError(f"--var {taken[0]}: this plan takes that from --{taken[0]}")
        return load(PLAN, variables, overrides=overrides)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the app").add_argument
    add(
        "--app",
        choices=("embedded", "bigdata"),
        default="embedded",
        help="embedded (the default) needs only Python; bigdata is Neo's example in a browser",
    )
    add(
        "--neo",
        type=Path,
        metavar="DIR",
        help="an unpacked copy of neo.mjs, instead of the one that npm fetches",
    )
    add("--browser", metavar="PATH", help="Chromium or Chrome, instead of the one on PATH")


def provide(arguments: argparse.Namespace) -> App:
    """Find or fetch what the chosen app needs. This comes before the run starts."""
    if arguments.app == "embedded":
        if arguments.neo or arguments.browser:
            raise InputError("--neo and --browser need --app bigdata")
        return App("embedded")
    from probe.genesis import browser, neo

    try:
        program = browser.given(arguments.browser) if arguments.browser else browser.find()
        if not arguments.neo and not neo.is_cached():
            print(f"genesis-probe: fetching {neo.PACKAGE} with npm, once", file=sys.stderr)
            neo.fetch()
        folder = neo.given(arguments.neo or neo.cache_folder())
    except Missing as missing:
        return App("bigdata", missing=str(missing))
    return App("bigdata", str(folder), program, neo.version_of(folder))
