"""Evidence that leaves the verdict alone, unless the run is strict."""

import ctypes
import os
import signal
from pathlib import Path

import pytest

from tests.support.plans import acting, allow, child, python, step, table
from tests.support.world import NOBODY, eventually, is_root

pytestmark = pytest.mark.confined

TOKEN = "made-up-token-4f9a1c77e2"
SECRET = '[secrets.key]\nfrom_env = "TOKEN"\n'
PRELUDE = "import os, subprocess, tempfile\nT = os.environ['TOKEN']\n"
PRELUDE += "def put(name):\n with open(name, 'w') as file: file.write(T)\n"


def with_token(world, code, *flags, more=""):
    plan = SECRET + step(name="s", command=python(PRELUDE + code), env={"TOKEN": "{secret.key}"})
    outcome = world.run_plan(plan + more, *flags, env={"TOKEN": TOKEN})
    assert TOKEN not in outcome.stderr + outcome.report
    return outcome


def warned(outcome):
    """The warnings of a run that succeeded."""
    assert (outcome.status, outcome.receipt["findings"]) == (0, []), outcome
    return [warning["code"] for warning in outcome.receipt.get("warnings", ())]


def test_a_warning_shows_everywhere_and_strict_makes_it_a_finding(world):
    command = ["sh", "-c", f"echo > {world.outside}/absent/file; true"]
    outcome = world.run("run", "--events", "--", *command)
    assert warned(outcome) == ["OUTSIDE_ATTEMPT"]
    assert '"type":"GENESIS_PROBE_WARNING"' in outcome.stdout
    assert "OUTSIDE_ATTEMPT" in outcome.stderr
    assert f"{world.outside}/absent/file" in outcome.report
    assert str(world.outside) not in world.receipt_file.read_text()
    for strict in (
        world.run("run", "--strict", "--", *command),
        world.run_plan("strict = true\n" + step(command=command)),
    ):
        assert (strict.status, strict.error) == (1, ("OUTSIDE_ATTEMPT", "journey")), strict
        assert strict.receipt["strict"] is True and "warnings" not in strict.receipt


@pytest.mark.parametrize(("flags", "opened"), [((), True), (("--strict",), False)])
def test_a_warning_shuts_the_gate_only_in_a_strict_run(world, flags, opened):
    early = f"symlink:{world.outside}/absent/link=x"
    actions = acting(early, "attest:logs=logs", "release", "ready", "stay")
    outcome = world.run_plan(child("db", actions, sinks=["logs"]), *flags)
    assert (outcome.diagnostics["gateOpened"], outcome.status == 0) == (opened, opened), outcome


@pytest.mark.parametrize(
    "call",
    [
        "open(A + '/f', 'w')",
        "os.mkdir(A + '/d')",
        "open('mine', 'w'); os.rename('mine', A + '/f')",
        "import socket; socket.socket(socket.AF_UNIX).bind(A + '/s')",
    ],
)
def test_creating_in_a_missing_outside_folder(anyone, call):
    code = f"import os\nA = '{anyone.outside}/absent'\ntry: {call}\nexcept FileNotFoundError: pass"
    assert warned(anyone.run_plan(step(command=python(code)))) == ["OUTSIDE_ATTEMPT"]
    excused = step(command=python(code)) + allow(attempt=f"{anyone.outside}/abs*")
    assert warned(anyone.run_plan(excused, "--strict")) == []


def test_other_calls_on_missing_paths_are_no_warning(world):
    line = f"rm -f {world.outside}/no/f; cat {world.outside}/no/f; echo > no/f; true"
    assert warned(world.run_plan(step(command=["sh", "-c", line]))) == []


