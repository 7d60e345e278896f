"""`genesis-probe rehearse`: the bundled stack from start to receipt, with no outside party."""

import argparse

from probe import features
from probe.cli import stack
from probe.engine.phases import execute
from probe.genesis import app
from probe.genesis.rehearsal import Rehearsal


def configure(parser: argparse.ArgumentParser) -> None:
    app.add_flags(parser)
    stack.add_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    options = stack.options_from(arguments, "rehearsal")
    overrides = stack.overrides_from(arguments)
    chosen = app.provide(arguments)
    loaded = chosen.plan(overrides)
    return execute(loaded, options, [*features.of(loaded), Rehearsal(chosen)]).exit_status
