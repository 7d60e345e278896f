"""`run -- COMMAND` under an interactive shell: job control, keys, and the caller's terminal."""

import os
import signal
import time

import psutil
import pytest

from tests.support.shell import TOKEN, Shell
from tests.support.world import eventually

pytestmark = pytest.mark.confined

WAITS = "until test -e go; do sleep .05; done"


@pytest.fixture
def shell(unprivileged):
    made = Shell(unprivileged)
    yield made
    made.close()


def are_stopped(processes):
    return all(process.status() == psutil.STATUS_STOPPED for process in processes)


def codes(world):
    return {finding["code"] for finding in world.receipt()["findings"]}


@pytest.mark.parametrize("rest", ["", ">log", ">log 2>&1", "| cat", "</dev/tty"])
def test_in_the_background_a_reader_stops_and_takes_no_keys(shell, rest):
    shell.enter(f"run -- sh -c 'read x; test \"$x\" = mine' {rest} &")
    shell.shows("Stopped")
    shell.enter("echo $((6 * 7))")
    shell.shows("42\r\n")
    shell.enter("bg")
    shell.shows("Stopped")
    shell.enter("fg")
    shell.shows("mine.*\n")
    shell.enter("mine")
    assert shell.status() == 0
    assert shell.world.receipt()["status"] == "success"


def test_in_the_background_a_change_of_modes_stops_the_job(shell):
    shell.enter(f"run -- sh -c 'stty -echo; {WAITS}' &")
    shell.shows("Stopped")
    shell.enter("jobs -l")
    shell.shows(r"Stopped \(tty output\)")


def test_in_the_background_a_command_that_wants_no_keys_runs_to_its_end(shell):
    shell.enter(f"run -- sh -c 'echo up$?; {WAITS}' &")
    shell.shows("up0")
    shell.enter("touch go")
    shell.shows("success(?s:.*)Done")


@pytest.mark.parametrize("line", ["{}", "{} >log", "{} | cat", "echo | {}", 'sh -c "{}; :"'])
def test_ctrl_z_stops_every_process_and_gives_the_terminal_back(shell, line):
    shell.world.write("job", "setsid sleep 1000 & sleep 1001; kill $!; wait")
    shell.enter("stty -g >before; " + line.format("genesis-probe run -- sh job"))
    eventually(lambda: len(shell.named("sleep")) == 2)
    sleepers = shell.named("sleep")
    for resume in ("fg", "bg"):
        shell.type("\x1a")
        shell.shows("Stopped")
        eventually(lambda: are_stopped(sleepers))
        shell.enter("stty -g | cmp - before && echo same$?")
        shell.shows("same0")
        shell.enter(resume)
        eventually(lambda: not any(are_stopped([sleeper]) for sleeper in sleepers))
    next(sleeper for sleeper in sleepers if "1001" in sleeper.cmdline()).terminate()
    shell.shows("success")


def test_a_program_that_suspends_itself_stops_the_run(shell):
    """As an editor does, which reads Ctrl-Z as a key."""
    shell.enter("run -- sh -c 'stty raw; echo up$?; head -c1; kill -TSTP 0; echo back; head -c1'")
    shell.shows("up0")
    shell.type("\x1a")
    shell.shows("Stopped")
    shell.enter("fg")
    shell.shows("back\r\n")
    shell.type("q")
    assert shell.status() == 0


def test_a_program_that_catches_ctrl_z_may_tidy_up_first(shell):
    shell.world.write("job", 'trap "echo tidy$?; kill -STOP $$" TSTP; echo up$?; sleep 99 & wait')
    shell.enter("run -- sh job")
    shell.shows("up0")
    shell.type("\x1a")
    shell.shows("tidy0")


def test_a_nested_shell_keeps_ctrl_z_for_its_own_jobs(shell):
    shell.enter("run --env 'PS1=inner> ' -- bash --norc")
    shell.shows(r"\n.*inner> ")
    # Between its prompt and its job, the inner shell wants no keys. So wait for the job to get one.
    shell.enter("sh -c 'echo up$?; read x; echo got$x; exec sleep 1000'")
    shell.shows("up0")
    shell.enter("1")
    shell.shows("got1")
    sleepers = shell.named("sleep")
    shell.type("\x1a")
    shell.shows("Stopped(?s:.*)inner> ")
    shell.enter("suspend")
    shell.shows("Stopped(?s:.*)ready> ")
    shell.enter("fg")
    shell.shows("inner> ")
    assert are_stopped(sleepers)


def test_kill_ends_a_stopped_run_and_cleans_up(shell):
    shell.enter("run -- cat &")
    shell.shows("Stopped")
    shell.enter("kill %1")
    shell.shows("PROBE_INTERRUPTED(?s:.*)Exit 143")
    assert shell.world.roots() == []


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP])
def test_time_spent_stopped_is_not_counted(shell, number):
    shell.enter("run --timeout 3 -- sh -c 'echo up$?; read x'")
    shell.shows("up0")
    os.killpg(os.tcgetpgrp(shell.master), number)
    shell.shows("Stopped(?s:.*)ready> ")
    time.sleep(3.2)
    shell.enter("fg")
    shell.shows("read x.*\n")
    shell.enter("")
    assert shell.status() == 0


