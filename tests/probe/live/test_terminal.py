"""The operator's two manuals: the prompts in a real pseudo-terminal, and the guide's commands."""

import os
import pty
import re
import select

import orjson
import pytest

from probe.live.deliverable import of_outline, parse
from tests.support.needs import TOP
from tests.support.world import COMMAND


class Terminal:
    def __init__(self, world, operator):
        self.end, line = pty.openpty()
        words = ["live", "start", *operator.bearer_flags, "--receipt", world.receipt_file]
        session = ["setsid", "--ctty", COMMAND, *words]
        operator.process = world.spawn(session, stdin=line, stdout=line, stderr=line)
        os.close(line)
        self.shown = self.unread = ""

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.end], [], [], 60)[0], self.shown
            text = os.read(self.end, 65536).decode()
            self.shown, self.unread = self.shown + text, self.unread + text
        self.unread = self.unread[found.end() :]
        return found[found.re.groups]

    def answer(self, question, text):
        self.expect(question + r".*\(or status, abort\): ")
        os.write(self.end, text.encode())


@pytest.fixture
def terminal(world, operator):
    made = Terminal(world, operator)
    operator.endpoint = made.expect(r"Endpoint: (\S+)\r")
    yield made
    os.close(made.end)


def test_the_prompts_lead_through_the_proof(terminal, operator):
    operator.answer()
    terminal.answer("Path", "absent.json\n")
    terminal.expect("is not a file")
    terminal.answer("Path", "status\n")
    terminal.expect("get_component_tree 1")
    terminal.answer("Path", f"{operator.deliverable}\n")
    code = terminal.expect(r"Deliverable SHA-256: \w{64}\s+Type (\w{8}) ")
    terminal.answer("to reveal", "yes\n")
    terminal.expect("not the code")
    assert "Embedded." not in terminal.shown
    terminal.answer("to reveal", f"{code}\n")
    code = terminal.expect(r"(?s)Review: passed.*Type (\w{8}) ")
    terminal.answer("to erase", f"{code}\n")
    terminal.expect("success")
    assert f"finish (or status, abort): {code}" in terminal.shown, "nothing overwrites a prompt"
    assert operator.finish().status == 0


@pytest.mark.slow
def test_the_prompts_follow_a_second_terminal_and_outlive_their_input(terminal, operator):
    operator.answer()
    code = operator.step("freeze", operator.deliverable)["code"]
    terminal.answer(f"Type {code} to reveal", "\x04")
    terminal.expect("The run goes on")
    operator.step("cleanup", operator.step("reveal", code)["code"])
    assert operator.finish().status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "status", "code"),
    [("abort\n", 1, "OPERATOR_ABORTED"), ("\x03", 130, "PROBE_INTERRUPTED")],
)
def test_ending_at_a_prompt(terminal, operator, typed, status, code):
    terminal.answer("Path", typed)
    terminal.expect("Receipt: ")
    outcome = operator.finish()
    assert (outcome.status, outcome.codes) == (status, {code})
    assert "Embedded." not in terminal.shown


@pytest.mark.slow
def test_the_guides_commands_give_a_publishable_receipt(world):
    guide = (TOP / "guides/live-rehearsal.md").read_text()
    script = "\n".join(re.findall(r"(?ms)^```sh\n(.*?)^```", guide))
    outcome = world.finish(world.spawn(["sh", "-euc", script]))
    assert outcome.status == 0, outcome
    receipt = orjson.loads((world.project / "receipt.json").read_bytes())
    assert (receipt["mode"], receipt["status"]) == ("live", "success")
    made = {path.name for path in world.project.iterdir()}
    assert made >= {"receipt.intoto.json", "operator.pub", "deliverable.json", "receipt.html"}
    assert "bearer.txt" not in made


def test_the_guides_deliverable_is_well_formed():
    guide = (TOP / "guides/live-rehearsal.md").read_text()
    shown = parse(re.search(r"(?ms)^```json\n.*?^```", guide)[0].encode())
    assert shown == of_outline(shown.outline, shown.not_inferable)
