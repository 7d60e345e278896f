"""`--allow`, `--var` and `--strict`, and what is said when a command line is wrong."""

import hashlib
import resource
import sys

import pytest

import probe
from tests.support.plans import python, step, table

OLDER = '{"schema": "genesis-probe.receipt/1"}'
GREETING = '[vars]\nword = "hello"\n' + step(command=["echo", "{var.word}"], expect="goodbye")


@pytest.mark.confined
def test_an_allowance_from_the_command_line_starts_at_the_working_folder(world):
    plan = world.out / "plan.toml"
    command = ["sh", "-c", f"echo > {world.project}/a-$$; echo > {world.outside}/cache; true"]
    plan.write_text(f'version = 1\nname = "t"\n{step(command=command)}')
    outcome = world.run("run", plan, "--allow", "attempt=./a-*", "--allow=attempt=*/cache")
    assert (outcome.status, list(world.project.iterdir())) == (0, []), outcome
    given = {"kind": "attempt", "reason": "given with --allow", "used": True}
    assert outcome.receipt["allowances"] == [given, given]


@pytest.mark.parametrize("verb", [["rehearse"], ["live", "start", "--bearer-file", "token"]])
def test_the_bundled_stack_takes_the_same_flags(world, verb):
    runner = world.start(*verb, "--strict", "--allow", "linger=bridge")
    if verb[0] == "live":
        assert world.cli("live", "status", "--wait", "100").status == 0
        world.cli("live", "abort")
    receipt = world.finish(runner).receipt
    assert (receipt["strict"], receipt["allowances"][-1]["reason"]) == (True, "given with --allow")


@pytest.mark.confined
def test_a_variable_is_replaced_and_the_receipt_says_that_the_digest_does_not_cover_it(world):
    assert world.run_plan(GREETING).status == 1
    outcome = world.run_plan(GREETING, "--var", "word=goodbye=yes")
    assert (outcome.status, outcome.receipt["givenVars"]) == (0, ["word"]), outcome
    assert "goodbye" not in world.receipt_file.read_text()
    assert "--var replaced word" in world.cli("receipts", "show").stdout


@pytest.mark.confined
@pytest.mark.parametrize(
    ("flags", "status"),
    [((), 0), (("--var", "word=x"), 1), (("--allow", "linger=step-1"), 1), (("--workspace",), 1)],
)
def test_a_changed_plan_is_not_accepted_under_its_digest(world, flags, status):
    world.run_plan('[vars]\nword = ""\n' + step(command=["true"]), *flags)
    digest = hashlib.sha256((world.project / "plan.toml").read_bytes()).hexdigest()
    accept = ["receipts", "accept", "--policy", "isolation", f"receipt={world.receipt_file}"]
    assert world.cli(*accept).status == 0
    assert world.cli(*accept, "--plan-sha256", digest).status == status


@pytest.mark.confined
@pytest.mark.parametrize(("flag", "status"), [("--workspace", 0), ("--share=../outside", 1)])
def test_a_plan_with_a_workspace_is_changed_only_by_sharing_more(world, flag, status):
    assert world.run_plan("[workspace]\n" + step(command=["true"]), flag).status == 0
    digest = hashlib.sha256((world.project / "plan.toml").read_bytes()).hexdigest()
    accept = ["receipts", "accept", "--policy", "isolation", f"receipt={world.receipt_file}"]
    assert world.cli(*accept, "--plan-sha256", digest).status == status


@pytest.mark.confined
@pytest.mark.parametrize(("line", "status"), [("true", 0), ("echo > OUT/absent/f; true", 1)])
def test_accept_can_demand_that_there_is_no_warning(world, line, status):
    world.run("run", "--", "sh", "-c", line.replace("OUT", str(world.outside)))
    accept = ["receipts", "accept", "--policy", "isolation", f"receipt={world.receipt_file}"]
    assert (world.cli(*accept).status, world.cli(*accept, "--no-warnings").status) == (0, status)


