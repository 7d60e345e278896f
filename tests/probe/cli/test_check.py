import hashlib

import pytest

from tests.support.plans import allow, child, step, table

HEAD = 'version = 1\nname = "test"\n'


def test_a_valid_plan_gets_its_digest_and_nothing_runs(world):
    plan = world.write("plan.toml", HEAD + step(command=["touch", world.outside / "ran"]))
    outcome = world.cli("check", "plan.toml")
    assert outcome.status == 0, outcome
    assert outcome.stdout.splitlines() == [
        "plan.toml: valid plan test, 0 children, 1 step, 0 allowances",
        f"  SHA-256: {hashlib.sha256(plan.read_bytes()).hexdigest()}",
    ]
    assert not [*world.outside.iterdir(), *world.store.iterdir(), *world.tmp.iterdir()]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (step(comand=["true"]), "unknown key `comand`; the nearest is `command`"),
        (step(command=["true"]) + allow(write="absent"), "does not exist"),
        (step(command=["true"]) + allow(write="../store"), "overlaps the receipt store"),
    ],
)
def test_a_bad_plan_is_named_and_the_others_are_still_checked(world, text, said):
    world.write("bad.toml", HEAD + text)
    world.write("good.toml", HEAD + step(command=["true"]))
    outcome = world.cli("check", "bad.toml", "absent.toml", "good.toml")
    assert outcome.status == 2
    bad, absent = outcome.stderr.splitlines()
    assert bad.startswith("genesis-probe: bad.toml: ") and said in bad
    assert "cannot read absent.toml" in absent
    assert outcome.stdout.startswith("good.toml: valid")


def test_what_a_run_would_lack_is_a_note(world):
    plan = '[secrets.key]\nfrom_env = "KEY"\n' + child("a", ["no-such-program"])
    plan += child("b", ["./absent"], cwd="{plan_dir}") + child("c", ["{root}/work/later"])
    plan += child("d", ["uvx", "tool"]) + child("e", ["{python}"]) + child("f", ["./fixture"])
    world.write("plan.toml", HEAD + plan)
    outcome = world.cli("check", "plan.toml")
    assert outcome.status == 0, outcome
    for said in ("set KEY", "a runs `no-such-program`", "b runs", "d: `uvx`", "does nothing"):
        assert said in outcome.stdout
    assert not [name for name in "cef" if f"Note: {name} runs" in outcome.stdout]
    short = world.cli("check", "plan.toml", env={"KEY": "Zebra"}).stdout
    assert "KEY must have 8" in short and "Zebra" not in short


def test_a_variable_with_no_value_is_a_note(world):
    world.write("plan.toml", HEAD + 'vars = { a = "", b = "x" }\n' + step(command=["true"]))
    assert "[vars] has no value for a;" in world.cli("check", "plan.toml").stdout


@pytest.mark.parametrize(("reason", "noted"), [("...", True), ("TODO", True), ("a helper", False)])
def test_a_placeholder_as_a_reason_is_a_note(world, reason, noted):
    allowance = table("[[allow]]", linger="step-1", reason=reason)
    world.write("plan.toml", HEAD + step(command=["true"]) + allowance)
    outcome = world.cli("check", "plan.toml")
    assert (outcome.status, "[allow #1] has a placeholder" in outcome.stdout) == (0, noted)


@pytest.mark.parametrize(
    ("verb", "name", "text", "hinted"),
    [
        ("run", ".mcp.json", '{"mcpServers": {"a": {"command": "x"}}}', True),
        ("check", "mcp.json", '// mine\n{"servers": {}}', True),
        ("check", "config.toml", 'model = "m"\n[mcp_servers.a]\ncommand = "x"', True),
        ("check", ".claude.json", '{"history": "' + "a" * 2**20 + '"}', True),
        ("check", "plan.toml", HEAD + step(comand=["grep", "mcp_servers"]), False),
    ],
    ids=["claude", "vscode", "codex", "large", "a plan"],
)
def test_a_clients_configuration_gets_a_hint_of_init(world, verb, name, text, hinted):
    world.write(name, text)
    outcome = world.cli(verb, name)
    assert (outcome.status, f"genesis-probe init {name}" in outcome.stderr) == (2, hinted), outcome
