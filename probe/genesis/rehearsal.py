"""Concludes a rehearsal, which has no outside party: the server's own answer is the one tested."""

from probe.genesis.oracle import differences, first
from probe.genesis.stack import Stack
from probe.runtime.faults import Fault, Halt
from probe.runtime.open_gate import OpenGate
from receipts.codes import Code, Phase


class Rehearsal(Stack):
    def conclude(self, gate: OpenGate) -> None:
        run = self.run
        with run.phase(Phase.ORACLE):
            truth = self.read_oracle(gate)
            run.receipt.oracle = truth.sealed()
            self.announce(gate, truth)
            found = differences(truth.outline, self.answer or [])
            run.receipt.oracle = truth.revealed()
            self.announce_reveal(truth)
            if found:
                raise Halt(Fault(Code.ORACLE_MISMATCH, "server", detail="\n  ".join(first(found))))
            run.waiting.drain()
            self.check_children()
