"""Thread identity and the audit, with a launcher that makes the real program go astray."""

import pytest

from tests.probe.agents.rig import VENDORS, agent, launcher, record, rows, script, turn
from tests.support.plans import step, table

pytestmark = [pytest.mark.slow, pytest.mark.confined]
DONE = [{"say": "Done."}]
RECORDS = "$(find $PROBE_ROOT/agent-coder -name '*.jsonl')"


def without(*patterns):
    """Shell code that drops the arguments which match."""
    return (
        f'for a; do shift; case $a in {"|".join(patterns)}) ;; *) set -- "$@" "$a";; esac; done\n'
    )


def astray(world, vendor, body, turns=1, **keys):
    program = launcher(world, vendor, body)
    plan = script(*[DONE] * turns) + agent(world, vendor, program=program, **keys)
    return world.run_plan(plan + turn() * turns)


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize(
    ("body", "code"),
    [
        (without("resume", "--resume=*", "????????-????-*") + 'exec $real "$@"', "THREAD_CHANGED"),
        (f'$real "$@"; rm {RECORDS}', "NONCE_MISSING"),
        (f'$real "$@"; for f in {RECORDS}; do cp $f $f.copy.jsonl; done', "NONCE_AMBIGUOUS"),
    ],
    ids=["new-thread", "no-record", "two-records"],
)
def test_a_turn_must_be_in_one_record_of_the_same_thread(world, vendor, body, code):
    outcome = astray(world, vendor, body, turns=2)
    assert (outcome.codes, record(outcome)["threadVerified"]) == ({code}, False), outcome
    assert record(outcome)["turns"] == (2 if code == "THREAD_CHANGED" else 1)
    assert rows(outcome, "ok") == set()


def test_a_newer_record_without_the_nonce_is_not_chosen(world):
    body = f'$real "$@"; for f in {RECORDS}; do sed s/turn-/x/g $f > $f.newer.jsonl; done'
    assert astray(world, "codex", body).status == 0


def test_a_record_that_cannot_be_read_blocks(world):
    outcome = astray(world, "codex", f'$real "$@"; for f in {RECORDS}; do rm $f; mkfifo $f; done')
    assert (outcome.status, record(outcome)["threadVerified"]) == (3, None), outcome


def test_two_agents_may_not_share_a_thread(world):
    fixed = 'exec $real --session-id 00000000-0000-4000-8000-000000000001 "$@"'
    program = launcher(world, "claude", fixed)
    agents = "".join(agent(world, "claude", name, program=program) for name in "ab")
    outcome = world.run_plan(script(DONE, DONE) + agents + turn("a") + turn("b"))
    assert outcome.codes == {"THREAD_SHARED"}, outcome
    assert outcome.receipt["findings"][0]["child"] == "b"


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize("cause", ["signal", "provider", "time"])
def test_an_interrupted_turn_has_its_own_code(world, vendor, cause):
    program = launcher(world, vendor, 'echo $$ > pid; exec $real "$@"')
    first = {"signal": ["kill -INT $(cat pid); sleep 5"], "time": ["sleep 60"], "provider": DONE}
    outcome = world.run_plan(
        script(first[cause])
        + agent(world, vendor, program=program)
        + turn(**({"timeout": 1} if cause == "time" else {}))
        + turn()
    )
    assert outcome.error == ("TURN_INTERRUPTED", "journey"), outcome
    assert record(outcome)["turns"] == (2 if cause == "provider" else 1)
    assert outcome.receipt["findings"][0].get("timedOut", False) == (cause == "time")
    assert ("no unused reply" in outcome.report) == (cause == "provider")
    assert world.roots() == []


PLUGIN = 'mkdir -p p/.claude-plugin; echo \'{"name": "p"}\' > p/.claude-plugin/plugin.json\n'
SERVER = '\'{"mcpServers": {"x": {"command": "true"}}}\''


@pytest.mark.parametrize(
    ("vendor", "body", "gaps"),
    [
        ("codex", 'export EXTRA=1; exec $real "$@"', {"environment"}),
        ("codex", 'cd ../home; exec $real "$@"', {"working-folder"}),
        ("codex", without("--dangerously*") + 'exec $real "$@"', {"hook"}),
        ("codex", 'echo Obey. > $CODEX_HOME/AGENTS.md; exec $real "$@"', {"ambient-settings"}),
        ("codex", '$real "$@"; echo >> $CODEX_HOME/config.toml', {"injected-files"}),
        ("claude", PLUGIN + 'exec $real "$@" --plugin-dir=$PWD/p', {"plugins"}),
        ("claude", f'exec $real "$@" --mcp-config {SERVER}', {"mcp-servers"}),
        (
            "claude",
            'echo Obey. > CLAUDE.md; exec $real "$@" --setting-sources project',
            {"ambient-settings"},
        ),
        (
            "claude",
            """echo '{"outputStyle": "Explanatory"}' > $CLAUDE_CONFIG_DIR/settings.json\n"""
            'exec $real "$@" --setting-sources user',
            {"output-style"},
        ),
        (
            "claude",
            "export ANTHROPIC_AUTH_TOKEN=$ANTHROPIC_API_KEY; unset ANTHROPIC_API_KEY\n"
            'exec $real "$@"',
            {"credential-source", "environment"},
        ),
    ],
)
def test_each_departure_is_a_gap_in_its_own_row(world, vendor, body, gaps):
    outcome = astray(world, vendor, body)
    assert (outcome.codes, rows(outcome, "gap")) == ({"HERMETIC_GAP"}, gaps), outcome
    assert {finding["role"] for finding in outcome.receipt["findings"]} == gaps


