import json
import sys

import pytest

from tests.support.needs import TOP

PLANTED = TOP / "tests/support/servers/planted.py"
REAL_TOKEN = "ntk_R3alT0kenOfTheUser4567abcdEFGH"


class Auditor:
    """Writes an `.mcp.json` of planted servers, and runs the real command on it."""

    def __init__(self, world):
        self.world, self.lock = world, world.out / "probe.lock"
        self.servers = {}

    def add(self, *tools, name="notes", **settings):
        # In a file, since a configuration's values are searched for credentials.
        given = {"outside": str(self.world.outside), **settings}
        self.world.write(f"{name}.json", json.dumps(given))
        env = {"NOTES_TOKEN": REAL_TOKEN, "PLANTED_FILE": f"{name}.json"}
        self.entry(name, command=sys.executable, args=["-S", str(PLANTED), *tools], env=env)

    def entry(self, name, **keys):
        self.servers[name] = keys
        self.world.write(".mcp.json", json.dumps({"mcpServers": self.servers}, indent=2))

    def run(self, *flags, **options):
        outcome = self.world.cli("audit", *flags, **options)
        assert "Traceback" not in outcome.stderr and self.world.roots() == [], outcome
        assert REAL_TOKEN not in outcome.stdout + outcome.stderr
        return outcome

    def json(self, *flags, **options):
        """The exit status, and each server by its name."""
        outcome = self.run("--json", *flags, **options)
        assert outcome.stdout, outcome
        return outcome.status, json.loads(outcome.stdout)["servers"]

    def concerns(self, *flags):
        server = self.json(*flags)[1]["notes"]
        assert server["status"] == "audited", server
        return {(concern["kind"], concern["tool"]) for concern in server["concerns"]}


@pytest.fixture
def auditor(world):
    return Auditor(world)


@pytest.fixture
def anyones(anyone):
    return Auditor(anyone)
