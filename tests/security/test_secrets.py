"""A known secret, wherever a child puts it."""

import pytest

from tests.support.plans import acting, allow, child, python, step

pytestmark = pytest.mark.confined

SECRET = "made-up/Secret+value=9f8e7d6c5b4a"
PRELUDE = "import base64, os, time, urllib.parse\nS = os.environb[b'TOKEN']\n"
PRELUDE += "os.chdir(os.environ['PROBE_ROOT'])\n"
LEAKS = {
    "stdout": ("os.write(1, S)", "output"),
    "stderr-hex": ("os.write(2, S.hex().encode())", "output"),
    "url": ("print(urllib.parse.quote_plus(S))", "output"),
    "base64-wrapped": ("os.write(1, base64.encodebytes(b'x' * 50 + S))", "output"),
    "dribbled": (
        "for n in range(0, len(S), 9): os.write(1, S[n:n + 9]); time.sleep(0.08)",
        "output",
    ),
    "file": ("open('f', 'wb').write(b'\\0' * (2**20 - 9) + S)", "file"),
    "closed-file": (
        "os.mkdir('d'); open('d/f', 'wb').write(S); os.chmod('d/f', 0); os.chmod('d', 0)",
        "file",
    ),
    "sparse-file": ("f = open('f', 'wb'); f.seek(2**40); f.write(S); f.close()", "file"),
    "name": ("open(S.hex(), 'w')", "file-name"),
    "path": ("os.makedirs(S)", "file-name"),
    "link-target": ("os.symlink(S, 'l')", "file-name"),
}


@pytest.mark.parametrize("way", LEAKS)
def test_a_leak_is_found_and_never_shown(unprivileged, way):
    code, place = LEAKS[way]
    command = ["python3", "-I", "-S", "-c", PRELUDE + code]
    outcome = unprivileged.run("run", "--secret", "TOKEN", "--", *command, env={"TOKEN": SECRET})
    assert [(f["code"], f.get("place")) for f in outcome.receipt["findings"]] == [
        ("SECRET_LEAK", place)
    ], outcome
    shown = outcome.stdout + outcome.stderr + outcome.report + unprivileged.receipt_file.read_text()
    assert SECRET[:9] not in shown
    assert SECRET[-9:] not in shown
    assert SECRET.encode().hex()[:20] not in shown
    assert ("[secret]" in outcome.stdout + outcome.stderr) == (place == "output")


def test_output_that_only_resembles_a_secret_passes_unchanged(world):
    script = 'test -n "$TOKEN" && printf "made-up/Se\\nmade-up"'
    outcome = world.run("run", "--secret", "TOKEN", "--", "sh", "-c", script, env={"TOKEN": SECRET})
    assert (outcome.status, outcome.stdout) == (0, "made-up/Se\nmade-up")


def test_a_generated_secret_is_tracked_and_allowances_are_narrow(world):
    actions = acting("attest:logs=logs", "release", "leak", "leak:work/token", "ready", "stay")
    plan = "[secrets.bearer]\n" + child("db", actions, sinks=["logs"], secrets=["bearer"])

    def places(*allowances):
        outcome = world.run_plan(plan + "".join(allow(secret_in=where) for where in allowances))
        return [finding["place"] for finding in outcome.receipt["findings"]]

    assert places() == ["output", "file"]
    assert places("db", "work/other") == ["file"]
    assert places("work/tok*") == ["output"]
    assert places("db", "{root}/work/token") == []


def test_a_file_with_a_secret_is_never_kept(world):
    code = "import os; open('token', 'w').write(os.environ['T'])"
    plan = 'keep = ["work/token"]\n[secrets.bearer]\n'
    plan += step(command=python(code), env={"T": "{secret.bearer}"}) + allow(secret_in="work/token")
    outcome = world.run_plan(plan, "--evidence", world.out / "kept")
    assert (outcome.codes, outcome.receipt["kept"]) == ({"SECRET_LEAK"}, [])
    assert not (world.out / "kept/work/token").exists()


@pytest.mark.parametrize(
    ("words", "env", "complaint"),
    [
        (["--", "true"], {}, "TOKEN is not set"),
        (["--", "true"], {"TOKEN": "short"}, "8 to"),
        (["--", "true"], {"TOKEN": "made-up-\udcff"}, "not UTF-8"),
        (["--", "echo", f"--key={SECRET}"], {"TOKEN": SECRET}, "every user could see"),
    ],
)
def test_a_secret_that_cannot_be_kept_is_refused(world, words, env, complaint):
    outcome = world.run("run", "--secret", "TOKEN", *words, env=env)
    assert (outcome.status, outcome.receipt) == (2, None)
    assert complaint in outcome.stderr
    assert SECRET not in outcome.stderr


def test_a_public_name_may_not_hold_a_secret(world):
    plan = '[secrets.key]\nfrom_env = "T"\n' + step(name="my-password1", command=["true"])
    outcome = world.run_plan(plan, env={"T": "password1"})
    assert (outcome.status, outcome.receipt) == (2, None)
