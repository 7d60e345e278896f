import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from probe.cli import main
from tests.support.needs import TOP, program, tool
from tests.support.plans import table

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
    assert (plan["name"], plan["strict"], "allow" in plan) == ("my-project", True, False)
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


OLDER_ZED = {"path": "node", "args": SERVER["args"], "env": SERVER["env"]}
OPENCODE = {"type": "local", "command": ["node", *SERVER["args"]], "environment": SERVER["env"]}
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
    "named list": json.dumps({"mcpServers": [SERVER | {"name": "notes"}]}),
    "codex": table("[mcp_servers.notes]", **SERVER),
    "codex on windows": table("[mcp_servers.notes]", **SERVER)
    .replace("\n", "\r\n")
    .encode("utf-16"),
    "gemini": json.dumps(
        {"mcp": {"excluded": ["b"]}, "mcpServers": {"notes": SERVER, "b": SERVER}}
    ),
    "zed": json.dumps({"context_servers": {"notes": SERVER, "b": {"source": "extension"}}}),
    "older zed": json.dumps({"context_servers": {"notes": {"command": OLDER_ZED}}}),
    "opencode": json.dumps({"mcp": {"notes": OPENCODE, "b": {"enabled": True}}}),
    "cline": json.dumps({"mcpServers": {"notes": {"transport": SERVER}}}),
    "amp": json.dumps({"amp.mcpServers": {"notes": SERVER}}),
    "workspace": json.dumps({"settings": {"mcp": {"servers": {"notes": SERVER}}}}),
    "container": json.dumps(
        {"customizations": {"vscode": {"mcp": {"servers": {"notes": SERVER}}}}}
    ),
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
        (wrapped(args=["a" * 120_000] * 9), "choose some with --server"),
        (wrapped(args=["a" * 140_000]), "limit of 128 KiB"),
        (wrapped(args=["a\0"]), "NUL"),
        ('{"mcpServers": {"a": {"command": "' + '\\"' * 50_000, "not valid JSON"),
        ('{"mcpServers": [{"name": "a"}, {"name": "a"}]}', "repeated"),
        ('{"statusLine": {"type": "command", "command": "x"}}', "names no server"),
        ('{"mcpServers": {}, "formatter": {"command": "x"}}', "names no server"),
        ("mcpServers:\n  - name: a", "YAML is not read"),
        ("[mcp_servers.a", "not valid TOML"),
        ("a." * 20_000 + "a = 1", "limit of 64 parts"),
        ("[mcp_servers]\n" + "#" * 2**20, "limit of 1 MiB"),
    ],
    ids=lambda text: text[:30],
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


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("API_KEY", "${API_KEY:-}", "#"),
        ("AUTHORIZATION", "Bearer Zebra", "Bearer #"),
        (
            "NOTIFY",
            "https://hooks.example.test/services/T0/madeUPefghIJKLmnop",
            "https://hooks.example.test/services/T0/#",
        ),
        ("JAVA_OPTS", "-Ddb.password=Ze,bra -Xmx1g", "-Ddb.password=# -Xmx1g"),
        ("EXTRA", "-Xmx1g -Dapi.key=Zebra -ea", "-Xmx1g -Dapi.key=# -ea"),
        ("DB", "Password=Zebra horse;User Id=a", "Password=#;User Id=a"),
        ("DB", "host=db password=Zebra dbname=a", "host=db password=# dbname=a"),
        ("DSN", "root:Zebra@tcp(db:3306)/a", "root:#@tcp(db:3306)/a"),
        ("URLS", "redis://:Zebra@a,redis://:Horse@b", "redis://:#@a,redis://:#@b"),
        (
            "HEADERS",
            '{"Authorization": "Bearer Zebra", "V": "2022-06-28"}',
            '{"Authorization": "Bearer #", "V": "2022-06-28"}',
        ),
        (
            "CONFIG",
            '{"auth": {"user": "a", "password": "Ze\\"bra"}, "n": 1}',
            '{"auth": {"user": "a", "password": "#"}, "n": 1}',
        ),
        ("CONFIG", '{"tokens": ["Zebra", "Horse"], "a": "b"}', '{"tokens": ["#", "#"], "a": "b"}'),
        (
            "CREDENTIALS",
            '{"type": "service_account", "x": "Zebra horse"}',
            '{"type": "service_account", "x": "#"}',
        ),
        ("HEADERS", '{"X-Key": "${UNSET}", "a": "b"}', '{"X-Key": "#", "a": "b"}'),
        ("CREDENTIALS", "/etc/app/account.json", "/etc/app/account.json"),
        ("TOKEN_URL", "https://example.invalid/token", "https://example.invalid/token"),
        ("AUTH", "${UNSET:-false}", "false"),
        ("DB_USER", "administrator", "administrator"),
        ("API_BASE", "api.example.org", "api.example.org"),
        ("MAX_BYTES", "104857600", "104857600"),
        ("SORT_KEY", "name", "name"),
    ],
)
def test_only_the_credential_in_a_value_becomes_a_secret(here, name, value, expected):
    plan = from_servers(s={"command": "x", "env": {name: value}})
    assert re.sub(r"\{secret\.\w+\}", "#", plan["children"]["s"]["env"][name]) == expected
    assert not any(plan["secrets"][key] for key in plan.get("secrets", ()) if key != "UNSET")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["-uroot", "-pzebra"], ["-uroot", "-p#"]),
        (["-u", "root", "-pzebra"], ["-u", "root", "-p#"]),
        (["https://example.invalid/webhooks/tree/documentation"], None),
        (["-pZebraPassw0rd"], ["-p#"]),
        (["-p", "ZebraPassw0rd"], ["-p", "#"]),
        (["-uadmin:Zebra"], ["-uadmin:#"]),
        (["--mysql", "root:Zebra@tcp(db:3306)/a"], ["--mysql", "root:#@tcp(db:3306)/a"]),
        (["jdbc:oracle:thin:a/Zebra@db:1521"], ["jdbc:oracle:thin:a/#@db:1521"]),
        (["Server=db;Pwd=Zebra;Uid=a"], ["Server=db;Pwd=#;Uid=a"]),
        (["-c", "TOKEN=Zebra tool --fast"], ["-c", "TOKEN=# tool --fast"]),
        (['--config={"key":"Zebra","a":1}'], ['--config={"key":"#","a":1}']),
        (["--key", "./a.pem", "--token=Zebra"], ["--key", "./a.pem", "--token=#"]),
        (["-u", "1000:1000", "-p8080:80", "-pretty", "npm:a@1.2", "a:1@sha256:0"], None),
    ],
    ids=lambda words: words and words[0][:16],
)
def test_only_the_credential_in_an_argument_becomes_a_secret(here, words, expected):
    """The plan's own command is run, with `#` as each secret's value."""
    plan = init("--", "printf", "%s\\n", *words)
    (step,) = plan["steps"]
    env = dict.fromkeys(step.get("env", ()), "#")
    printed = subprocess.run(step["command"], env=env, capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == (expected or words)
    allowed = [allow["secret_argument"] for allow in plan.get("allow", ())]
    assert allowed == (["command"] if expected else [])


def test_a_secret_in_an_argument_takes_no_variable_of_the_server(here, monkeypatch):
    monkeypatch.setenv("KEY", VALUE)
    server = {"command": "x", "args": ["--key", "Zebra", "${KEY}"], "env": {"KEY": "off"}}
    plan = from_servers(s=server)
    assert plan["secrets"] == {"KEY": {}, "KEY_2": {"from_env": "KEY"}}
    assert plan["children"]["s"]["command"][2] == 'exec x --key "$KEY_" "$KEY_2"'
    assert plan["children"]["s"]["env"]["KEY"] == "off"


def test_a_reference_to_the_servers_own_variable_is_left_to_the_server(here):
    words = ["--header", "Authorization:${AUTH}"]
    own = {"command": "x", "args": words, "env": {"AUTH": "Bearer Zebra"}}
    children = from_servers(a=own, b=own | {"env": {"AUTH": "${AUTH}"}})["children"]
    assert children["a"]["command"] == ["x", *words]
    assert children["b"]["command"][2] == 'exec x --header Authorization:"$AUTH_2"'


def test_a_password_that_is_a_common_word_does_not_cut_up_other_words(here):
    server = {"command": "mcp-postgres", "args": ["postgres://db"], "env": {"PASSWORD": "postgres"}}
    assert from_servers(s=server)["children"]["s"]["command"] == ["mcp-postgres", "postgres://db"]


def test_what_may_still_hold_a_secret_is_listed_without_its_value(here, capsys):
    plain = ["-y", "some-server", "--port", "8080", "/srv/data", "http://localhost:1/v1", "stdio"]
    odd = ["zebra", "--db=Zebra!", "https://example.invalid/?x=zebra"]
    env = {"LOG_LEVEL": "debug", "ODD": "zebra", "TOKEN": "Bearer Horse"}
    from_servers(a={"command": "npx", "args": plain + odd, "env": env}, b=SERVER)
    said = capsys.readouterr().err
    assert [line for line in said.splitlines() if "Review" in line] == [
        "  a: Review what was copied and may still hold a secret: "
        "argument 8, argument 9 (--db), argument 10, env.ODD."
    ]
    assert "zebra" not in said.lower()
    assert "## Review what was copied" in (here / "probe.toml").read_text()


@pytest.mark.parametrize(
    ("file", "script"),
    [
        (".gemini/settings.json", "echo info info"),
        (".mcp.json", "echo $LEVEL info"),
        (".codex/config.toml", "echo $LEVEL ${LEVEL}"),
    ],
)
def test_each_client_fills_in_its_own_kind_of_reference(here, monkeypatch, file, script):
    monkeypatch.setenv("LEVEL", "info")
    server = {"command": "sh", "args": ["-c", "echo $LEVEL ${LEVEL}"], "env": {"A": "$NOTES_TOKEN"}}
    toml, text = table("[mcp_servers.s]", **server), json.dumps({"mcpServers": {"s": server}})
    (here / file).parent.mkdir(exist_ok=True)
    (here / file).write_text(toml if file.endswith(".toml") else text)
    child = init(file)["children"]["s"]
    assert (child["command"][2], child["cwd"]) == (script, "{plan_dir}")
    assert child["env"] == {"A": "{secret.NOTES_TOKEN}"}


def test_opencode_has_references_of_its_own(here):
    env = {"A": "{env:NOTES_TOKEN}", "B": "{file:~/.secrets/notes}"}
    (here / "opencode.json").write_text(json.dumps({"mcp": {"s": OPENCODE | {"environment": env}}}))
    plan = init("opencode.json")
    assert plan["secrets"] == {"NOTES_TOKEN": {"from_env": "NOTES_TOKEN"}, "NOTES": {}}


def test_a_users_own_settings_start_servers_here_with_forwarded_variables(here, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    file = Path.home() / ".codex/config.toml"
    file.parent.mkdir(parents=True)
    file.write_text(table("[mcp_servers.s]", command="x", env_vars=["REGION", "UNSET", "API_KEY"]))
    child = init(str(file))["children"]["s"]
    assert child["env"] == {"REGION": "north", "API_KEY": "{secret.API_KEY}"}
    assert child["cwd"] == "{plan_dir}"


def test_an_editors_variables_and_inputs_are_filled_in(here, capsys):
    inputs = [{"id": "dir", "default": "my own notes"}, {"id": "size", "options": ["big", "small"]}]
    inputs += [{"id": "asked"}, {"id": "word", "password": True, "default": "Zebra"}]
    words = ["${workspaceFolder}${/}s.py", "${workspaceFolderBasename}", "a${pathSeparator}b"]
    words += ["${input:dir}", "${input:size}", "${input:asked}", "${file}", "${DATA_DIR}/a"]
    server = {"command": "x", "args": words, "env": {"A": "${input:word}"}}
    (here / ".mcp.json").write_text(json.dumps({"inputs": inputs, "servers": {"s": server}}))
    plan = init()
    assert plan["children"]["s"]["command"][1:] == [
        *("{plan_dir}/s.py", "my project", "a/b", "my own notes", "big"),
        *("{var.ASKED}", "{var.FILE}", "{var.DATA_DIR}/a"),
    ]
    assert (plan["secrets"], plan["children"]["s"]["env"]) == ({"WORD": {}}, {"A": "{secret.WORD}"})
    said = capsys.readouterr()
    assert "--var: ASKED, FILE, DATA_DIR" in said.err and "no value for ASKED" in said.out


def test_the_servers_of_this_project_are_read_and_those_of_others_named(here, capsys):
    def servers(**commands):
        return {"mcpServers": {name: {"command": word} for name, word in commands.items()}}

    projects = {str(here): servers(b="mine"), "/srv/other": servers(b="theirs", c="theirs")}
    Path("user.json").write_text(json.dumps(servers(a="all", b="all") | {"projects": projects}))
    children = init("user.json")["children"]
    assert {name: c["command"] for name, c in children.items()} == {"a": ["all"], "b": ["mine"]}
    assert "c is left out: it belongs to another project" in capsys.readouterr().err
    named = init("user.json", "--server", "b", "--server", "c", "-o", "c.toml", plan="c.toml")
    folders = {name: child["cwd"] for name, child in named["children"].items()}
    assert folders == {"b": "{plan_dir}", "c": "/srv/other"}


@pytest.mark.confined
def test_the_written_plan_runs_with_a_made_up_secret_in_the_right_place(world):
    code = (
        "import sys; assert len(sys.argv[2]) == 43 and sys.argv[3:] == [\"it's\", '', sys.path[0]]"
    )
    script = world.write("tool.py", code)
    words = [sys.executable, "tool.py", "--api-key", VALUE, "it's", "", script.parent]
    assert world.cli("init", "--", *words).status == 0
    outcome = world.run("run", "probe.toml")
    assert outcome.status == 0 and "warnings" not in outcome.receipt, outcome
    plan = world.project / "probe.toml"
    plan.write_text(plan.read_text().partition("\n[[allow]]")[0])
    assert world.run("run", "probe.toml").codes == {"SECRET_IN_ARGUMENTS"}


@pytest.mark.confined
def test_the_plan_of_a_configuration_shakes_hands_with_its_server(world):
    server = {"command": sys.executable, "env": {"API_KEY": VALUE}, "cwd": str(world.outside)}
    server["args"] = [str(TOP / "tests/support/servers/quirky.py"), "stdio", "older", "greets"]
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
    assert "Run `genesis-probe fetch`" in world.cli("init").stderr
    outcome = world.run("run", "probe.toml")
    assert outcome.status == 0, outcome
