"""What needs no agent program: the plan's rules, custody for any child, and `doctor`'s lines."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from probe import features
from probe.agents.vendors import claude, codex, versions
from probe.plan.load import load
from receipts.agents import AUDIT_ROWS
from receipts.errors import InputError
from tests.probe.agents.rig import EXAMPLES, KEY, script, turn
from tests.support.namespace import REMOTE
from tests.support.needs import TOP
from tests.support.plans import allow, child, python, step, table

MODEL, SECRET = script(["ls"]), table("[secrets.key]", from_env="REAL_KEY")
IDLE = step(command=["true"])
PHASE = {"name": "p", "artifact": "a", "produce": "p", "review": "r"}


def coder(name="coder", **keys):
    keys = {"agent": "claude", "provider": "model", "tools": "observe"} | keys
    return table(f"[children.{name}]", **{k: v for k, v in keys.items() if v is not None})


def one(**keys):
    return MODEL + coder(**keys) + turn()


def upstream(url, **keys):
    return SECRET + table("[providers.model]", **{"upstream": url, "secret": "key"} | keys)


def relay(**keys):
    keys = {"producer": "coder", "reviewer": "other", "phases": [PHASE]} | keys
    return MODEL + coder() + coder("other") + step(relay=keys)


@pytest.mark.parametrize(
    ("plan", "complaint"),
    [
        (one(login="subscription"), 'claude adapter cannot do `login` = "subscription"'),
        (one(env={"CLAUDE_CODE_OAUTH_TOKEN": "x"}), "cannot set CLAUDE_CODE_OAUTH_TOKEN"),
        (one(agent="codex", env={"CODEX_HOME": "x"}), "cannot set CODEX_HOME"),
        (one(agent="codex", plugins=["p"]), "codex adapter cannot load `plugins`"),
        (one(command=["claude"]), "`program`"),
        (one(sinks=["logs"]), "`sinks` does not go with `agent`"),
        (one(provider=None), "needs `provider`"),
        (one(provider="modle"), "the nearest is `model`"),
        (one(tools=None), "needs `tools`"),
        (one(tools={"allow": ["Bash(git *)"]}), "takes tool names"),
        (one(tools={"allow": ["*"], "commands": ["ls"]}), "would void"),
        (one(tools={"commands": [" "]}), "first words"),
        (one(tools={"commands": ["ls && ls"]}), "first words"),
        (one(tools={"commands": ["git *"]}), "first words"),
        (one(tools={"commands": ["ls {root}/a"]}), "first words"),
        (one(tools={"commands": ["ls '{root}'"]}), "first words"),
        (one(tools={"commands": ["'git'*"]}), "first words"),
        (one(tools={"ask": ["Bash(rm)"]}), "`tools.ask` takes tool names"),
        (one(tools={"ask": ["Read"], "allow": ["Read"]}), "both have Read"),
        (one(tools={"allow": ["Read"], "write": ["src"]}), "a tool such as Write"),
        (one(tools={"allow": ["Read"], "read": ["~/a"]}), "takes paths like"),
        (one(tools={"allow": ["Read"], "read": ["!a"]}), "takes paths like"),
        (one(tools={"allow": ["Read"], "read": ["{python}"]}), "cannot use {python}"),
        (one(tools={"allow": ["Read"], "read": ["a\tb"]}), "takes paths like"),
        (one(ask_timeout=0), "ask_timeout"),
        (one() + turn(tools=["Read"]), "is a table"),
        (one() + turn(tools={"alow": []}), "the nearest is `allow`"),
        (one(tools={"allow": ["Read"]}) + turn(tools={"ask": ["Edit"]}), "does not have Edit"),
        (one(tools={"commands": ["git log"]}) + turn(tools={"commands": ["git"]}), "may not run"),
        (one() + child("x", ["x"], mcp="stdio") + step(mcp="x", tools={}), "needs `turn`"),
        (one(cwd="{port.x}") + child("x", ["x"]), "`cwd` cannot use {port.x}"),
        (one(attach=["coder"]), "`attach` names 'coder'"),
        (one(attach=["a.b"]) + child('"a.b"', ["x"], mcp="stdio"), "only letters"),
        (
            one(agent="codex", attach=["a-b", "a_b"])
            + "".join(child(name, ["x"], mcp="stdio") for name in ("a-b", "a_b")),
            "cannot tell apart",
        ),
        (one(context=["{root}/x"]), "`context` cannot use {root}"),
        (one() + child("x", ["x"], needs=["coder"]), "cannot need coder"),
        (one() + child("x", ["x"], tools="observe"), "`tools` needs `agent`"),
        (one() + coder("idle"), "no `turn` or `relay` step uses"),
        (one() + step(turn="coder"), "needs a `prompt`"),
        (one() + turn("nobody"), "`turn` names 'nobody'"),
        (one() + turn(calls={}), "empty `calls`"),
        (one() + step(command=["x"], prompt="x"), "need `turn`"),
        (one() + step(command=["x"], calls={"denied": 0}), "need `turn`"),
        (SECRET + one() + step(turn="coder", prompt="{secret.key}"), "cannot use {secret.key}"),
        (script([{"say": "a", "shell": "b"}]) + IDLE, "exactly one of `say`"),
        (script([{"say": "a"}, "ls"]) + IDLE, "last move"),
        (script([{"say": "a", "input": {"b": 1}}]) + IDLE, "exactly one of `say`"),
        (SECRET + script(["echo {secret.key}"]) + IDLE, "`script` cannot use {secret.key}"),
        (upstream("http://localhost:1/{secret.key}") + IDLE, "cannot use {secret.key}"),
        *((upstream(url) + IDLE, "http or https URL") for url in ("http://:1", "http://a:0")),
        (MODEL + step(name="model", command=["x"]), "name is taken"),
        (MODEL + child("model", ["x"]), "name is taken"),
        (table("[providers.model]") + IDLE, "exactly one of `upstream` and `script`"),
        (table("[providers.model]", upstream="http://localhost:1") + IDLE, "needs `secret`"),
        (upstream("http://localhost:1", secret="none") + IDLE, "`secret` names 'none'"),
        (upstream("http://localhost:1/v1/") + coder() + turn(), "leave /v1 out"),
        *(
            (upstream(url) + IDLE, "http or https URL")
            for url in ("ftp://a", "http://127.0.0.1@a.invalid", "http://a?b", "http://a:99999")
        ),
        *(
            (upstream(url) + IDLE, "--allow-remote")
            for url in ("https://a.invalid", "http://127.0.0.1.invalid", "http://localhost.invalid")
        ),
        ('vars = { to = "https://a.invalid" }\n' + upstream("{var.to}") + IDLE, "--allow-remote"),
        (upstream("http://127.0.0.{port.x}") + child("x", ["x"]), "a child's port"),
        (
            upstream("http://localhost:1") + child("x", ["x"], env={"K": "{secret.key}"}),
            "x is given the real key",
        ),
        (
            upstream("http://localhost:1") + step(command=["x"], env={"K": "{secret.key}"}),
            "step-1 is given the real key",
        ),
        (upstream("http://localhost:1") + step(http="{proxy.model}", bearer="key"), "real key"),
        (relay(reviewer="coder"), "must be two children"),
        (relay(producer="nobody"), "`relay.producer` names 'nobody'"),
        (relay(reviewer="nobody"), "`relay.reviewer` names 'nobody'"),
        (relay() + 'expect = "x"', "`expect` does not go with `relay`"),
        (relay(phases=[PHASE | {"artifact": "a\nb"}]), "`artifact` needs a path"),
        (relay(phases=[PHASE | {"artifact": "{root}"}]), "`artifact` cannot use {root}"),
        (SECRET + relay(phases=[PHASE | {"review": "{secret.key}"}]), "cannot use {secret.key}"),
        (relay(phases=[PHASE, PHASE]), "same `name`"),
        (relay(phases=[PHASE | {"artifact": "../x"}]), "`artifact` needs a path"),
        (
            relay() + step(relay={"producer": "other", "reviewer": "coder", "phases": [PHASE]}),
            "one",
        ),
    ],
    ids=lambda value: value[:30] if "\n" not in value else "",
)
def test_a_bad_plan_is_refused_by_name(world, plan, complaint):
    with pytest.raises(InputError) as refusal:
        path = world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
        features.of(load(path, allow_remote=False))
    assert complaint in str(refusal.value)


@pytest.mark.parametrize("name", ["codex", "claude", "relay"])
def test_the_examples_are_valid(world, name):
    assert world.cli("check", EXAMPLES / f"{name}.toml").status == 0


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"context": ["missing.md"]}, "No such file"),
        ({"context": ["folder"]}, "needs a file"),
        ({"context": ["folder/latin.md"]}, "not UTF-8"),
        ({"plugins": ["folder/latin.md"]}, "needs a folder"),
        ({"plugins": ["../outside"]}, "needs a folder of files"),
    ],
)
def test_material_that_cannot_be_copied_is_bad_input(world, keys, complaint):
    world.write("folder/latin.md", "").write_bytes(b"caf\xe9")
    outcome = world.run_plan(one(**keys))
    assert (outcome.status, complaint in outcome.stderr, outcome.receipt) == (2, True, None), (
        outcome
    )


def test_a_plugin_folder_that_holds_the_signing_key_is_refused(world):
    key = world.write("folder/signing.key", "made up")
    plan = world.write("plan.toml", f'version = 1\nname = "t"\n{one(plugins=["folder"])}')
    assert features.of(load(plan))
    with pytest.raises(InputError, match="would copy a key into the root"):
        features.of(load(plan), [str(key)])


def test_at_attested_a_scripted_provider_needs_an_allowance(world):
    plan = MODEL + step(name="s", command=["true"]) + allow(unobserved="s")
    outcome = world.run_plan(plan, "--level", "attested")
    assert outcome.error == ("EVIDENCE_UNAVAILABLE", "bootstrap"), outcome
    assert "nothing observes model" in outcome.stderr


@pytest.mark.confined
def test_a_missing_agent_blocks_before_anything_starts(world):
    outcome = world.run_plan(one(), env={"PATH": str(world.outside)})
    assert (outcome.status, outcome.error[1]) == (3, "bootstrap"), outcome
    assert f"{claude.PACKAGE}@{claude.TESTED}" in outcome.stderr


def test_a_plan_without_agents_imports_none_of_it(world):
    plan = world.write("plan.toml", f'version = 1\nname = "t"\n{IDLE}')
    command = [sys.executable, "-X", "importtime", "-m", "probe", "run", plan]
    imports = subprocess.run(command, env=world.env, capture_output=True, text=True).stderr
    assert "probe.engine.phases" in imports and "probe.agents" not in imports


CLIENT = """
import http.client, os
def ask(key):
    connection = http.client.HTTPConnection(os.environ["URL"].removeprefix("http://"))
    connection.request("GET", "/x", headers={"Authorization": "Bearer " + key})
    response = connection.getresponse()
    return f"{response.status} {response.read().decode()[:21]}"
