"""A known secret, wherever a child puts it."""

import re
import signal
import time

import pytest

from tests.support.plans import acting, allow, child, python, step
from tests.support.world import eventually

pytestmark = pytest.mark.confined

SECRET = "made-up/Secret+value=9f8e7d6c5b4a"
PRELUDE = "import base64, gzip, os, sqlite3, time, urllib.parse\nS = os.environb[b'TOKEN']\n"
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
    "utf-16": ("open('f', 'w', encoding='utf-16').write(S.decode())", "file"),
    "gzip": ("open('f', 'wb').write(gzip.compress(S * 9))", "file"),
    "sqlite-page": (
        "d = sqlite3.connect('f'); d.execute('create table t(x)')\n"
        "d.execute('insert into t values (?)', [b'x' * 1890 + S + b'y' * 4075]); d.commit()\n"
        "assert S not in open('f', 'rb').read()",
        "file",
    ),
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


def test_wide_output_is_masked_on_the_screen_and_in_the_report(world):
    code = "import os; os.write(1, f'token={os.environ[\"T\"]}.'.encode('utf-16-le'))"
    env = {"T": SECRET}
    outcome = world.run("run", "--secret", "T", "--", "python3", "-c", code, env=env)
    assert outcome.codes == {"SECRET_LEAK"}, outcome
    assert outcome.stdout.encode().decode("utf-16-le") == "token=[secret]."
    plan = '[secrets.key]\nfrom_env = "T"\n' + step(command=python(code), env={"T": "{secret.key}"})
    report = world.run_plan(plan, env=env).report
    assert "[secret]" in re.sub(r"\0|\\x00|\\u0000|\ufffd", "", report), report


def test_a_secret_in_gzipped_output_is_found(world):
    script = 'echo "$T $T $T" | gzip'
    outcome = world.run("run", "--secret", "T", "--", "sh", "-c", script, env={"T": SECRET})
    assert [(f["code"], f["place"]) for f in outcome.receipt["findings"]] == [
        ("SECRET_LEAK", "output")
    ]


def test_a_file_that_cannot_be_opened_warns_and_leaves_the_root_only_if_allowed(world):
    zstd = bytes.fromhex("28b52ffd045819000068690a343d5092")
    plan = 'keep = ["work/a"]\n[secrets.bearer]\n'
    plan += step(command=python(f"open('a', 'wb').write({zstd!r})"))

    outcome = world.run_plan(plan)
    warnings = [(warning["code"], warning["place"]) for warning in outcome.receipt["warnings"]]
    assert (outcome.status, warnings) == (0, [("SECRET_SCAN_INCOMPLETE", "file")]), outcome
    assert "zstd" in outcome.report
    assert "work/a" in outcome.report
    assert len(outcome.receipt["kept"]) == 1
    assert world.run_plan(plan, "--strict").codes == {"SECRET_SCAN_INCOMPLETE"}

    outcome = world.run_plan(plan, "--evidence", world.out / "kept")
    assert (outcome.receipt["kept"], "was not kept" in outcome.report) == ([], True)
    assert not (world.out / "kept/work/a").exists()

    plan += allow(secret_in="work/*")
    outcome = world.run_plan(plan, "--strict", "--evidence", world.out / "kept")
    assert outcome.status == 0, outcome
    assert (world.out / "kept/work/a").read_bytes() == zstd


def keeping_sparse(size):
    script = f"echo small > a; truncate -s {size} b"
    return 'keep = ["work/a", "work/b"]\n' + step(command=["sh", "-c", script])


@pytest.mark.parametrize("size", ["50G", "4G"])
def test_kept_files_past_the_limit_are_refused(world, size):
    outcome = world.run_plan(keeping_sparse(size), "--evidence", world.out / "kept")
    assert outcome.codes == {"EXPECTED_FILE_MISSING"}
    assert "at most 4 GiB" in outcome.stderr
    assert [kept["path"] for kept in outcome.receipt["kept"]] == ["work/a"]
    assert not (world.out / "kept/work/b").exists()


def test_a_signal_stops_a_copy_and_leaves_no_part_of_it(world):
    plan = world.write("plan.toml", 'version = 1\nname = "test"\n' + keeping_sparse("3G"))
    runner = world.start("run", plan, "--evidence", world.out / "kept")
    eventually((world.out / "kept/work/b").exists)
    runner.send_signal(signal.SIGTERM)
    outcome = world.finish(runner)
    assert outcome.codes == {"PROBE_INTERRUPTED"}
    assert not (world.out / "kept/work/b").exists()
    assert world.roots() == []


def test_a_copy_obeys_the_timeout(world):
    plan = world.write("plan.toml", 'version = 1\nname = "test"\n' + keeping_sparse("3G"))
    runner = world.start("run", plan, "--timeout", "3", "--evidence", world.out / "kept")
    eventually((world.out / "kept/work/b").exists)
    runner.send_signal(signal.SIGSTOP)
    time.sleep(3)  # However fast the disk is, the time has now run out.
    runner.send_signal(signal.SIGCONT)
    (finding,) = world.finish(runner).receipt["findings"]
    assert (finding["code"], finding["timedOut"]) == ("EXPECTED_FILE_MISSING", True)
    assert not (world.out / "kept/work/b").exists()
