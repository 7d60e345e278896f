"""A bad plan or flag gives exit 2 and one message that names the cause, and starts nothing."""

import codecs
import os

import pytest

from probe.plan.binding import bind
from probe.plan.load import load
from receipts.errors import InputError
from tests.support.plans import allow, child, step, table

HEAD = 'version = 1\nname = "t"\n'
TRUE = ["true"]
STEP = step(name="s", command=TRUE)
SECRET = "[secrets.k]\n"
BAD = [
    (child("db", TRUE, sink=["a"]), "[children.db]: unknown key `sink`; the nearest is `sinks`"),
    ("protec = []\n" + STEP, "the top level: unknown key `protec`; the nearest is `protect`"),
    (STEP + step(comand=TRUE), "[steps #2]: unknown key `comand`"),
    (child("db", TRUE, ready={"lisen": True}), "[children.db.ready]: unknown key `lisen`"),
    (child("db", "true"), "[children.db]: `command`: expected a list, got text"),
    (child("db", []), "[children.db]: `command`"),
    (child("db", [""]), "`command` starts with an empty word"),
    (child("db", ["a\0"]), "`command` holds a NUL"),
    (child("db", TRUE, env={"PORT": 1}), "[children.db.env]: `PORT` must be text"),
    (child("db", TRUE, env={"PROBE_ROOT": "/"}), "`env` cannot set 'PROBE_ROOT'"),
    ('[children]\ncommand = ["true"]\n', "must be a table, as in [children.command]"),
    ("[children.db]\n", "[children.db]: the key `command` is missing"),
    (child('"a b"', TRUE), "the name `a b` must be"),
    (child("db", TRUE, sinks=[]), "`sinks` must list each role once"),
    (child("db", TRUE, sinks=["a", "a"]), "`sinks` must list each role once"),
    (child("db", TRUE, sinks=["a"], ready={"exit": True}), "`ready` does not go with `sinks`"),
    (child("db", TRUE, ready={}), "`ready` needs one of"),
    (child("db", TRUE, ready={"log": "("}), "`ready.log` is not a regular expression"),
    (SECRET + child("db", ["x", "{secret.k}"]), "`command` is visible to every user"),
    (SECRET + step(command=["x", "{secret.k}"]), "`command` is visible to every user"),
    (
        SECRET + child("db", TRUE, sinks=["a"], env={"K": "{secret.k}"}),
        "`env` cannot hold {secret.k}",
    ),
    (SECRET + child("db", TRUE, secrets=["k"]), "`secrets` go in a release"),
    (child("db", TRUE, sinks=["a"], secrets=["k"]), "`secrets` names 'k'"),
    (child("a", TRUE) + child("b", ["x", "{port.a}"], sinks=["a"]), "starts before {port.a}"),
    (child("db", TRUE, needs=["bd"]), "`needs` names 'bd'"),
    (child("a", TRUE, needs=["b"]) + child("b", TRUE, needs=["a"]), "`needs` goes in a circle"),
    (child("db", ["x", "{plandir}"]), "cannot use {plandir}; the nearest is `plan_dir`"),
    (child("db", TRUE, mcp="http://192.0.2.1:80/mcp"), "`mcp` must be a loopback URL"),
    (child("db", TRUE, mcp="http://127.0.0.1:80@192.0.2.1/"), "`mcp` must be a loopback URL"),
    (step(http="http://127.0.0.999:80/"), "`http` must be a loopback URL"),
    (child("db", TRUE, expect_files=["../x"]), "`expect_files` needs a path relative"),
    ("".join(child(f"c{n}", TRUE) for n in range(65)), "limit of 64 children"),
    ("", "nothing to run"),
    (step(name="s"), "a step needs exactly one of"),
    (step(command=TRUE, call="x"), "`call` does not go with `command`"),
    (step(name="é", command=TRUE), "`name`: expected 1 to 64 letters, digits, `_`, `.` or `-`"),
    (STEP + STEP, "the `name` s is taken"),
    (child("db", TRUE) + step(mcp="db", call="x"), "`mcp` names 'db'"),
    (child("db", TRUE, mcp="stdio") + step(mcp="db"), "needs `tools`, `call` or"),
    (child("db", TRUE, mcp="stdio") + step(mcp="db", expect_refusal=True), "is a URL"),
    (step(command=TRUE, expect={}), "an empty `expect`"),
    (STEP + table("[[allow]]", linger="s"), "the key `reason` is missing"),
    (STEP + table("[[allow]]", linger="s", reason="see /srv/x"), "cannot hold an absolute path"),
    (STEP + table("[[allow]]", linger="s", reason="a\nb"), "printable"),
    (STEP + table("[[allow]]", linger="s", reason="x" * 201), "`reason`"),
    (STEP + allow(linger="s", unobserved="s"), "exactly one of"),
    (STEP + allow(linger="t"), "`linger` names 't'"),
    (STEP + allow(connect="https://example.invalid"), "a host name such as"),
    (STEP + allow(write="missing"), "does not exist"),
    (STEP + allow(write="{plan_dir}/.."), "overlaps the receipt store"),
    (
        'protect = ["../outside/state"]\n' + STEP + allow(write="../outside"),
        "overlaps a protected path",
    ),
    (STEP + allow(write="keys"), "overlaps a key"),
    (STEP + table("[[fixtures]]", to="work/x"), "exactly one of `from` and `text`"),
    (STEP + table("[[fixtures]]", to="/x", text=""), "`to` needs a path relative"),
    (STEP + table("[[fixtures]]", to="a", **{"from": "none"}), "does not exist"),
    (STEP + table("[[fixtures]]", to="a", **{"from": "keys"}), "would copy a key"),
    (STEP + "".join(table("[[fixtures]]", to=to, text="") for to in ("a", "a/b")), "overlap"),
    (
        child("db", TRUE, expect_files=["work/*"]) + table("[[fixtures]]", to="work/a", text=""),
        "before anything ran",
    ),
    ('protect = ["~no-such-user/x"]\n' + STEP, "names no folder"),
    ('vars = { a = "\\u0000" }\n' + STEP, "[vars]: a value holds a NUL"),
    (STEP + table("[[fixtures]]", to=".probe/0", text=""), "keeps for itself"),
    ('keep = ["./report.xml"]\n' + STEP, "needs a path relative to the root"),
    ("x = " + "[" * 5000, "nested too deeply"),
    ("#" * 2**20, "limit of 1 MiB"),
    ("[children", "not valid TOML"),
    ("strict =\xa0true\n" + STEP, "line 3, column 9); replace the no-break spaces"),
]


