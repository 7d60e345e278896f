"""The agents of a run in the test's own process. No program starts, and no provider listens."""

import os
import sys
from collections import Counter
from contextlib import contextmanager
from unittest.mock import Mock, patch

from probe.agents.feature import Agents
from probe.agents.vendors import claude
from probe.egress.providers import Providers
from receipts import agents
from tests.probe.agents.rig import script
from tests.probe.engine.staged import run_of
from tests.support.plans import table


def agent(name="coder", **keys):
    usual = {"agent": "claude", "program": sys.executable, "provider": "model", "tools": "observe"}
    return table(f"[children.{name}]", **usual | keys)


@contextmanager
def staged(world, text, **options):
    """A confined run, before any feature has prepared it."""
    own = {"HOME": str(world.home), "GENESIS_PROBE_STORE": str(world.store)}
    with (
        patch.dict(os.environ, own),
        patch.object(claude, "MANAGED", ()),
        run_of(world, script(["true"]) + text, **options) as run,
        run.resources,
    ):
        run.receipt.level, run.receipt.agents = "confined", agents.Agents([], [])
        yield run


def prepared(run):
    proxy = Mock(url="http://model.invalid", forwarded=Counter(), placeholder=lambda name: name)
    feature = Agents([Mock(spec=Providers, proxies={"model": proxy})])
    feature.prepare(run)
    return feature


def faults(run):
    return [entry.fault for entry in run.ledger.details]
