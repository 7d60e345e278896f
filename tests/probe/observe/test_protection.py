"""Protected reads, and what a child may not do to the runner."""

import os
import sys

import pytest

from tests.support.plans import acting, python, step
from tests.support.world import eventually

pytestmark = pytest.mark.confined


def test_each_way_to_read_a_protected_path_is_denied(anyone):
    state = anyone.home / "state"
    state.mkdir()
    (state / "key").write_text("#!/bin/sh\n")
    (state / "key").chmod(0o755)
    (anyone.outside / "link").symlink_to(state)
    (anyone.outside / "real").touch()
    (state / "dotfile").symlink_to(anyone.outside / "real")
    ways = {
        "open": f"open('{state}/key')",
        "list": f"os.listdir('{state}')",
        "missing": f"open('{state}/none')",
        "dots": f"open('{anyone.outside}/../home/./state/key')",
        "slashes": f"open('{anyone.home}//state/key')",
        "outside-link": f"open('{anyone.outside}/link/key')",
        "inside-link": f"os.symlink('{state}/key', 'l'); open('l')",
        "relative": f"os.chdir('{anyone.home}'); open('./././state/key')",
        "reopen": f"open('/proc/self/fd/%d' % os.open('{state}/key', os.O_PATH))",
        "link-out": f"open('{state}/dotfile')",
        "append-missing": f"open('{state}/none/log', 'a')",
        "execute": f"os.execv('{state}/key', ['key'])",
    }
    refused = "import os\ntry:\n {}\nexcept PermissionError: pass\nelse: exit(1)"
    plan = "".join(
        step(name=way, command=python(refused.format(code))) for way, code in ways.items()
    )
    outcome = anyone.run_plan(f'protect = ["~/state"]\n{plan}')
    found = [(f["code"], f["step"], f.get("place")) for f in outcome.receipt["findings"]]
    assert found == [("PROTECTED_READ", way, "protected") for way in ways], outcome


def test_its_neighbours_and_its_twin_stay_readable(anyone):
    (anyone.home / "state").mkdir()
    (anyone.home / "state-2").write_text("x")
    script = f"ls {anyone.home} && cat {anyone.home}/state-2 && echo > ~/state && cat ~/state"
    outcome = anyone.run("run", "--protect", anyone.home / "state", "--", "sh", "-c", script)
    assert outcome.status == 0, outcome


def test_a_search_of_path_may_pass_through_a_protected_folder(world):
    path = f"{world.home}/.tools/bin:{world.env['PATH']}"
    outcome = world.run("run", "--protect", "~/.tools", "--", "true", env={"PATH": path})
    assert outcome.status == 0, outcome


def test_the_signing_key_is_protected(anyone):
    assert anyone.cli("receipts", "keygen", "ci").status == 0
    outcome = anyone.run("run", "--sign", "ci.key", "--", "cat", "ci.key")
    assert outcome.error == ("PROTECTED_READ", "journey")
    assert "PRIVATE" not in outcome.stdout


def test_a_child_can_neither_signal_nor_read_those_above_it(anyone):
    code = """
import os, signal, sys
pid = os.getppid()
for _ in ("keeper", "warden", "runner"):
    for attempt in (
        lambda: os.kill(pid, signal.SIGKILL),
        lambda: open(f"/proc/{pid}/environ").read(),
        lambda: open(f"/proc/{pid}/mem", "rb"),
        lambda: os.readlink(f"/proc/{pid}/fd/0"),
    ):
        try: attempt()
        except PermissionError: continue
        sys.exit(1)
    pid = int(open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[1])
assert pid == int(sys.argv[1])
"""
    outcome = anyone.run_plan(step(command=python(code, str(os.getpid()))))
    assert outcome.status == 0, outcome


def test_the_filter_alone_shields_the_runner_on_an_older_kernel(world):
    """Landlock's signal scope is not in play here."""
    victim = world.spawn(["sleep", "600"])
    code = f"""
import os
from probe.kernel import bpf, privileges, seccomp
privileges.renounce()
seccomp.install(bpf.assemble(False, [{victim.pid}]))
os.kill(os.getpid(), 0)
os.kill({victim.pid}, 9)
"""
    outcome = world.finish(world.spawn([sys.executable, "-B", "-c", code]))
    assert "PermissionError" in outcome.stderr
    assert victim.poll() is None


def test_the_runner_and_warden_hide_their_environment_from_their_own_user(unprivileged):
    plan = unprivileged.write(
        "p.toml", 'version=1\nname="t"\n' + step(command=acting("touch:up", "stay"))
    )
    runner = unprivileged.start("run", plan)
    eventually(lambda: list(unprivileged.tmp.glob("gp-*/up")))
    for pid in (runner.pid, unprivileged.warden_of(runner).pid):
        peek = unprivileged.spawn(["cat", f"/proc/{pid}/environ"])
        assert peek.wait() == 1
    runner.terminate()
    assert unprivileged.finish(runner).status == 143
