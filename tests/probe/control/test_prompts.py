import os
import pty
import sys

import pytest

PROGRAM = """
import select, sys
from probe.control.prompts import Prompts
prompts = Prompts()
prompts.ask("? ")
while prompts.active:
    select.select([prompts], [], [])
    if (line := prompts.take()) is not None:
        print(repr(line))
        prompts.ask("? ")
print("ended")
"""


@pytest.fixture
def terminal():
    ends = pty.openpty()
    yield ends
    for end in ends:
        os.close(end)


def test_it_takes_only_what_is_typed_after_a_question(world, terminal):
    operator, line = terminal
    os.write(operator, b"too early\n")
    process = world.spawn([sys.executable, "-c", PROGRAM], stdin=line, stderr=line)
    for typed in (b" an answer \n", b"\x04"):
        while not os.read(operator, 1024).endswith(b"? "):
            pass
        os.write(operator, typed)
    assert world.finish(process).stdout == "'an answer'\nended\n"


def test_without_a_terminal_it_asks_nothing(world):
    outcome = world.finish(world.spawn([sys.executable, "-c", PROGRAM]))
    assert (outcome.stdout, outcome.stderr) == ("ended\n", "")


def test_a_background_job_leaves_the_terminal_alone(world, terminal):
    line = terminal[1]
    shell = ["setsid", "--ctty", "--wait", "sh", "-mc", '"$0" -c "$1" & wait']
    process = world.spawn([*shell, sys.executable, PROGRAM], stdin=line, stderr=line)
    assert world.finish(process, 30).stdout == "ended\n"
