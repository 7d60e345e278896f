import json

import pytest

from probe.fetch.launch import Unsupported, parse
from probe.fetch.ranges import npm_allows, python_allows
from tests.support.needs import SERVERS


def read(command, cwd="/p"):
    return parse(command.split(), cwd)


@pytest.mark.parametrize(
    "command",
    ["", "node s.js", "npm run x", "npm", "uv sync", "uv tool list", "pipx list", "./npx.sh a"],
)
def test_other_commands_are_local(command):
    assert read(command) is None


@pytest.mark.parametrize(
    ("command", "specs", "program", "arguments"),
    [
        ("npx -y @s/a@latest --port 1", "@s/a@latest", "", "--port 1"),
        ("/usr/bin/npx --yes -- a@^1 -y -- b", "a@^1", "", "-y -- b"),
        ("npx -p a --package=b@1 --loglevel error c -p d", "a b@1", "c", "-p d"),
        ("npx file:../a.tgz", "/a.tgz", "", ""),
        ("npm exec --yes -- a --flag", "a", "", "--flag"),
        ("npm -s x c -p a one -- --two", "a", "c", "one --two"),
        ("uvx a@1.2 --from b", "a==1.2", "", "--from b"),
        ("uvx a[x,y]@latest", "a[x,y]", "", ""),
        ("uvx --from a==1 --with b>=1,<2,c[x,y] -wd e f", "a==1 b>=1,<2 c[x,y] d", "e", "f"),
        ("uvx --with a python@3.12 -m a", "a", "python", "-m a"),
        ("uv -q tool run --from . a", "/p", "a", ""),
        ("uv run --with a s.py -v", "a", "/p/s.py", "-v"),
        ("uv --directory d run --frozen s.py", "", "/p/d/s.py", ""),
        ("uv run --script s", "", "/p/s", ""),
        ("uv run -m a.b -m c", "", "a.b", "-m c"),
        ("pipx run --spec a==1 b --spec c", "a==1", "b", "--spec c"),
        ("pipx run s.py a", "", "/p/s.py", "a"),
        ("npx a --key {secret.X} {root}", "a", "", "--key {secret.X} {root}"),
    ],
)
def test_a_command_is_split(command, specs, program, arguments):
    launch = read(command)
    assert (launch.specs, launch.command) == (tuple(specs.split()), program)
    assert launch.arguments == arguments.split()


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("npx -c hidden", "`npx -c` is not supported"),
        ("npx -khidden a", "`npx -k` is not supported"),
        ("npx --registry=http://u:hidden@r.test a", "your own settings"),
        ("npm exec a --key=hidden", "`npm exec --key` is not supported"),
        ("uv run --env-file hidden a", "--env-file"),
        ("uv run http://r.test/hidden.py", "a script at a URL"),
        ("uvx --from", "nothing to run"),
        ("npm exec", "nothing to run"),
        ("npx -p --prefix=hidden a", "begins with a dash"),
        ("uvx --with=a,,b c", "is empty"),
        ("uvx --from git+http://{secret.X}@r.test a", "{secret.X}"),
        ("npx a@{var.V}", "{var.V}"),
    ],
)
def test_what_cannot_be_fetched_is_refused_without_its_values(command, reason):
    with pytest.raises(Unsupported) as refused:
        read(command)
    assert reason in str(refused.value) and "hidden" not in str(refused.value)


def test_an_empty_word_is_nothing_to_run():
    with pytest.raises(Unsupported, match="nothing to run"):
        parse(["uv", "run", ""], "/p")


def test_a_launch_shows_no_secret_or_control_character():
    assert read("uvx --from git+http://u:hidden@r.test/a?t=hidden a").label == "git+http://r.test/a"
    assert read("npx a\x1b[2J").label == "a\\x1b[2J"
    assert "hidden" not in repr(read("npx a --key hidden"))


def test_keys_are_equal_only_for_the_same_install():
    alike = [
        ["npx -y a one", "npm exec a -- two", "npx -p a b"],
        ["npx a@1"],
        ["uvx a@1", "uvx --from a==1 b", "pipx run a==1"],
        ["uvx a", "uvx a@latest"],
        ["uvx -p 3.12 a"],
        ["uvx --with b a"],
        ["uv run a", "uv run --project /p -m b"],
        ["uv run --extra x a"],
        ["uv run --directory q a"],
        ["uv run s.py"],
    ]
    keys = [{read(command).key for command in commands} for commands in alike]
    assert all(len(same) == 1 for same in keys) and len(set().union(*keys)) == len(alike)


def test_the_popular_servers_are_all_read():
    servers = json.loads((SERVERS / "popular.json").read_text())["mcpServers"].values()
    launches = [parse([each["command"], *each["args"]], "/p") for each in servers]
    assert len({launch.key for launch in launches}) == len(servers) > 10


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        ("1.2.3", "1.2.3", "1.2.4 1.2.3-rc.1"),
        ("1.2.3-rc.1", "1.2.3-rc.1", "1.2.3"),
        ("^1.2.3", "1.2.3 1.9.0", "1.2.2 2.0.0 1.3.0-rc.1"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("^0.0.3", "0.0.3", "0.0.4"),
        ("~1.2", "1.2.9", "1.3.0"),
        ("1.x", "1.10.0", "2.0.0"),
        ("*", "0.0.1", "1.0.0-rc.1"),
        (">1 <= 2.1", "2.0.0 2.1.9", "1.9.0 2.2.0"),
        ("1 - 2 || 5", "2.9.0 5.0.0", "3.0.0"),
        ("latest", "", "1.0.0"),
    ],
)
def test_npm_ranges(wanted, inside, outside):
    versions = f"{inside} {outside}".split()
    assert [each for each in versions if npm_allows(wanted, each)] == inside.split()


def test_python_ranges():
    inside = ["", "3.11", ">=3.10, <4", "~=3.9", "==3.11.*", "!=3.12.*", ">3.11"]
    outside = ["3.1", ">=3.12", ">=3.9,<3.11", "~=3.9.1", "~=3.12", "!=3.11.*", "pypy"]
    assert [each for each in inside + outside if python_allows(each, (3, 11, 2))] == inside
