"""Real programs that leak, each with its right verdict. The clean ones are the examples."""

import os
import shutil
from pathlib import Path

import psutil
import pytest

from tests.support.needs import TOP, program
from tests.support.plans import allow, child, step

pytestmark = [pytest.mark.slow, pytest.mark.confined]

ENTITY = {"entities": [{"name": "tea", "entityType": "drink", "observations": []}]}
URL = "http://127.0.0.1:{port.s}/mcp"


def findings(outcome):
    return {(f["code"], f["child"], f.get("place")) for f in outcome.receipt["findings"]}


def running_in(world):
    """Processes whose home is a root of this world."""
    found = []
    for process in psutil.process_iter(["environ", "name"]):
        if (process.info["environ"] or {}).get("PROBE_ROOT", "").startswith(str(world.tmp)):
            found.append(process.info["name"])
    return found


@pytest.fixture
def memory(world, install):
    """A copy of the package, so that a leak could reach only this test's folder."""
    modules = install(world, "mcp-servers") / "node_modules"
    package = world.outside / "memory"
    shutil.copytree(modules / "@modelcontextprotocol/server-memory", package)
    (world.outside / "node_modules").symlink_to(modules)
    return package / "dist"


@pytest.mark.parametrize(
    "env", [{}, {"MEMORY_FILE_PATH": "memory.jsonl"}], ids=["unset", "relative"]
)
def test_server_memory_writes_into_its_package(world, memory, env):
    server = child("s", ["node", memory / "index.js"], mcp="stdio", env=env)
    outcome = world.run_plan(server + step(mcp="s", call="create_entities", arguments=ENTITY))
    assert outcome.error == ("OUTSIDE_WRITE", "journey"), outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is False
    assert not list(memory.glob("memory.json*"))
    assert f"{memory}/memory.jsonl" in outcome.report
    assert 'MEMORY_FILE_PATH = "{root}/work/memory.jsonl"' in outcome.report


def test_server_memory_reading_back_an_earlier_leak_is_caught_by_protect(world, memory):
    earlier = memory / "memory.jsonl"
    earlier.write_text('{"type":"entity","name":"old","entityType":"x","observations":[]}')
    plan = child("s", ["node", memory / "index.js"], mcp="stdio")
    plan += step(mcp="s", call="read_graph", expect="old")
    assert world.run_plan(plan).status == 0
    outcome = world.run_plan(f'protect = ["{earlier}"]\n{plan}')
    assert outcome.error[0] == "PROTECTED_READ", outcome


def test_tmux_puts_its_socket_under_tmp(world, install):
    install(world, "daemons")
    outcome = world.run("run", "--", "tmux", "new-session", "-d")
    assert outcome.error == ("OUTSIDE_WRITE", "journey"), outcome
    assert ("OUTSIDE_WRITE", "command", "temporary") in findings(outcome)
    assert not Path(f"/tmp/tmux-{os.getuid()}").exists()
    assert "--env 'TMUX_TMPDIR={root}/tmp'" in outcome.report


def test_tmux_with_its_socket_moved_still_leaves_its_server(world, install):
    install(world, "daemons")
    outcome = world.run("run", "--env", "TMUX_TMPDIR={root}/tmp", "--", "tmux", "new-session", "-d")
    assert outcome.codes == {"PROCESS_LEFT_BEHIND"}, outcome
    assert "tmux" in outcome.report
    assert outcome.diagnostics["terminationVerified"]
    assert running_in(world) == []


def test_redis_binds_every_interface(world, install):
    install(world, "daemons")
    plan = child("s", ["redis-server", "--port", "{port.s}"])
    outcome = world.run_plan(plan + step(command=["redis-cli", "-p", "{port.s}", "ping"]))
    assert outcome.error == ("NETWORK_DENIED", "child-readiness"), outcome
    assert ("NETWORK_DENIED", "s", "wildcard") in findings(outcome)
    assert "bind 127.0.0.1" in outcome.report