@pytest.mark.parametrize(("text", "complaint"), BAD, ids=[complaint for _, complaint in BAD])
def test_each_rule(world, text, complaint):
    key = world.write("keys/ci.key", "")
    with pytest.raises(InputError) as refusal:
        bind(load(world.write("plan.toml", HEAD + text)), str(world.store), [str(key)])
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["bad.toml"], "bad.toml: [children.db]: unknown key `sink`"),
        (["future.toml"], "`version`"),
        (["none.toml"], "cannot read none.toml"),
        (["."], "cannot read ."),
        ([], "name one plan"),
        (["pytest", "tests"], "after `--`"),
        (["good.toml", "--", "true"], "not both"),
        (["good.toml", "--env", "A=b"], "--env goes only"),
        (["--protect", "", "--", "true"], "--protect was given an empty name"),
        (["good.toml", "--receipt", "r.json", "--private-report", "r.intoto.json"], "overwrite"),
        (["--env", "UNSET", "--", "true"], "not set"),
        (["good.toml", "--receipt", "none/r.json"], "its folder does not exist"),
        (["good.toml", "--receipt", "good.toml"], "would overwrite"),
        (["good.toml", "--receipt", "/dev/null"], "not a regular file"),
        (["good.toml", "--evidence", "."], "not empty"),
        (["good.toml", "--sign", "good.toml"], "good.toml"),
    ],
)
def test_the_command_refuses_and_changes_nothing(world, words, complaint):
    world.write("good.toml", HEAD + STEP)
    world.write("bad.toml", HEAD + child("db", TRUE, sink=[]))
    world.write("future.toml", 'version = 2\nname = "t"\n')
    outcome = world.cli("run", *words)
    assert (outcome.status, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1), outcome
    assert complaint in outcome.stderr
    assert os.listdir(world.store) == os.listdir(world.tmp) == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["bom", "crlf", "utf-16"],
)
def test_a_plan_runs_however_it_was_saved(world, save):
    (world.project / "plan.toml").write_bytes(save(HEAD + STEP + allow(unobserved="s")))
    assert world.cli("run", "plan.toml").status == 0
