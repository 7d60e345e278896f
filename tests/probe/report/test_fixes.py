"""The first fix that the private report prints makes the next run pass."""

import re
import shlex
import socket
import textwrap
import tomllib

import pytest

from tests.support.namespace import REMOTE
from tests.support.plans import acting, child, python, step

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

TOKEN = {"TOKEN": "made-up-token-4f9a1c77e2"}
SOCKETS = "python3 -c 'from socket import *; {}'"

#: A shell line, and the kind of allowance or setting that should be offered first.
CASES = {
    "shrugged-write": ("echo > OUT/file; true", "attempt"),
    "pid-in-name": ("echo > /tmp/app.$$; true", "attempt"),
    "time-in-name": ("echo > OUT/run-$(date +%s%N).log; true", "attempt"),
    "random-name": ("mktemp -p /tmp; mktemp OUT/app.XXXXXX; true", "attempt"),
    "python-temporary": (
        "python3 -c 'import tempfile as t; t.mkstemp(dir=\"/tmp\")'; true",
        "attempt",
    ),
    "many-files": ("for n in $(seq 400); do echo > OUT/$n.$$; done 2>&-; true", "attempt"),
    "odd-name": ('echo > "OUT/it\'s [a] {root}"; true', "attempt"),
    "needed-write": ("echo > OUT/file", "write"),
    "needed-folders": ("mkdir -p OUT/a/b && echo > OUT/a/b/$$", "write"),
    "needed-in-tmp": ("mkdir -p /tmp/cache && echo > /tmp/cache/$$", "write"),
    "known-variable": ("echo > ${COVERAGE_FILE:-OUT/.coverage}", "env"),
    "protected": ("cat OUT/private/key; true", "attempt"),
    "connect": (SOCKETS.format('create_connection(("127.0.0.1", PORT))'), "connect"),
    "shrugged-connect": (
        SOCKETS.format('create_connection(("127.0.0.1", PORT))') + "; true",
        "attempt",
    ),
    "port-53": (SOCKETS.format(f'socket(2, 2).connect(("{REMOTE}", 53))'), "attempt"),
    "look-up": ("getent hosts telemetry.test; true", "attempt"),
    "listen": (SOCKETS.format('create_server(("", 0))'), "listen"),
    "daemon": ("setsid sleep 600 >&- 2>&- &", "linger"),
    "ipc": ("ipcmk -M 4096", "linger"),
    "signal": ("kill STRANGER; true", "signal"),
    "output": ("printenv TOKEN", "secret_in"),
    "damaged-output": ("echo a | gzip | head -c -8; head -c 8 /dev/zero", "secret_in"),
    "file": ('printenv TOKEN > ~/"a[1].$$.conf"', "secret_in"),
    "file-name": ("echo > ~/k-$TOKEN", "secret_in"),
    "argument": ("/bin/true $TOKEN", "secret_argument"),
    "transient": ("f=$(mktemp); printenv TOKEN > $f; rm $f", "secret_in"),
    "unopened": (
        "printf '\\50\\265\\57\\375\\4\\130\\11\\0\\0x\\0\\0\\0\\0' > ~/a.zst",
        "secret_in",
    ),
    "own-home": ("cat ~/.ssh/id_x; true", "attempt"),
    "missing-folder": ("echo > OUT/absent/$$; true", "attempt"),
}


