"""A run in the test's own process, with a stand-in for its warden. It starts no program."""

import os
import threading
from contextlib import contextmanager
from unittest.mock import Mock, patch

from probe.plan.binding import bind
from probe.plan.load import load
from probe.root import layout
from probe.runtime.ledger import Ledger, draft
from probe.runtime.loop import Loop
from probe.runtime.options import Options
from probe.runtime.run import Run
from probe.warden import messages
from probe.workspace.scope import Folder, Scope
from probe.workspace.stage import Layer, Stage
from tests.support.plans import step

STEP = step(name="s", command=["true"])


class Warden:
    def __init__(self, _lease, _root, tell):
        self.tell, self.lost, self.asked = tell, False, []
        #: By the type of a request, what gives its reply.
        self.replies = {
            messages.Spawn: lambda _: os.getpid(),
            messages.Open: lambda _: True,
            messages.Stop: lambda _: (True, True),
        }
        self.channel = Mock(end=None)

    def ask(self, request, _descriptors=()):
        self.asked.append(request)
        return self.replies.get(type(request), lambda _: None)(request)


def loaded(world, text=STEP):
    return load(world.write("plan.toml", f'version = 1\nname = "test"\n{text}'))


@contextmanager
def run_of(world, text=STEP, **options):
    """Its root is made, and no phase has begun."""
    plan, root, loop = loaded(world, text), world.tmp / "root", Loop()
    root.mkdir()
    layout.furnish(str(root))
    ledger = Ledger(draft(plan, "run"), [world.store / "receipt.json"], None)
    ledger.receipt.level = "attested"
    given = (plan, bind(plan, str(world.store), []), Options(**options), ledger, loop, Mock())
    with patch("probe.runtime.launch.WardenClient", Warden), patch.object(loop, "watch"):
        run = Run(*given, str(root))
    before = set(threading.enumerate())
    try:
        yield run
    finally:
        for thread in set(threading.enumerate()) - before:  # It may yet wake the loop.
            thread.join()
        os.close(loop._alarm)
        os.close(loop._bell)


def give_workspace(run, **more):
    """As if an empty project had been copied into the root."""
    project, stored = run.binding.project, f"{layout.COPY}/project"
    os.makedirs(f"{run.root}/{stored}")
    run.scope = Scope([Folder(project, ".")], {}, [], [], [], True)
    layers = [Layer(stored, project, False)]
    run.processes.stage = Stage("copy", run.scope, layers, [], {}, {}, **more)


def codes(run):
    """Of its findings, then of its warnings."""
    return [found.code for found in (*run.receipt.findings, *run.receipt.warnings)]