@pytest.mark.confined
def test_python_takes_the_same_settings(world):
    plan = world.write("p.toml", f'version = 1\nname = "t"\n{GREETING}')
    for allow in ({"linger": "step-1"}, ["linger=step-1"], [("linger", "step-1")]):
        receipt = probe.run(
            plan, vars={"word": "goodbye"}, allow=allow, strict=True, environ=world.env
        )
        assert (receipt.status, receipt.strict, receipt.warnings) == ("success", True, [])
        assert [allowance.kind for allowance in receipt.allowances] == ["linger"]
    with pytest.raises(TypeError, match="not a string"):
        probe.run(plan, allow="linger=step-1")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "PLAN", "--allow", "atempt=/x"], "the nearest is `attempt`"),
        (["run", "PLAN", "--allow", "/x"], "takes a name and a value"),
        (["run", "PLAN", "--allow", "write="], "empty value"),
        (["run", "PLAN", "--allow", "write=absent"], "--allow: `write` names"),
        (["run", "PLAN", "--allow", "linger=nobody"], "--allow: `linger` names 'nobody'"),
        (["run", "PLAN", "--allow", "connect=example.test/a"], "a host name such as"),
        (["run", "PLAN", "--var", "wort=x"], "the nearest is `word`"),
        (["run", "--var", "a=b", "--", "true"], "--var goes only with a plan"),
        (["rehearse", "--var", "app=bigdata"], "takes that from --app"),
        (["run", "pytest", "-q"], "a command goes after `--`"),
        (["run", "true"], "run -- true"),
        (["run", "--"], "put a command after `--`"),
        (["run", "PLAN", "--plan-sha256", "abc"], "takes 64 hex digits"),
        (["run", "PLAN", "--timeout", "0"], "give seconds above 0"),
    ],
)
def test_a_wrong_command_line_is_explained_and_an_older_receipt_is_disowned(world, words, said):
    plan = world.write("p.toml", f'version = 1\nname = "t"\n{GREETING}')
    older = world.write("older.json", OLDER)
    words = [words[0], "--receipt", older, *(plan if w == "PLAN" else w for w in words[1:])]
    outcome = world.cli(*words)
    assert (outcome.status, older.read_text()) == (2, OLDER)
    assert said in outcome.stderr and "it holds an older run's receipt" in outcome.stderr
    older.unlink()
    assert "older run's" not in world.cli(*words).stderr


@pytest.mark.confined
def test_a_long_name_of_plain_words_gives_a_sound_receipt(world):
    name = "getAllUsersByIdAndOrgNameForTheNewTeamList"
    assert world.run_plan(step(name=name, command=["true"])).status == 0


RANDOM = "q7Zk2LmX9vTb4RcW8nYd3HsF6jPg1KaE5uBo0NiV-xM"


@pytest.mark.parametrize(
    "plan",
    [
        step(name=RANDOM, command=["true"]),
        table("[children.c]", command=["true"], sinks=[RANDOM]),
        f'keep = ["work/{RANDOM}"]\n' + step(command=["true"]),
    ],
)
def test_a_name_that_the_verifier_would_take_for_a_credential_is_refused(world, plan):
    outcome = world.run_plan(plan)
    assert (outcome.status, outcome.receipt) == (2, None)
    assert "looks like a bearer" in outcome.stderr and RANDOM not in outcome.stderr


@pytest.mark.confined
def test_a_fixture_is_utf_8_in_any_locale(world):
    plan = table("[[fixtures]]", text="caf\xe9", to="work/a")
    plan += step(command=python("assert open('a', 'rb').read() == b'caf\\xc3\\xa9'"))
    (world.project / "p.toml").write_text(f'version = 1\nname = "t"\n{plan}', "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    outcome = world.run("run", "p.toml", env=ascii_only)
    assert outcome.status == 0, outcome


@pytest.mark.parametrize(("limits", "status"), [((12, 12), 2), ((12, 1024), 0), ((32, 32), 0)])
@pytest.mark.confined
def test_few_descriptors(world, limits, status):
    outcome = world.run(
        "run", "--", "true", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    )
    assert outcome.status == status and "Traceback" not in outcome.stderr, outcome
    assert ("ulimit -n" in outcome.stderr) == bool(status)


@pytest.mark.confined
@pytest.mark.parametrize("words", [["run", "--", "true"], ["rehearse"], ["doctor"], ["gc"]])
def test_a_user_with_no_home_at_all(world, words):
    """Python is made to believe that the password database lacks this user."""
    code = "import pwd, sys; from probe.cli import main\n"
    code += "def nobody(_): raise KeyError\npwd.getpwuid = nobody; sys.exit(main())"
    del world.env["HOME"]
    kept = world.finish(world.spawn([sys.executable, "-c", code, *words]))
    assert kept.status == 0 or (kept.status == 2 and "set HOME" in kept.stderr), kept
    assert kept.status == 0 or words[0] != "run"
    del world.env["GENESIS_PROBE_STORE"]
    outcome = world.finish(world.spawn([sys.executable, "-c", code, *words]))
    assert outcome.status in (2, 3) and "Traceback" not in outcome.stderr, outcome
    assert "GENESIS_PROBE_STORE" in outcome.stdout + outcome.stderr
    assert list(world.project.iterdir()) == []


@pytest.mark.parametrize("where", ["probe.warden.stopping.stop", "probe.root.layout.furnish"])
def test_a_bug_in_the_warden_is_named_without_its_text(world, where):
    module, _, name = where.rpartition(".")
    code = f"import sys, {module} as m; from probe.cli import main\n"
    code += (
        f"def bug(*_): raise ZeroDivisionError('private words')\nm.{name} = bug; sys.exit(main())"
    )
    plan = world.write("p.toml", f'version = 1\nname = "t"\n{step(name="s", command=["true"])}')
    words = ["run", plan, "--allow", "unobserved=s", "--private-report", world.report_file]
    outcome = world.finish(world.spawn([sys.executable, "-c", code, *words]))
    assert outcome.status == 1 and "private words" not in outcome.report + outcome.stderr
    assert "warden failed with ZeroDivisionError in probe.warden.server, line" in outcome.report
    assert world.roots() == []
