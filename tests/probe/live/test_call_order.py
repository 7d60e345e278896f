"""A call counts by when the server reported it, however late the runner reads the report."""

from receipts.proof import TOOLS
from tests.support.world import eventually

#: A runner that never gets round to the server's wire by itself, and waits before it commits.
BUSY = """
import time
from probe.live.proof import Proof
commit = Proof._commit
def commit_when_told(self, gate, truth):
    wires = [drain.__self__ for drain in self.run.waiting.drains[2:]]
    for peer in next(wire for wire in wires if wire._name == "server")._unread:
        self.run.waiting.loop.unwatch(peer)
    here = pathlib.Path(__file__).parent
    (here / "draft").write_text(self.endpoint(gate))
    (here / "draft").rename(here / "endpoint")
    while not (here / "go").exists():
        time.sleep(0.01)
    commit(self, gate, truth)
Proof._commit = commit_when_told
"""


def test_the_wire_is_drained_before_the_commit_and_before_the_freeze(world, operator):
    operator.launch(runner=BUSY)
    eventually((world.project / "endpoint").exists, 100)
    operator.endpoint = (world.project / "endpoint").read_text()
    operator.answer()
    world.write("go", "")
    assert operator.step("status", "--wait", "100")["outsideCalls"] == dict.fromkeys(TOOLS, 0)
    operator.answer()
    frozen = operator.step("freeze", operator.deliverable)
    assert frozen["outsideCalls"] == dict.fromkeys(TOOLS, 1)