def test_redis_on_port_zero_exits(world, install):
    install(world, "daemons")
    outcome = world.run_plan(child("s", ["redis-server", "--port", "0"], ready={"listen": True}))
    assert outcome.error == ("CHILD_FAILED", "child-readiness"), outcome
    assert "not listen anywhere" in outcome.report


def test_server_everything_binds_every_interface(world, install):
    install(world, "mcp-servers")
    command = ["mcp-server-everything", "streamableHttp"]
    outcome = world.run_plan(child("s", command, env={"PORT": "{port.s}"}, mcp=URL))
    assert outcome.error == ("NETWORK_DENIED", "child-readiness"), outcome
    assert ("NETWORK_DENIED", "s", "wildcard") in findings(outcome)
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True


def test_server_everything_under_npx_returns_its_token_and_orphans_node(world, install):
    (world.project / "node_modules").symlink_to(install(world, "mcp-servers") / "node_modules")
    command = [program("npx"), "mcp-server-everything", "streamableHttp"]
    env = {"PORT": "0", "API_TOKEN": "{secret.token}"}
    plan = "[secrets.token]\n" + child("s", command, env=env, mcp=URL, cwd="{plan_dir}")
    outcome = world.run_plan(plan + step(mcp="s", call="get-env") + allow(listen="s"))
    expected = {("SECRET_LEAK", "s", "result"), ("PROCESS_LEFT_BEHIND", "s", None)}
    assert findings(outcome) == expected, outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True
    assert outcome.diagnostics["listenerClosureVerified"]
    assert running_in(world) == []


def test_fastmcp_logging_its_token_across_two_lines_is_a_leak(world, install):
    install(world, "python-servers")
    source = (TOP / "guides/examples/fastmcp-shelf.py").read_text()
    logs = "from fastmcp.utilities.logging import get_logger\n"
    logs += "get_logger('shelf').info('token=%s', os.environ['SHELF_TOKEN'])\nserver.run("
    world.write("fastmcp-shelf.py", source.replace("server.run(", logs))
    text = (TOP / "guides/examples/fastmcp.toml").read_text()
    supplied = text.replace("[secrets.bearer]", '[secrets.bearer]\nfrom_env = "MADE_UP"')
    token = "Qm9vazEtbWFkZS11cC10b2tlbi1mb3ItYS10ZXN0LW9ubHk7Zq"
    env = {"SHELF_TOKEN": token, "SHELF_FILE": "unused", "FASTMCP_CHECK_FOR_UPDATES": "off"}
    only_logs = source.partition("server.run(")[0] + logs.removesuffix("server.run(")
    bare = world.finish(world.spawn(["python3", "-c", only_logs], env=env))
    assert token not in bare.stderr and token[:12] in bare.stderr and token[-6:] in bare.stderr
    outcome = world.run("run", world.write("plan.toml", supplied), env={"MADE_UP": token})
    assert findings(outcome) == {("SECRET_LEAK", "shelf", "output")}, outcome
    assert token[:12] not in outcome.report and token[-6:] not in outcome.report


@pytest.fixture
def npx(world):
    """`npx -y`, with a registry that is this namespace's own closed port."""
    world.env["PATH"] += os.pathsep + os.path.dirname(program("node"))
    settings = ["--registry=http://127.0.0.1:9/", "--fetch-retries=0"]
    return [program("npx"), "-y", *settings, "@modelcontextprotocol/server-memory"]


def test_npx_cannot_download_in_a_fresh_home_and_the_report_says_so(world, npx):
    outcome = world.run_plan(child("s", npx, mcp="stdio"))
    assert outcome.error == ("CHILD_FAILED", "child-readiness"), outcome
    assert "Run `genesis-probe fetch`" in outcome.report


def test_npx_writes_a_key_argument_into_its_log(world, npx):
    command = ["sh", "-c", 'exec "$@" --api-key "$KEY"', "sh", *npx]
    outcome = world.run_plan("[secrets.key]\n" + step(command=command, env={"KEY": "{secret.key}"}))
    assert ("SECRET_LEAK", None, "file") in findings(outcome), outcome
    assert "npm/_logs/" in outcome.report
