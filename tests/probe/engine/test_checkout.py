import subprocess

import orjson

from tests.support.plans import allow, step


def test_a_receipt_names_the_commit_and_whether_it_was_clean(world):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *words]
        return subprocess.check_output(command, cwd=world.project, env=world.env, text=True).strip()

    def versions():
        outputs = ["--receipt", "r.json", "--private-report", "report.txt"]
        assert world.cli("run", "plan.toml", *outputs).status == 0
        text = (world.project / "r.json").read_bytes()
        found = orjson.loads(text)["versions"]
        return found["commit"], found["clean"]

    plan = step(name="s", command=["true"]) + allow(unobserved="s")
    world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    assert versions() == (None, None)
    git("init", "-q")
    assert versions() == (None, None)
    git("add", "plan.toml")
    git("commit", "-qm", "Plan")
    world.write(".r.json.0.partial", "")
    assert versions() == (git("rev-parse", "HEAD"), True)
    assert world.cli("run", "plan.toml").status == 0
    extra = world.write("new.py", "")
    assert versions()[1] is False
    extra.unlink()
    world.write("plan.toml", f'version = 1\nname = "u"\n{plan}')
    assert versions()[1] is False


def test_a_git_that_does_not_answer_in_time_leaves_the_commit_unknown(world):
    world.write(".git", "")
    world.write("git", "#!/bin/sh\nwhile kill -0 $PPID; do sleep 0.05; done").chmod(0o755)
    plan = step(name="s", command=["true"]) + allow(unobserved="s")
    path = f"{world.project}:{world.env['PATH']}"
    outcome = world.run_plan(plan, "--timeout", "0.5", env={"PATH": path})
    assert outcome.receipt["versions"]["commit"] is None
    assert "UNEXPECTED_FAILURE" not in outcome.codes, outcome