@pytest.fixture
def line(world, request):
    (world.outside / "private").mkdir()
    stranger = world.spawn(["sleep", "600"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        values = {"OUT": world.outside, "PORT": listener.getsockname()[1], "STRANGER": stranger.pid}
        yield re.sub("|".join(values), lambda found: str(values[found[0]]), CASES[request.param][0])


def first_fixes(world, outcome):
    """The text after `add` or `set` in each first fix, once what it says to run has been run."""
    assert outcome.status == 1, outcome
    for fix in re.findall(r"(?m)^  fix: (.*(?:\n {7}.*)*)", outcome.report):
        for command in re.findall("`((?:mkdir|touch) .*?)`", fix):
            assert world.spawn(shlex.split(command)).wait() == 0
        yield textwrap.dedent(re.split(r"\b(?:add|set)\s", fix, maxsplit=1)[1])


@pytest.mark.parametrize("line", CASES, indirect=True)
def test_a_printed_flag_settles_a_command(world, line, request):
    flags = ["--strict", "--secret", "TOKEN", "--protect", f"{world.outside}/private"]
    flags += ["--protect", "~/.ssh"]
    if CASES[request.node.callspec.id][1] == "write":
        flags = ["--strict"]
    first = world.run("run", *flags, "--", "sh", "-c", line, env=TOKEN)
    added = [word for fix in first_fixes(world, first) for word in shlex.split(fix)]
    assert CASES[request.node.callspec.id][1] in " ".join(added[:2]), first
    assert not {"/tmp", "attempt=/tmp", "attempt=/tmp/*"} & set(added)
    assert len(first.report.splitlines()) <= 60
    second = world.run("run", *flags, *added, "--", "sh", "-c", line, env=TOKEN)
    assert second.status == 0, (added, second)
    assert all(allowance["used"] for allowance in second.receipt["allowances"])


IN_PLANS = ["pid-in-name", "odd-name", "needed-folders", "known-variable", "connect", "file"]


@pytest.mark.parametrize("line", IN_PLANS, indirect=True)
def test_a_printed_table_settles_a_plan(world, line):
    def run(env=(), tables=""):
        command = ["sh", "-c", line.replace("{root}", "{{root}}")]
        keys = step(command=command, env={"TOKEN": "{secret.key}", **dict(env)})
        return world.run_plan(f"strict = true\n[secrets.key]\n{keys}{tables}")

    (fix,) = first_fixes(world, run())
    second = run(env=tomllib.loads(fix)["env"]) if fix.startswith("env") else run(tables=fix)
    assert second.status == 0, (fix, second)


def test_a_secret_under_an_allowed_folder_has_a_fix(world):
    words = ["--secret", "TOKEN", "--allow-write", world.outside]
    command = ["--", "sh", "-c", f"printenv TOKEN > {world.outside}/$$.conf"]
    (fix,) = first_fixes(world, world.run("run", *words, *command, env=TOKEN))
    assert world.run("run", *words, *shlex.split(fix), *command, env=TOKEN).status == 0


@pytest.mark.parametrize("path", ["state/a", "a"])
def test_no_write_is_suggested_that_the_plan_would_refuse(world, path):
    world.write("state/keep", "")
    plan = 'protect = ["state"]\n' + step(command=["touch", f"{{plan_dir}}/{path}"])
    outcome = world.run_plan(plan)
    assert outcome.error == ("OUTSIDE_WRITE", "journey"), outcome
    assert "write =" not in outcome.report


def test_a_random_name_in_tmp_that_the_program_needs_is_not_fixed_with_all_of_tmp(world):
    outcome = world.run("run", "--", "sh", "-c", "echo > /tmp/app.$$")
    assert "--allow-write" not in outcome.report and "fix: it ignored TMPDIR" in outcome.report


def test_a_servers_own_call_is_not_blamed_on_its_launcher(world):
    launcher = world.write("npx", '#!/bin/sh\nexec "$@"\n')
    launcher.chmod(0o755)
    command = [launcher, *acting(f"connect:{REMOTE}:443", "exit:1")]
    outcome = world.run_plan(child("server", command, ready={"exit": True}))
    assert outcome.codes == {"NETWORK_DENIED", "CHILD_FAILED"}, outcome
    assert "Install the package" not in outcome.report
    assert "loopback" not in outcome.report + outcome.stderr


def test_only_a_listener_is_told_to_bind_to_loopback(world):
    outcome = world.run_plan(step(command=acting("listen:0.0.0.0:0")))
    assert "Next: Make the program bind to loopback" in outcome.stderr


@pytest.mark.parametrize("line", ["f=$(mktemp -p /dev/shm); cat $f", "SQLITE"])
def test_the_report_says_why_a_plain_file_in_dev_shm_did_not_work(world, line):
    code = "import sqlite3; sqlite3.connect('/dev/shm/x.db').execute('create table t(a)')"
    command = python(code) if line == "SQLITE" else ["sh", "-c", line]
    outcome = world.run_plan(step(command=command))
    assert outcome.status == 0 or "use a file under $TMPDIR instead" in outcome.report, outcome
    assert outcome.codes <= {"STEP_FAILED"}
