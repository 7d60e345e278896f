"""`fetch` installs what a configuration or a plan launches, and a run uses it with no download."""

import json
import os

import pytest

from tests.support.plans import child, step

pytestmark = [pytest.mark.confined, pytest.mark.usefixtures("npm")]


@pytest.fixture
def fetcher(world, user, registry):
    """The world, with the user's cache and registry. Its package `a` prints its arguments."""
    registry.npm("a", "1.0.0")
    world.env |= {name: os.environ[name] for name in ("XDG_CACHE_HOME", "npm_config_registry")}
    world.env["PATH"] = str(user.bin)
    return world


def test_each_server_of_a_configuration_is_fetched_skipped_or_named(fetcher, user):
    servers = {
        "good": {"command": "npx", "args": ["-y", "a@latest"]},
        "local": {"command": "node", "args": ["main.js"]},
        "far": {"url": "https://mcp.example.test"},
    }
    fetcher.write(".mcp.json", json.dumps({"mcpServers": servers}))
    outcome = fetcher.cli("fetch")
    assert outcome.status == 0 and len(user.installs()) == 1, outcome
    for said in ("good: fetched", "local: nothing to fetch", "far: skipped, because"):
        assert said in outcome.stderr
    servers["absent"] = {"command": "npx", "args": ["absent"]}
    fetcher.write(".mcp.json", json.dumps({"mcpServers": servers}))
    assert (outcome := fetcher.cli("fetch")).status == 3 and "absent: " in outcome.stderr
    assert fetcher.cli("fetch", "--server", "good").status == 0


@pytest.mark.parametrize(
    "command",
    [["npx", "-y", "a@1.0.0", "two words"], ["sh", "-c", "exec npx -y a@1.0.0 'two words'"]],
)
def test_a_run_uses_what_was_fetched_and_binds_it(fetcher, registry, command):
    plan = child("a", command, ready={"log": "a 1.0.0 two words", "exit": True})
    plan += step(command=["sh", "-c", ":"])
    written = fetcher.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    assert fetcher.cli("fetch", written).status == 0
    registry.asked.clear()
    outcome = fetcher.run("run", written)
    assert (outcome.status, registry.asked) == (0, []), outcome
    (package,) = outcome.receipt["packages"]
    assert (package["name"], package["version"], len(package["sha256"])) == ("a", "1.0.0", 64)