@pytest.mark.parametrize(
    "code",
    [
        "subprocess.run(['sh', '-c', ':', 'Authorization: Bearer ' + T])",
        "subprocess.run(['true', 'x' * 100_000 + T.encode().hex()])",
        "os.execve(os.open('/bin/true', os.O_RDONLY), ['true', T], {})",
    ],
)
def test_a_secret_in_a_command_line(anyone, code):
    outcome = with_token(anyone, code)
    assert warned(outcome) == ["SECRET_IN_ARGUMENTS"]
    assert "the secret `key` is in the command line" in outcome.report


def test_a_secret_in_the_environment_is_no_warning_and_an_argument_can_be_allowed(world):
    assert warned(with_token(world, "subprocess.run(['true'], env={'T': T})")) == []
    code, more = "subprocess.run(['true', T])", allow(secret_argument="s")
    assert warned(with_token(world, code, "--strict", more=more)) == []
    assert with_token(world, "print(T)", more=more).codes == {"SECRET_LEAK"}


def test_a_generated_secret_is_looked_for_too(world):
    plan = "[secrets.key]\n" + step(command=["sh", "-c", "/bin/true $K"], env={"K": "{secret.key}"})
    assert warned(world.run_plan(plan)) == ["SECRET_IN_ARGUMENTS"]


TRANSIENT = {
    "removed": "put('a'); os.unlink('a')",
    "named-temporary": "with tempfile.NamedTemporaryFile('w') as f: print(T, file=f, flush=True)",
    "unnamed": "with tempfile.TemporaryFile('w') as f: f.write(T)",
    "written-after-removal": "f = open('a', 'w'); os.unlink('a'); f.write(T); f.close()",
    "reopened": "put('a'); open('a', 'w')",
    "truncated": "put('a'); os.truncate('a', 2)",
    "shortened": "put('a'); open('a', 'r+').truncate(0)",
    "shortened-unnamed": "f = tempfile.TemporaryFile('w'); f.write(T); f.flush(); f.truncate(0)",
    "replaced": "put('a'); open('b', 'w'); os.rename('b', 'a')",
    "last-link": "put('a'); os.link('a', 'b'); os.unlink('a'); os.unlink('b')",
    "compressed": "import gzip; gzip.open('a', 'wt').write(T * 9); os.remove('a')",
}


@pytest.mark.parametrize("way", TRANSIENT)
def test_a_secret_in_a_file_that_did_not_last(anyone, way):
    assert warned(with_token(anyone, TRANSIENT[way])) == ["SECRET_IN_TRANSIENT_FILE"]


def test_files_without_a_secret_come_and_go_freely(anyone):
    code = "T = 'harmless'\n" + "\n".join(TRANSIENT.values())
    code += "\nos.mkfifo('p'); os.unlink('p'); os.symlink('/', 'l'); os.unlink('l')"
    code += "\nfor _ in range(600): tempfile.TemporaryFile().close()"
    assert warned(with_token(anyone, code, "--strict")) == []


def test_a_glob_allows_any_number_of_short_lived_files(world):
    code = "for n in range(150): put(f'k{n}'); os.unlink(f'k{n}')"
    outcome = with_token(world, code, "--strict", more=allow(secret_in="work/k*"))
    assert warned(outcome) == [] and outcome.receipt["allowances"][0]["used"]


@pytest.mark.parametrize(
    "code",
    [
        "open('a', 'wb').write(b'x' * (65 << 20)); os.unlink('a')",
        "held = [tempfile.TemporaryFile() for _ in range(300)]",
    ],
)
def test_what_could_not_be_searched_is_said(world, code):
    assert warned(with_token(world, code)) == ["SECRET_SCAN_INCOMPLETE"]


def test_a_file_that_its_user_cannot_read_is_said_not_to_be_searched(unprivileged):
    code = "put('a'); os.chmod('a', 0); os.unlink('a')"
    assert warned(with_token(unprivileged, code)) == ["SECRET_SCAN_INCOMPLETE"]