def test_with_no_shell_to_wake_it_a_reader_gets_the_end_of_its_input(shell):
    shell.enter(f"(run -- sh -c '{WAITS}; cat' </dev/tty &); touch go")
    shell.shows("success")


def test_a_pager_gets_the_keys_of_its_pipeline(shell):
    shell.enter(f"run -- sh -c 'seq 100; {WAITS}' | less")
    shell.shows("23\r\n")
    shell.type(" ")
    shell.shows("46\r\n")
    shell.world.write("go", "")
    shell.shows("success")
    shell.type("q")
    assert shell.status() == 0


@pytest.mark.parametrize("rest", ["", ">log"])
def test_keys_that_the_command_does_not_want_reach_the_shell(shell, rest):
    shell.enter(f"run -- sh -c 'echo up$? >&2; sleep 1' {rest}")
    shell.shows("up0")
    shell.enter("echo $((6 * 7))")
    shell.shows("42\r\n")


@pytest.mark.parametrize(
    "reader",
    [
        "head -1",
        "exec timeout 60 head -1",
        "bash -c 'read -t 3 x; echo $x'",
        "bash -c 'until read -t 0; do sleep .1; done; head -1'",
    ],
)
def test_a_redirected_command_gets_keys_however_it_waits(shell, reader):
    shell.world.write("job", f"echo up >&2; {reader}")
    shell.enter("run -- sh job >log")
    shell.shows("up\r\n")
    shell.enter("typed")
    assert shell.status() == 0
    assert (shell.world.project / "log").read_text() == "typed\n"
    assert shell.screen.count("typed") == 1


def test_a_command_that_polls_gets_keys_from_a_terminal_that_was_raw_already(shell):
    shell.enter("stty -icanon; run -- bash -c 'echo up$?; read -t 60 x; echo got $x'")
    shell.shows("up0")
    shell.enter("it")
    shell.shows("got it")


def test_lines_and_an_end_of_file_that_were_typed_early_are_kept(shell):
    shell.enter(f"run -- sh -c 'echo up$? >&2; {WAITS}; cat' >log")
    shell.shows("up0")
    shell.type("one\rtwo\r\x04")
    shell.shows("two")
    shell.world.write("go", "")
    assert shell.status() == 0
    assert (shell.world.project / "log").read_text() == "one\ntwo\n"


def test_a_password_is_not_echoed(shell):
    shell.enter("run -- python -c 'import getpass; print(len(getpass.getpass()))' | cat")
    shell.shows("Password: ")
    shell.enter("unseen")
    shell.shows("6\r\n")
    assert "unseen" not in shell.screen


def test_a_size_that_changed_during_a_stop_reaches_the_command(shell):
    shell.enter("run -- sh -c 'read x; stty size' &")
    shell.shows("Stopped")
    shell.resize(30, 400)
    shell.enter("fg")
    shell.shows("stty size.*\n")
    shell.enter("")
    shell.shows("30 400")


@pytest.mark.parametrize("rest", ["3>&2 | cat", "3>/dev/tty >log 2>&1"])
@pytest.mark.parametrize("way", [">$(tty)", ">&0", ">/dev/tty", ">/dev/stdin", ">$REAL", ">&3"])
def test_every_way_to_the_terminal_is_scanned(shell, way, rest):
    shell.enter(f"run --env REAL=$(tty) -- sh -c 'echo $TOKEN {way}' {rest}")
    shell.shows(r"\[secret\]")
    shell.status()
    assert TOKEN not in shell.screen
    assert codes(shell.world) == {"SECRET_LEAK"}


def test_a_terminal_that_the_command_was_not_given_is_outside(shell):
    shell.enter("run --env REAL=$(tty) -- sh -c 'echo $TOKEN >$REAL; :' </dev/null >log 2>&1")
    assert shell.status() == 1
    assert TOKEN not in shell.screen
    assert codes(shell.world) == {"OUTSIDE_WRITE"}


@pytest.mark.parametrize(
    ("then", "found"),
    [("cat; echo a; sleep .2; echo $TOKEN", "SECRET_LEAK"), ("yes", "STEP_FAILED")],
)
def test_a_terminal_that_vanishes_hides_nothing_and_holds_up_nothing(world, then, found):
    master, slave = os.openpty()
    words = ["run", "--secret", "TOKEN", "--", "sh", "-c", f"echo up; {WAITS}; {then}"]
    runner = world.start(*words, env={"TOKEN": TOKEN}, stdin=slave, stdout=slave, stderr=slave)
    os.close(slave)
    os.read(master, 2)
    os.close(master)
    world.write("go", "")
    assert world.finish(runner).codes == {found}
