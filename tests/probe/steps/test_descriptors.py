"""Which of the caller's descriptors a wrapped command gets, and that none hides a leak."""

import os
import socket
import tempfile

import pytest

from probe.steps.inherited import names
from tests.support.shell import TOKEN

pytestmark = pytest.mark.confined


def bash(world, line):
    run = f'run() {{ genesis-probe run --secret TOKEN --receipt {world.receipt_file} "$@"; }}'
    return world.finish(world.spawn(["bash", "-c", f"{run}; {line}"], {"TOKEN": TOKEN}))


def test_process_substitution_works(world):
    assert bash(world, "run -- diff <(echo a) <(echo a)").status == 0
    assert "> b" in bash(world, "run -- diff <(echo a) <(echo b)").stdout


def test_descriptors_keep_their_numbers_and_none_of_ours_joins_them(world):
    numbers = range(3, 30)
    for number in numbers:
        world.write(f"f{number}", f"{number}\n")
    opened = " ".join(f"{number}<f{number}" for number in numbers)
    script = "for n in {3..29}; do cat <&$n; done; ls -v /proc/$$/fd; :"
    outcome = bash(world, f"run -- bash -c '{script}' {opened}")
    assert outcome.stdout.split() == [str(number) for number in (*numbers, *range(30))]
    world.write("broken", "#!/no/such/shell\n").chmod(0o755)
    assert "could not be started: No such file" in bash(world, f"run -- ./broken {opened}").stderr


@pytest.mark.parametrize(
    "line",
    [
        "run -- sh -c 'echo $TOKEN >$0' >(cat)",
        "run -- sh -c 'echo $TOKEN >&3' 3>&1 >/dev/null",
        "run -- sh -c 'echo $TOKEN >&3' >log 3>&1; cat log",
    ],
)
def test_what_goes_to_a_passed_descriptor_is_scanned(world, line):
    outcome = bash(world, line)
    assert (outcome.stdout, outcome.codes) == ("[secret]\n", {"SECRET_LEAK"})


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("run -- sh -c 'echo x >&3' 3>>log", "writable file {}/log"),
        ("run --env OUT=/dev/fd/3 -- true 3<>log", "writable file {}/log"),
        ("run --protect log -- cat /dev/fd/3 3<log", "protected path {}/log"),
        ("run --protect . -- ls /dev/fd/3/ 3<.", "protected path {}"),
        ("mkfifo p; run -- cat /dev/fd/3 3<>p", "two-way pipe or device {}/p"),
    ],
)
def test_one_that_the_command_names_and_cannot_have_is_refused(world, line, named):
    log = world.write("log", "kept")
    outcome = bash(world, line)
    assert (outcome.status, outcome.receipt, log.read_text()) == (2, None, "kept")
    assert f"descriptor 3, which is the {named.format(world.project)} " in outcome.stderr


def test_one_that_is_only_leaked_is_left_out_with_a_note(world):
    outcome = bash(world, "run -- sh -c 'ls /proc/$$/fd' 9>lock 8>/dev/null")
    assert (outcome.status, outcome.stdout.split()) == (0, ["0", "1", "2", "8"])
    assert f"descriptor 9 is the writable file {world.project}/lock, so" in outcome.stderr


def test_a_socket_is_left_out(world):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        outcome = world.run("run", "--", "sh", "-c", "ls /proc/$$/fd", pass_fds=[theirs.fileno()])
    assert (outcome.status, outcome.stdout.split()) == (0, ["0", "1", "2"])
    assert "is a socket" in outcome.stderr


def test_more_descriptors_than_one_message_carries(world):
    many = "for n in {1..251}; do exec {fd}</dev/null; done"
    outcome = bash(world, f"{many}; run -- sh -c 'ls /proc/$$/fd'")
    assert (outcome.status, len(outcome.stdout.split())) == (0, 253)
    assert "past the limit of 250" in outcome.stderr


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("gpg --status-fd 3", True),
        ("tee /proc/self/fd/3", True),
        ("cat /dev/fd/30", False),
        ("sleep 3", False),
        ("sh -c exec 3>&1; echo >&3", False),
    ],
)
def test_what_counts_as_naming_a_descriptor(command, named):
    assert names(command, 3) == named


def test_a_file_as_stdin_can_be_read_from_its_place_and_not_written(world):
    data = world.write("data", "one\ntwo\nthree\n")
    script = "read x; echo $x; echo $TOKEN >&0"
    outcome = bash(world, f"{{ read x; run -- sh -c '{script}'; cat; }} <>data")
    assert outcome.stdout == "two\nthree\n"
    assert data.read_text() == "one\ntwo\nthree\n"
    bash(world, "run -- sh -c 'echo $TOKEN >&0' 0>>data")
    assert data.read_text() == "one\ntwo\nthree\n"


def test_a_socket_as_stdin_loses_only_what_was_read_and_carries_nothing_back(world):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"x" * 10_000 + b"\nrest")
        outcome = world.run("run", "--", "sh", "-c", "read x; echo ${#x}; echo >&0", stdin=theirs)
        assert (outcome.stdout, os.read(theirs.fileno(), 99)) == ("10000\n", b"rest")
        ours.sendall(b"all")
        ours.shutdown(socket.SHUT_WR)
        assert world.run("run", "--", "cat", stdin=theirs).stdout == "all"
        theirs.close()
        assert ours.recv(99) == b""


def test_a_file_as_stdin_that_its_user_could_not_open_is_still_read(unprivileged):
    with tempfile.TemporaryFile(buffering=0) as data:
        data.write(b"one\ntwo\n")
        data.seek(0)
        os.fchmod(data.fileno(), 0)
        outcome = unprivileged.run("run", "--", "sh", "-c", "read x; echo $x", stdin=data)
        assert (outcome.status, outcome.stdout, data.read()) == (0, "one\n", b"two\n")
