"""`run -- COMMAND` behaves like any wrapper."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
from contextlib import suppress

import orjson
import pytest

from tests.support.plans import acting, child
from tests.support.world import COMMAND, eventually

pytestmark = pytest.mark.confined


def test_stdin_folder_and_streams_are_the_callers(world):
    script = "cat; pwd; echo oops >&2; printf '{root} \\377'"
    process = world.start("run", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    stdout, stderr = process.communicate(b"typed\n")
    assert stdout == f"typed\n{world.project}\n{{root}} ".encode() + b"\xff"
    assert stderr.startswith(b"oops\ngenesis-probe: success at level confined")
    assert process.returncode == 0


@pytest.mark.parametrize(("script", "code"), [("exit 3", 3), ("kill -9 $$", 137)])
def test_a_failing_command_fails_the_run(world, script, code):
    outcome = world.cli("run", "--receipt", world.receipt_file, "--", "sh", "-c", script)
    assert (outcome.status, outcome.error) == (1, ("STEP_FAILED", "journey"))
    assert outcome.receipt["findings"][0]["exitCode"] == code
    assert "--private-report" in outcome.stderr


def test_a_write_to_the_working_folder_is_a_finding_that_the_flag_settles(world):
    command = ["--", "sh", "-c", "echo x > out.txt || true"]
    outcome = world.run("run", *command)
    assert outcome.receipt["findings"][0]["place"] == "project"
    assert f"--allow-write {world.project}" in outcome.report
    assert os.listdir(world.project) == []
    assert world.run("run", "--allow-write", ".", *command).status == 0
    assert os.listdir(world.project) == ["out.txt"]


def test_only_named_variables_and_no_stray_descriptor_pass(world):
    stray = os.open(world.outside / "log", os.O_WRONLY | os.O_CREAT)
    flags = ["--env", "KEPT", "--env", "DB={root}/db"]
    env = {"KEPT": "{root}", "ODD": "x", "LC_TIME": "C"}
    script = 'echo "$KEPT|$ODD|$LC_TIME|${DB#$PROBE_ROOT}|${HOME#$PROBE_ROOT}"; ls /proc/$$/fd'
    outcome = world.run("run", *flags, "--", "sh", "-c", script, env=env, pass_fds=[stray])
    os.close(stray)
    assert outcome.stdout.split() == ["{root}||C|/db|/home", "0", "1", "2"]


def test_under_events_stdout_is_json_alone(world):
    outcome = world.run("run", "--events", "--", "echo", "hello")
    events = [orjson.loads(line) for line in outcome.stdout.splitlines()]
    assert events[-1] == {"type": "GENESIS_PROBE_RECEIPT", **outcome.receipt}
    phases = [event["phase"] for event in events if event["type"] == "GENESIS_PROBE_PHASE"]
    assert phases == [phase["name"] for phase in outcome.receipt["phases"]]
    assert outcome.stderr.startswith("hello\n")


def test_a_reader_that_leaves_ends_the_command_as_in_a_pipeline(world):
    process = world.start("run", "--", "yes")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(60) == 1
    assert world.receipt()["findings"][0]["exitCode"] == 128 + signal.SIGPIPE


def test_a_reader_that_stalls_cannot_hold_up_an_interrupt(world):
    process = world.start("run", "--", "yes")
    process.stdout.read(1)
    process.terminate()
    assert process.wait(60) == 143
    assert world.roots() == []


class Terminal:
    def __init__(self, world, *words, env=None, program=COMMAND):
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
        self.modes, self.screen = termios.tcgetattr(self.slave), b""
        self.process = world.spawn(
            ["setsid", "--ctty", program, *words],
            env,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )

    def shows(self, text):
        def look():
            with suppress(OSError):
                while select.select([self.master], [], [], 0)[0]:
                    self.screen += os.read(self.master, 4096)
            return text.encode() in self.screen

        return eventually(look)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def close(self):
        status = self.process.wait(60)
        assert termios.tcgetattr(self.slave) == self.modes
        os.close(self.master)
        os.close(self.slave)
        return status


def test_on_a_terminal_the_command_has_one(world):
    script = 'test -t 0 -a -t 1 && stty size; printf "name? " >/dev/tty; read n; echo "hi $n $T"'
    terminal = Terminal(
        world, "run", "--secret", "T", "--", "sh", "-c", script, env={"T": "made-up-1234"}
    )
    terminal.shows("31 97\r\nname? ")
    terminal.type("you\r")
    terminal.shows("hi you [secret]\r\n")
    terminal.shows("Private report")
    assert terminal.close() == 1


def test_ctrl_c_reaches_the_command_and_interrupts_the_run(world):
    script = 'trap "echo bye; exit 0" INT; echo up; while :; do sleep 0.1; done'
    terminal = Terminal(world, "run", "--", "sh", "-c", script, env={"CI": "true"})
    terminal.shows("up")
    terminal.type("\x03")
    terminal.shows("bye")
    terminal.shows("Receipt:")
    assert b"PROBE_INTERRUPTED" in terminal.screen
    assert b"Private report" not in terminal.screen
    assert terminal.close() == 130


def test_on_a_terminal_a_plan_shows_each_phase_as_it_runs(world):
    plan = child("db", acting("until:go", "attest:logs=l", "release", "ready"), sinks=["logs"])
    terminal = Terminal(world, "run", world.write("p.toml", f'version = 1\nname = "t"\n{plan}'))
    terminal.shows("attestation")
    assert b"journey" not in terminal.screen
    (world.roots()[0] / "go").touch()
    terminal.shows(f"Receipt: {world.store}")
    assert b"erasure" in terminal.screen
    assert terminal.close() == 0


@pytest.mark.parametrize(
    ("pipeline", "ending"),
    [("echo | {}", "got it"), ("{} | cat", "got it"), ("{} <&- 2>&1 | cat", "no terminal")],
)
def test_a_prompt_in_a_pipeline_never_hangs(world, pipeline, ending):
    prompt = "echo ask; read x </dev/tty && echo got $x || echo no terminal"
    line = pipeline.format(f"{COMMAND} run -- sh -c '{prompt}'")
    terminal = Terminal(world, "-c", line, program="sh")
    terminal.shows("ask")
    terminal.type("it\r")
    terminal.shows(ending)
    assert terminal.close() == 0


def test_a_script_without_an_interpreter_line_runs_as_in_a_shell(world):
    world.write("script", "echo ran $1").chmod(0o755)
    assert world.run("run", "--", "./script", "here").stdout == "ran here\n"
    world.write("script", "#!/no/such/shell\n")
    assert "could not be started: No such file" in world.run("run", "--", "./script").stderr


def test_a_tool_installed_for_the_user_finds_its_packages(world):
    tool = world.home / ".local/bin/tool"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho $PYTHONUSERBASE")
    tool.chmod(0o755)
    outcome = world.run("run", "--", "tool", env={"PATH": f"{tool.parent}:{world.env['PATH']}"})
    assert outcome.stdout == f"{world.home}/.local\n"


def test_output_that_cannot_be_passed_on_fails_the_run(world):
    with open("/dev/full", "w") as full:
        outcome = world.run("run", "--", "echo", "hello", stdout=full)
    assert (outcome.status, outcome.codes) == (1, {"STEP_FAILED"})
    assert "No space left" in outcome.stderr


def test_runs_side_by_side_leave_the_terminal_as_it_was(world):
    """The first to start ends first, so the second would restore the first one's modes."""
    waits = "echo | {} run -- sh -c 'echo {name}; until test -e {name}; do sleep .05; done'"
    first, second = (waits.format(COMMAND, name=name) for name in ("one", "two"))
    line = f"({first}; touch two) & until test -e go; do sleep .05; done; {second}"
    terminal = Terminal(world, "-c", line, program="sh")
    terminal.shows("one")
    world.write("go", "")
    terminal.shows("two")
    world.write("one", "")
    assert terminal.close() == 0


def test_a_command_that_runs_out_of_time_says_so(world):
    outcome = world.run("run", "--timeout", "1", "--", "sleep", "1000")
    assert outcome.codes == {"STEP_FAILED"}
    assert outcome.receipt["findings"][0]["timedOut"] is True
