"""The stack must be whole up to the rehearsal's last moment."""

from tests.probe.genesis.altered import rehearse

#: Has the server leave, with status 0, just after the oracle is revealed.
LATE_EXIT = """
import os, signal, time, psutil
from probe.genesis.rehearsal import Rehearsal
reveal = Rehearsal.announce_reveal
def reveal_and_lose_the_server(self, truth):
    reveal(self, truth)
    server = self.run.processes.named("server")
    os.kill(server.pid, signal.SIGUSR1)
    while psutil.pid_exists(server.keeper):
        time.sleep(0.01)
Rehearsal.announce_reveal = reveal_and_lose_the_server
"""
LEAVES = "import os, signal; signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))"


def test_a_child_that_leaves_at_the_end_of_a_rehearsal_fails_it(world):
    outcome = rehearse(world, runner=LATE_EXIT, server=LEAVES)
    assert outcome.error == ("CHILD_FAILED", "oracle"), outcome