LASTING = {
    "new": "put(O + '/a')",
    "appended": "open(O + '/old', 'a').write(T)",
    "renamed": "put(O + '/a'); os.rename(O + '/a', O + '/b')",
    "folder-renamed": "os.mkdir(O + '/d'); put(O + '/d/a'); os.rename(O + '/d', O + '/e')",
    "moved-out": "os.makedirs('d/e'); put('d/e/a'); os.rename('d', O + '/d')",
    "linked-out": "put('a'); os.link('a', O + '/a'); os.unlink('a')",
    "name": "os.mkdir(O + '/' + T)",
    "link-target": "os.symlink(T, O + '/l')",
}


@pytest.mark.parametrize("way", LASTING)
def test_a_secret_written_under_an_allowance_is_a_finding(world, way):
    (world.outside / "old").write_text("earlier\n")
    code = f"O = '{world.outside}'\n{LASTING[way]}"
    outcome = with_token(world, code, more=allow(write=world.outside))
    assert outcome.error == ("SECRET_LEAK", "termination"), outcome
    assert str(world.outside) in outcome.report


def test_only_what_the_run_wrote_under_an_allowance_is_searched(world):
    for name in ("env", "log", "database", "removed"):
        (world.outside / name).write_text(f"{TOKEN}\n")
    code = f"os.chdir('{world.outside}'); open('log', 'a').write('more'); open('database', 'r+')\n"
    code += "os.unlink('removed'); put('wanted.conf')"
    more = allow(write=world.outside) + allow(secret_in=f"{world.outside}/*.conf")
    assert warned(with_token(world, code, "--strict", more=more)) == []


@pytest.mark.parametrize(
    "line", ["cat ~/.ssh/id_x", "cd; head .ssh", "mkdir ~/.ssh", "echo > ~/.ssh/k"]
)
def test_reaching_for_a_protected_path_under_the_disposable_home(anyone, line):
    outcome = anyone.run("run", "--protect", "~/.ssh", "--", "sh", "-c", f"{line}; true")
    assert warned(outcome) == ["PROTECTED_IN_OWN_HOME"]
    assert f"{anyone.home}/.ssh" in outcome.report


def test_a_fixture_or_a_neighbouring_name_under_the_disposable_home_is_no_warning(world):
    plan = 'protect = ["~/.ssh", "~/.aws"]\n' + table("[[fixtures]]", text="k", to="home/.ssh/id_x")
    plan += step(command=["sh", "-c", "cat ~/.ssh/id_x && echo > ~/.aws2"])
    assert warned(world.run_plan(plan)) == []


@pytest.mark.parametrize(
    "call",
    [
        "os.kill(P, 15)",
        "os.killpg(P, 9)",
        "signal.pidfd_send_signal(os.pidfd_open(P), 15)",
        "assert ctypes.CDLL(None).tgkill(P, P, 15) == -1; raise PermissionError",
    ],
)
def test_a_signal_for_a_stranger_is_denied_with_a_warning(anyone, call):
    stranger = anyone.spawn(["sleep", "600"], start_new_session=True)
    code = f"import ctypes, os, signal\nP = {stranger.pid}\n"
    code += f"try: {call}\nexcept PermissionError: pass\nelse: exit(1)"
    outcome = anyone.run_plan(step(name="s", command=python(code)))
    assert (warned(outcome), stranger.poll()) == (["OUTSIDE_SIGNAL"], None)
    assert f"{stranger.pid})" in outcome.report
    excused = step(name="s", command=python(code)) + allow(signal="s")
    assert (warned(anyone.run_plan(excused, "--strict")), stranger.poll()) == ([], None)


def test_asking_after_a_stranger_and_signalling_the_dead_or_ones_own_is_harmless(anyone):
    stranger, dead = anyone.spawn(["sleep", "600"]), anyone.spawn(["true"])
    dead.wait()
    line = f"kill -0 {stranger.pid}; kill {dead.pid}; set -e; for round in 1 2 3 4 5 6 7 8; do "
    line += 'all=; for n in 1 2 3 4 5 6; do sleep 600 & all="$all $!"; done; kill -9 $all; done'
    assert warned(anyone.run_plan(step(command=["sh", "-c", line]))) == []


