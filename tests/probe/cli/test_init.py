import json
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest

from probe.cli import main
from tests.support.needs import TOP, program, tool

SERVER = {"command": "node", "args": ["server.js", "8"], "env": {"PORT": "1"}}
PLAIN = json.dumps({"mcpServers": {"notes": SERVER}}, indent=2)
VALUE = "Zebra-made-up-1"


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty project as the working folder, with a constructed environment."""
    for name in set(os.environ) - {"PATH"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "my project").mkdir()
    monkeypatch.chdir(tmp_path / "my project")
    return Path.cwd()


def init(*words, plan="probe.toml"):
    assert main(["init", *words]) == 0
    assert main(["check", plan]) == 0
    return tomllib.loads(Path(plan).read_text())


def from_servers(**servers):
    Path(".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return init()


def test_a_command_becomes_one_step_whose_words_stay_literal(here):
    words = ["awk", '{print "a\'b"}', "{root}", "${HOME}", "tab\t\x7f\n", "é", ""]
    plan = init("--", "MODE=fast", *words)
    assert plan["name"] == "my-project"
    assert plan["steps"] == [
        {
            "name": "command",
            "command": [*words[:2], "{{root}}", *words[3:]],
            "cwd": "{plan_dir}",
            "env": {"MODE": "fast"},
        }
    ]


def test_the_flags_of_run_carry_over(here, monkeypatch):
    monkeypatch.setenv("ODD", VALUE)
    (here / "build").mkdir()
    (here / "plans").mkdir()
    flags = ["--env", "DB={root}/db", "--secret", "ODD", "--allow-write", "build"]
    flags += ["--protect", "~/.notes", "--name", "mine", "-o", "plans/a.toml"]
    plan = init(*flags, "--", "true", plan="plans/a.toml")
    assert (plan["name"], plan["protect"]) == ("mine", ["~/.notes"])
    assert plan["secrets"] == {"ODD": {"from_env": "ODD"}}
    assert plan["steps"][0]["env"] == {"DB": "{root}/db", "ODD": "{secret.ODD}"}
    assert plan["steps"][0]["cwd"] == "{plan_dir}/.."
    assert plan["allow"][0]["write"] == "{plan_dir}/../build"


@pytest.mark.parametrize("words", [["--", "true"], ["--mcp", "--", "true"]])
def test_every_commented_key_is_valid_once_enabled(here, words):
    assert main(["init", *words]) == 0
    plan = here / "probe.toml"
    plan.write_text(re.sub(r"(?m)^# ", "", plan.read_text()))
    assert main(["check", "probe.toml"]) == 0
    assert {"protect", "fixtures", "allow"} <= tomllib.loads(plan.read_text()).keys()


def test_nothing_is_overwritten_not_even_through_a_link(here, capsys):
    (here / "probe.toml").write_text("mine")
    (here / "link.toml").symlink_to("absent")
    assert main(["init", "--", "true"]) == 2
    assert main(["init", "-o", "link.toml", "--", "true"]) == 2
    assert capsys.readouterr().err.count("exists") == 2
    assert (here / "probe.toml").read_text() == "mine"
    assert not (here / "absent").exists()


def test_a_dash_prints_the_plan(here, capsys):
    assert main(["init", "-o", "-", "--", "true"]) == 0
    assert tomllib.loads(capsys.readouterr().out)["steps"][0]["command"] == ["true"]
    assert not list(here.iterdir())


def wrapped(**changes):
    return json.dumps({"mcpServers": {"notes": SERVER | changes}})


SAVED = {
    "bom and crlf": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "comments": f'// a "note\n/* and\nanother */{PLAIN} // end',
    "trailing commas": PLAIN.replace('"8"', '"8",').replace('"1"', '"1", // why'),
    "fenced": f"```json\n{PLAIN}\n```\n",
    "no-break spaces": PLAIN.replace("  ", "\xa0\xa0"),
    "fragment": f'"notes": {json.dumps(SERVER)},',
    "bare": json.dumps({"notes": SERVER}),
    "editor": json.dumps({"inputs": [], "servers": {"notes": SERVER | {"type": "stdio"}}}),
    "settings": json.dumps({"editor.tabSize": 2, "mcp": {"servers": {"notes": SERVER}}}),
    "numbers": wrapped(args=["server.js", 8], env={"PORT": 1.0, "UNSET": None}),
    "one line": wrapped(command="node 'server.js' 8", args=None),
    "list": wrapped(command=["node", "server.js", "8"], args=[]),
    "windows": wrapped(command="cmd", args=["/c", "node.exe", "server.js", "8"]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_configuration_is_read_however_it_was_saved(here, form):
    data = SAVED[form]
    (here / ".mcp.json").write_bytes(data if isinstance(data, bytes) else data.encode())
    expected = {"command": ["node", "server.js", "8"], "env": {"PORT": "1"}}
    assert init()["children"] == {"notes": expected | {"cwd": "{plan_dir}", "mcp": "stdio"}}


def test_comment_marks_inside_text_are_text(here):
    words = ["http://localhost/a", "/* b */", "c,]"]
    assert from_servers(s={"command": "x", "args": words})["children"]["s"]["command"][1:] == words


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        ("[]", "must be a JSON object"),
        ('// note\n{"mcpServers": {\n"a": }}', "line 3"),
        ('{"mcpServers": {}}', "names no server"),
        ('{"mcpServers": [1]}', "must be an object"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "repeated"),
        ('{"mcpServers": {"a": {"args": []}}}', "neither a `command` nor a `url`"),
        ('{"mcpServers": {"a": {"url": "https://example.invalid"}}}', "it has a URL"),
        (wrapped(args=[{}]), "only text and numbers"),
        (wrapped(env=["A=1"]), "`env` must be an object"),
        (wrapped(command="a 'b", args=[]), "unclosed quote"),
        (wrapped(env={"PROBE_ROOT": "/"}), "cannot set 'PROBE_ROOT'"),
        (json.dumps({f"s{n}": SERVER for n in range(65)}), "limit of 64"),
    ],
)
def test_a_bad_configuration_is_named_and_writes_nothing(here, capsys, text, said):
    (here / ".mcp.json").write_text(text)
    assert main(["init"]) == 2
    assert said in capsys.readouterr().err
    assert not (here / "probe.toml").exists()


@pytest.mark.parametrize(
    "words",
    [[], ["--"], ["a.json", "--", "true"], ["--mcp"], ["--name", "a b", "--", "true"],
     ["--allow-write", "absent", "--", "true"], ["-o", "absent/a.toml", "--", "true"],
     ["--env", "UNSET", "--", "true"], ["--", "\udcff"]],
)  # fmt: skip
def test_bad_usage_writes_nothing(here, words):
    assert main(["init", *words]) == 2
    assert not list(here.iterdir())


def test_servers_are_renamed_chosen_or_left_out(here, capsys):
    remote = {"url": f"https://example.invalid/{VALUE}", "headers": {"X": VALUE}}
    servers = {"a b": SERVER, "a/b": SERVER, "off": SERVER | {"disabled": True}, "far": remote}
    assert list(from_servers(**servers)["children"]) == ["a-b", "a-b_2"]
    assert "far is left out" in capsys.readouterr().err
    assert VALUE not in (here / "probe.toml").read_text()
    assert list(init("--server", "a/b", "-o", "b.toml", plan="b.toml")["children"]) == ["a-b"]
    assert main(["init", "--server", "absent", "-o", "c.toml"]) == 2


def test_references_are_resolved_or_become_secrets(here, monkeypatch):
    monkeypatch.setenv("DATA", "/srv/data")
    monkeypatch.setenv("ODD", VALUE)
    env = {"A": "${workspaceFolder}/a", "B": "${env:DATA}/b", "C": "${LEVEL:-info}", "D": "${ODD}"}
    env |= {"AUTH": "Bearer ${UNSET}", "F": "${input:api-key}"}
    (here / ".vscode").mkdir()
    server = {"command": "x", "env": env, "cwd": "${workspaceFolder}/app"}
    (here / ".vscode/mcp.json").write_text(json.dumps({"servers": {"s": server}}))
    plan = init(".vscode/mcp.json")
    assert plan["children"]["s"]["cwd"] == "{plan_dir}/app"
    assert plan["children"]["s"]["env"] == {
        "A": "{plan_dir}/a",
        "B": "/srv/data/b",
        "C": "info",
        "D": "{secret.ODD}",
        "AUTH": "Bearer {secret.UNSET}",
        "F": "{secret.API_KEY}",
    }
    supplied = {name: secret.get("from_env") for name, secret in plan["secrets"].items()}
    assert supplied == {"ODD": "ODD", "UNSET": "UNSET", "API_KEY": None}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITHUB_TOKEN", "Zebra"),
        ("ZQ_17", "Zebra horse battery"),
        ("X", "/Zebra9f+K2/aQ=="),
        ("X", "/Zebra9fK2/aQ7mB4xT1"),
        ("X", "Zebra-1234567.secret"),
        ("dbPass", "Zebra"),
        ("DATABASE_URL", "postgres://user:Zebra@localhost/db"),
        ("DATABASE_URL", "postgres://user:a@Zebra@localhost/db"),
        ("DATABASE_URL", "postgres://user:a/Zebra@localhost/db"),
        ("ENDPOINT", "https://example.invalid/?a=1&api_key=Zebra&b=2"),
        ("ENDPOINT", "https://example.invalid/hooks/T0/Zebra9fK2aQ7mB4xT1cD8e"),
        ("HEADERS", '{"Authorization": "Bearer Zebra"}'),
        ("NODE_OPTIONS", "--a --token=Zebra"),
        ("TOKEN", "${UNSET:-Zebra}"),
        ("TOKEN", "Zebra${UNSET}"),
        ("X", "${UNSET}:Zebra horse battery"),
    ],
)
def test_a_variable_that_may_be_a_secret_is_not_copied(here, capsys, name, value):
    plan = from_servers(s={"command": "x", "env": {name: value}})
    assert "zebra" not in ((here / "probe.toml").read_text() + str(capsys.readouterr())).lower()
    assert "{secret." in plan["children"]["s"]["env"][name]


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "Zebra"],
        ["--accessToken=Zebra horse"],
        ["--password", "-Zebra1"],
        ["-e", "DB_PASSWORD=Zebra"],
        ["--header", "Authorization: Bearer Zebra"],
        ["-H", "X-Api-Key:Zebra"],
        ["-u", "user:Zebra"],
        ["--config", '{"apiKey":"Zebra horse","a":1}'],
        ["redis://:Zebra@localhost"],
        ["Server=db;Password=Zebra;User=a"],
        ["-c", "tool --token 'Zebra horse' --fast"],
        ["ghp_" + "Zebra" * 8],
        ["Zebra9fK2aQ7mB4xT1cD8e"],
        ["eyJZebraZebra.eyJZebra.Zebra"],
    ],
    ids=lambda words: words[0][:16],
)
def test_an_argument_that_may_be_a_secret_is_not_copied(here, capsys, words):
    plan = init("--", "tool", *words)
    text = ((here / "probe.toml").read_text() + str(capsys.readouterr())).lower()
    assert "zebra" not in text and "horse" not in text
    assert plan["secrets"]


def test_a_value_known_as_a_secret_is_hidden_wherever_it_stands(here, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "exported-by-the-shell")
    first = {"command": "x", "args": ["a-plain-phrase", "exported-by-the-shell"]}
    plan = from_servers(a=first, b={"command": "x", "env": {"PASSWORD": "a-plain-phrase"}})
    assert plan["children"]["a"]["command"][2] == 'exec x "$PASSWORD" "$SERVICE_TOKEN"'
    assert plan["secrets"] == {"PASSWORD": {}, "SERVICE_TOKEN": {"from_env": "SERVICE_TOKEN"}}


def test_ordinary_settings_and_arguments_are_copied(here):
    env = {"NODE_ENV": "production", "AWS_REGION": "eu-central-1", "TOKEN_FILE": "/run/token"}
    env |= {"BASE": "https://example.invalid/v1", "STORE": "./data/a.json", "USE_AUTH": "true"}
    env |= {"DB": "notes.sqlite", "EMPTY_TOKEN": "", "BIND": "127.0.0.1:8080"}
    words = ["@modelcontextprotocol/server-memory@2026.8.31", "--max-tokens", "4096", "--no-auth"]
    words += ["stdio", "tests/test_auth.py::test_token", "-k", "test_password_reset_flow"]
    words += [f"git+https://example.invalid/a@{'0a1b' * 10}", "StreamableHttpServerTransport"]
    words += ["auth:test", "--key", "2,2"]
    plan = from_servers(s={"command": "x", "args": words, "env": env})
    assert (plan["children"]["s"]["env"], plan["children"]["s"]["command"][1:]) == (env, words)


@pytest.mark.confined
def test_the_written_plan_runs_with_a_made_up_secret_in_the_right_place(world):
    code = (
        "import sys; assert len(sys.argv[2]) == 43 and sys.argv[3:] == [\"it's\", '', sys.path[0]]"
    )
    script = world.write("tool.py", code)
    words = [sys.executable, "tool.py", "--api-key", VALUE, "it's", "", script.parent]
    assert world.cli("init", "--", *words).status == 0
    outcome = world.run("run", "probe.toml")
    assert outcome.status == 0, outcome


@pytest.mark.confined
def test_the_plan_of_a_configuration_shakes_hands_with_its_server(world):
    server = {"command": sys.executable, "env": {"API_KEY": VALUE}, "cwd": str(world.outside)}
    server["args"] = [str(TOP / "tests/probe/steps/quirky.py"), "stdio", "older", "greets"]
    server["env"]["PLANTED"] = VALUE
    world.write(".mcp.json", json.dumps({"mcpServers": {"notes": server}}))
    assert world.cli("init").status == 0
    assert world.run("run", "probe.toml").error == ("SECRET_LEAK", "child-readiness")


@pytest.mark.slow
@pytest.mark.confined
def test_a_real_configuration_runs_once_its_package_is_installed(world):
    (world.project / "node_modules").symlink_to(tool("mcp-servers") / "node_modules")
    world.env["PATH"] += os.pathsep + os.path.dirname(program("npx"))
    server = {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]}
    world.write(".mcp.json", json.dumps({"mcpServers": {"memory": server}}))
    assert "Install the package first" in world.cli("init").stderr
    outcome = world.run("run", "probe.toml")
    assert outcome.status == 0, outcome