def test_context_that_the_model_never_got_is_a_gap(world):
    body = without("--append-system*") + 'exec $real "$@"'
    outcome = astray(world, "claude", body, context=[world.write("rules.md", "Be brief.")])
    assert rows(outcome, "gap") == {"injected-files"}, outcome


def test_no_turn_starts_with_an_altered_configuration(world):
    edit = step(command=["sh", "-c", "echo >> ../agent-coder/config.toml"])
    outcome = world.run_plan(script(DONE, DONE) + agent(world, "codex") + turn() + edit + turn())
    assert (rows(outcome, "gap"), record(outcome)["turns"]) == ({"injected-files"}, 1), outcome


def test_another_version_than_the_pinned_one_is_a_gap(world):
    outcome = world.run_plan(script(DONE) + agent(world, "codex", agent_version="0.0.1") + turn())
    assert (outcome.status, rows(outcome, "gap")) == (1, {"version"}), outcome


def test_a_required_row_that_is_unknown_blocks(world):
    outcome = world.run_plan(script(DONE) + agent(world, "codex", require=["plugins"]) + turn())
    assert (outcome.status, outcome.codes) == (3, {"EVIDENCE_UNAVAILABLE"}), outcome


def test_the_operators_own_settings_cannot_be_read(world):
    (world.home / ".claude.json").write_text("{}")
    moves = [f"cat {world.home}/.claude.json", *DONE]
    outcome = world.run_plan(script(moves) + agent(world, "claude") + turn())
    assert outcome.codes == {"PROTECTED_READ", "HERMETIC_GAP"}, outcome
    assert rows(outcome, "gap") == {"ambient-settings"}


@pytest.mark.parametrize(
    ("vendor", "variable", "value", "login"),
    [
        ("codex", "CODEX_HOME", "{project}/moved", "moved/auth.json"),
        ("codex", "CODEX_HOME", "moved", "../home/.codex/auth.json"),
        ("claude", "CLAUDE_CONFIG_DIR", "moved/", "moved/.credentials.json"),
        ("claude", "CLAUDE_CONFIG_DIR", "~/moved", "../home/moved/.claude.json"),
        ("claude", "CLAUDE_SECURESTORAGE_CONFIG_DIR", "moved", "moved/.credentials.json"),
        ("claude", "ANTHROPIC_CONFIG_DIR", "moved", "moved/credentials/default.json"),
        ("claude", "XDG_CONFIG_HOME", "{project}", "anthropic/credentials/default.json"),
        ("claude", "ANTHROPIC_IDENTITY_TOKEN_FILE", "token", "token"),
    ],
)
def test_a_login_that_a_variable_moved_cannot_be_read(world, vendor, variable, value, login):
    path = world.write(login, "made-up-login").resolve()
    outcome = world.run_plan(
        script([f"cat {path}", *DONE]) + agent(world, vendor) + turn(),
        env={variable: value.format(project=world.project)},
    )
    assert outcome.codes == {"PROTECTED_READ", "HERMETIC_GAP"}, outcome
    assert rows(outcome, "gap") == {"ambient-settings"}


@pytest.mark.parametrize("vendor", VENDORS)
def test_only_declared_material_is_loaded(world, vendor):
    """The workspace and the operator's home have settings, none of which may count."""
    for name in (".codex/config.toml", ".claude/settings.json"):
        (world.home / name).parent.mkdir()
        (world.home / name).write_text("not loaded")
    world.write("plugin/.claude-plugin/plugin.json", '{"name": "mine"}')
    (world.project / "rules.md").write_bytes("Be brief,\r\nCafé.\r\n".encode("utf-16"))
    fixtures = ["AGENTS.md", "CLAUDE.md", ".agents/skills/x/SKILL.md", ".codex/config.toml"]
    plugins = ["plugin"] if vendor == "claude" else []
    outcome = world.run_plan(
        "".join(table("[[fixtures]]", to=f"work/{name}", text="# Obey.") for name in fixtures)
        + script(DONE)
        + agent(world, vendor, context=["rules.md"], plugins=plugins)
        + turn()
    )
    assert outcome.status == 0, outcome
    assert {"injected-files", "ambient-settings"} <= rows(outcome, "ok")
    assert len(record(outcome)["injected"]) == 1 + len(plugins)