print(ask("wrong")[:3], ask(os.environ["KEY"]))
"""


def client(expect):
    env = {"URL": "{proxy.model}", "KEY": "{placeholder.model}"}
    return step(command=python(CLIENT), env=env, expect=expect)


@pytest.mark.confined
@pytest.mark.namespace
@pytest.mark.parametrize(("host", "kind"), [("127.0.0.1", "loopback"), (REMOTE, "remote")])
def test_any_child_can_use_a_key_in_custody(world, host, kind):
    seen = []

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{seen[-1]}".encode())

    with HTTPServer((host, 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        plan = upstream(f"http://{host}:{server.server_port}")
        plan += client("401 200 Bearer [key withheld]")
        if kind == "remote":
            assert (world.run_plan(plan, env={"REAL_KEY": KEY}).status, seen) == (2, [])
        flags = ["--allow-remote"] * (kind == "remote")
        outcome = world.run_plan(plan, *flags, env={"REAL_KEY": KEY + "\n"})
        server.shutdown()
    assert (outcome.status, seen) == (0, [f"Bearer {KEY}"]), outcome
    assert outcome.receipt["agents"]["providers"] == [
        {"name": "model", "upstream": kind, "forwarded": 1, "refused": 1}
    ]


@pytest.mark.confined
def test_an_upstream_child_may_pick_its_own_port(world):
    serve = (
        "import http.server as h; "
        "h.HTTPServer(('127.0.0.1', 0), h.BaseHTTPRequestHandler).serve_forever()"
    )
    plan = upstream("http://127.0.0.1:{port.owner}") + child("owner", python(serve))
    outcome = world.run_plan(plan + client("401 501"), env={"REAL_KEY": KEY})
    assert outcome.status == 0, outcome


@pytest.mark.confined
def test_a_key_goes_to_a_childs_port_only_while_that_child_holds_it(world):
    serve = (
        "import http.server as h, sys; "
        "h.HTTPServer(('127.0.0.1', int(sys.argv[1])), h.BaseHTTPRequestHandler).serve_forever()"
    )
    plan = upstream("http://127.0.0.1:{port.owner}")
    own = child("owner", python(serve, "{port.owner}"))
    assert world.run_plan(plan + own + client("401 501"), env={"REAL_KEY": KEY}).status == 0
    absent = child("owner", python("pass", "{port.owner}"), ready={"exit": True})
    other = child("other", python(serve, "{port.owner}"), ready={"listen": True})
    outcome = world.run_plan(plan + absent + other + client("401 502"), env={"REAL_KEY": KEY})
    assert outcome.status == 0, outcome
    (use,) = outcome.receipt["agents"]["providers"]
    assert (use["forwarded"], use["refused"]) == (0, 2)


def test_doctor_compares_each_version_with_the_tested_one(world, monkeypatch):
    def install(name, body):
        world.write(name, f"#!/bin/sh\n{body}").chmod(0o755)

    monkeypatch.setenv("PATH", str(world.project))
    monkeypatch.setenv("AMBIENT", "9.9.9")
    assert all("not on PATH" in line for line in versions.describe())
    install("codex", f"echo codex-cli $AMBIENT {codex.TESTED}")
    install("claude", "echo 1.0.0")
    assert versions.describe() == [
        f"codex: {codex.TESTED}, the tested version",
        f'claude: 1.0.0, not the tested {claude.TESTED}; a plan needs agent_version = "1.0.0"',
    ]
    install("claude", "exit 1")
    assert "gave no version" in versions.describe()[1]


def test_the_guides_plan_is_valid_and_its_versions_are_the_tested_ones(world):
    guide = (TOP / "guides/agents.md").read_text()
    plan = world.write("plan.toml", guide.split("```toml\n")[1].split("```")[0])
    assert load(plan).plan.children["coder"].agent == "claude"
    for adapter in (codex, claude):
        pin = (TOP / f"tests/tools/{adapter.PROGRAM}.npm").read_text().strip()
        assert pin == f"{adapter.PACKAGE}@{adapter.TESTED}" and pin in guide
    assert all(f"| `{row}` |" in guide for row in AUDIT_ROWS)


@pytest.mark.confined
def test_a_key_that_cannot_go_in_a_header_blocks(world):
    outcome = world.run_plan(upstream("http://localhost:1") + IDLE, env={"REAL_KEY": f"{KEY}\nx"})
    assert (outcome.status, "one ASCII line" in outcome.stderr) == (3, True), outcome