IPC = {
    "memory": "c.shmget(0, 4096, 0o600)",
    "semaphores": "c.semget(os.getpid(), 1, 0o1600)",
    "messages": "c.msgget(os.getpid(), 0o1600)",
    "posix": "c.mq_open(b'/q%d' % os.getpid(), os.O_CREAT | os.O_RDWR, 0o600, None)",
}
LIBC = "import ctypes, os\nc = ctypes.CDLL(None)\n"


@pytest.mark.namespace
@pytest.mark.parametrize("kind", IPC)
def test_an_ipc_object_that_was_left_is_removed_with_a_warning(world, kind):
    plan = world.write("p.toml", 'version = 1\nname = "t"\n')
    plan.write_text(plan.read_text() + step(command=python(f"{LIBC}assert {IPC[kind]} >= 0")))
    line = f"genesis-probe run {plan} --receipt {world.receipt_file} && mkdir q && "
    line += "unshare -m sh -c 'mount -t mqueue none q && ls q' && tail -qn +2 /proc/sysvipc/*"
    outcome = world.finish(world.spawn(["unshare", "-ri", "sh", "-c", line]))
    assert (warned(outcome), outcome.stdout) == (["IPC_LEFT_BEHIND"], "")


def test_ipc_objects_work_and_those_that_the_program_removes_are_no_warning(anyone):
    code = f"""{LIBC}
key = os.getpid()
made = c.shmget(key, 4096, 0o1600)
assert made >= 0 and c.shmget(key, 4096, 0o1600) == c.shmget(key, 0, 0) == made
assert c.shmget(key, 4096, 0o3600) == -1 and c.shmctl(made, 0, None) == 0
name = b"/q%d" % key
writer, reader = c.mq_open(name, os.O_CREAT | os.O_WRONLY, 0o600, None), c.mq_open(name, 0)
assert c.mq_send(writer, b"hi", 2, 0) == 0
assert c.mq_receive(reader, ctypes.create_string_buffer(8192), 8192, None) == 2
assert c.mq_unlink(name) == 0
"""
    assert warned(anyone.run_plan(step(command=python(code)))) == []


def test_an_ipc_object_belongs_to_the_user_that_the_child_has_become(world):
    if not is_root():
        pytest.skip("needs root, for a child that changes user")
    code = f"{LIBC}os.setgid({NOBODY}); os.setuid({NOBODY})\n"
    code += "assert c.shmctl(c.shmget(0, 4096, 0o600), 0, None) == 0"
    assert warned(world.run_plan(step(command=python(code)))) == []


def segments():
    return {row.split()[1] for row in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]}


def test_a_strangers_object_is_left_alone(world):
    libc, key = ctypes.CDLL(None), os.getpid()
    theirs = libc.shmget(key, 4096, 0o1600)
    try:
        code = f"{LIBC}assert c.shmget({key}, 4096, 0o1600) == {theirs}"
        assert warned(world.run_plan(step(command=python(code)))) == []
        assert str(theirs) in segments()
    finally:
        libc.shmctl(theirs, 0, None)


def test_gc_removes_the_object_of_a_run_that_was_killed(world):
    code = f"{LIBC}open('d', 'w').write(str({IPC['memory']})); os.rename('d', 'id'); c.pause()"
    plan = world.write("p.toml", f'version = 1\nname = "t"\n{step(command=python(code))}')
    runner = world.start("run", plan)
    (told,) = eventually(lambda: list(world.tmp.glob("gp-*/work/id")))
    made, warden = told.read_text(), world.warden_of(runner)
    runner.send_signal(signal.SIGSTOP)
    warden.kill()
    runner.kill()
    runner.wait()
    eventually(lambda: not world.survivors([warden]))
    assert made in segments()
    assert world.cli("gc").status == 0
    assert made not in segments()
