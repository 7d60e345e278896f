"""Popular servers, written as their READMEs write them, with one command and no edit."""

import json
import shutil

import pytest

from tests.probe.audit.conftest import Auditor
from tests.support.needs import TOP, tool

pytestmark = [pytest.mark.slow, pytest.mark.confined]

POPULAR = TOP / "tests/support/servers/popular.json"
#: One keeps its data beside its code. The other's tools start timers that keep it alive.
CONCERNS = {"memory": {"outside-write"}, "everything": {"left-running"}}


@pytest.fixture
def user(unprivileged):
    world = unprivileged
    world.env["XDG_CACHE_HOME"] = str(tool("popular"))
    world.env["PATH"] = f"{tool('node22')}/bin:{world.env['PATH']}"
    shutil.copy(POPULAR, world.project / ".mcp.json")
    commit = "git -c user.name=test -c user.email=test@example.test commit -q --allow-empty -m one"
    assert world.finish(world.spawn(["sh", "-c", f"git init -q && {commit}"])).status == 0
    return Auditor(world)


def test_all_are_audited_and_the_next_audit_finds_no_drift(user):
    status, servers = user.json("--offline", "--lock", user.lock, "--update")
    assert status == 0 and len(servers) >= 10
    for name, server in servers.items():
        assert server["status"] == "audited" and server["packages"], (name, server["reason"])
        exercised = any(tool["exercised"] for tool in server["tools"].values())
        assert exercised or name == "playwright", name  # It wants Google's own Chrome.
        kinds = {concern["kind"] for concern in server["concerns"]}
        assert kinds == CONCERNS.get(name, set()), (name, server["evidence"])
    assert servers["github"]["tools"]["search_repositories"]["hosts"] == [
        {"host": "api.github.com", "port": 443, "secrets": ["GITHUB_PERSONAL_ACCESS_TOKEN"]}
    ]
    assert servers["github"]["startup"]["hosts"] == []
    assert [host["host"] for host in servers["context7"]["startup"]["hosts"]] == ["context7.com"]
    first = user.lock.read_text()
    assert str(user.world.path) not in first and str(tool("popular")) not in first
    user.lock.unlink()
    assert user.run("--offline", "--lock", user.lock, "--update").status == 0
    assert user.lock.read_text() == first


def test_a_new_release_shows_its_changed_description(user):
    one = ("--offline", "--server", "sequential-thinking", "--lock", user.lock)
    shutil.copy(tool("popular") / "older.json", user.world.project / "older.json")
    older = user.json("older.json", *one, "--update")[1]["sequential-thinking"]
    status, servers = user.json(*one)
    newer = servers["sequential-thinking"]
    changed = {(drift["tool"], drift["what"]) for drift in newer["drift"]}
    assert status == 1 and ("sequentialthinking", "description") in changed
    assert {"annotations", "outputSchema"} <= {what for _, what in changed}
    diff = user.world.cli("receipts", "diff", older["receipt"], newer["receipt"]).stdout
    assert "sequential-thinking.tools" in diff and "2025.7.1" in diff


def test_the_plan_of_an_audit_runs_what_was_fetched(user):
    chosen = [f"--server={name}" for name in ("context7", "filesystem", "time")]
    assert user.run("--offline", *chosen, "--plan", "probe.toml").status == 0
    outcome = user.world.run("run", "probe.toml")
    assert outcome.status == 0, outcome
    packages = {(one["child"], one["version"]) for one in outcome.receipt["packages"]}
    assert ("context7", "4.7.1") in packages and len(packages) == 3
    assert [host["secrets"] for host in outcome.receipt["hosts"]] == [["API_KEY"]]


def test_offline_it_says_what_has_not_been_fetched(user):
    user.entry("new", command="npx", args=["-y", "@modelcontextprotocol/server-memory@0.6.2"])
    status, servers = user.json("--offline")
    assert status == 3 and "run `genesis-probe fetch`" in servers["new"]["reason"]


def test_the_readme_shows_a_real_audit(user):
    servers = json.loads(POPULAR.read_text())["mcpServers"]
    for name in ("context7", "memory"):
        user.entry(name, **servers[name])
    shown = (
        (TOP / "README.md").read_text().partition("$ genesis-probe audit\n")[2].partition("```")[0]
    )
    printed = user.run("--offline").stdout.splitlines()
    assert [
        line for line in shown.splitlines() if line.strip() != "..." and line not in printed
    ] == []
    assert shown
