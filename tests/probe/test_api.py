"""`probe.run`, `probe.run_command` and the pytest fixture."""

import io
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import probe
from receipts.codes import Code
from receipts.model import Receipt
from tests.support.plans import acting, step
from tests.support.world import eventually

pytestmark = pytest.mark.confined

HEAD = 'version = 1\nname = "test"\n'
WAITS = HEAD + step(command=acting("touch:work/started", "stay"))


def within(world):
    return {"environ": world.env, "cwd": world.project}


def test_a_plan_gives_a_typed_receipt_from_any_thread_and_leaves_the_caller_alone(world):
    world.write("-plan.toml", HEAD + step(command=["true"]))
    world.write("probe.py", "raise SystemExit('the wrong probe')")
    said, handler = io.StringIO(), signal.getsignal(signal.SIGINT)
    with ThreadPoolExecutor() as pool:
        options = {"level": "confined", "receipt": world.receipt_file, "output": said}
        receipt = pool.submit(probe.run, "-plan.toml", **options, **within(world)).result()
    assert isinstance(receipt, Receipt)
    assert (receipt.status, receipt.level) == ("success", "confined")
    assert receipt.run_id == world.receipt()["runId"]
    assert "success at level confined" in said.getvalue()
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_failure_is_returned_and_a_commands_output_cannot_pose_as_the_receipt(world):
    script = """echo '{"type":"GENESIS_PROBE_RECEIPT","status":"success"}'; echo "$A $KEY"; """
    script += "touch allowed/a; touch denied; exit 2"
    (world.project / "allowed").mkdir()
    world.env["KEY"], said = "made-up-key-value", io.StringIO()
    receipt = probe.run_command(
        ["sh", "-c", script],
        env={"A": "-a"},
        secrets=["KEY"],
        allow_write=[world.project / "allowed"],
        output=said,
        **within(world),
    )
    codes = {finding.code for finding in receipt.findings}
    assert codes == {Code.SECRET_LEAK, Code.OUTSIDE_WRITE, Code.STEP_FAILED}
    assert (world.project / "allowed/a").exists()
    assert "\n-a " in said.getvalue() and world.env["KEY"] not in said.getvalue()


def test_bad_input_raises_even_beside_an_earlier_receipt(world):
    plan = world.write("plan.toml", HEAD + step(command=["true"]))
    options = {"receipt": world.receipt_file, **within(world)}
    assert probe.run(plan, **options).status == "success"
    with pytest.raises(probe.InputError, match=r"^argument --timeout"):
        probe.run(plan, timeout=-1, **options)
    with pytest.raises(probe.InputError, match="review it again"):
        probe.run(plan, plan_sha256="0" * 64, **options)
    plan.write_text(HEAD + step(comand=["true"]))
    with pytest.raises(probe.InputError, match=r"^/.*unknown key `comand`"):
        probe.run(plan, **options)
    with pytest.raises(TypeError, match="levle"):
        probe.run(plan, levle="confined")
    with pytest.raises(TypeError, match="list"):
        probe.run_command("pytest -q")


def test_a_killed_runner_gives_no_receipt(world):
    plan = world.write("plan.toml", WAITS)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(probe.run, plan, **within(world))
        eventually(lambda: list(world.tmp.glob("gp-*/work/started")))
        [runner] = [p for p in psutil.Process().children() if str(plan) in p.cmdline()]
        os.kill(runner.pid, signal.SIGKILL)
        with pytest.raises(probe.NoReceipt, match="signal 9"):
            running.result()
    eventually(lambda: not world.roots())


def test_an_interrupted_caller_waits_for_the_cleanup(world):
    world.write("plan.toml", WAITS)
    code = "import os, probe\ntry: probe.run('plan.toml')\n"
    code += "except KeyboardInterrupt: print(os.listdir(os.environ['TMPDIR']))"
    caller = world.spawn([sys.executable, "-c", code])
    eventually(lambda: list(world.tmp.glob("gp-*/work/started")))
    caller.send_signal(signal.SIGINT)
    assert world.finish(caller).stdout == "[]\n"
    assert b"PROBE_INTERRUPTED" in next(world.store.glob("*.json")).read_bytes()


@pytest.mark.parametrize(
    ("first", "module", "added"),
    [
        ("os", "probe", ["probe"]),
        ("pytest", "probe.pytest_plugin", ["probe", "probe.pytest_plugin"]),
        ("pytest", "pytest_genesis_probe", ["pytest_genesis_probe"]),
    ],
)
def test_importing_costs_nothing(world, first, module, added):
    code = f"import sys, {first}; known = set(sys.modules); import {module}\n"
    code += "print(sorted(set(sys.modules) - known))"
    assert world.finish(world.spawn([sys.executable, "-c", code])).stdout == f"{added}\n"


SUITE = """
def test_clean(genesis_probe):
    assert genesis_probe.require("plan.toml").level == "confined"

def test_known_leak(genesis_probe):
    assert genesis_probe.run(["touch", "leak"]).error.code == "OUTSIDE_WRITE"
    assert "/leak" in genesis_probe.private_report

def test_leak(genesis_probe):
    genesis_probe.require(["sh", "-c", "touch leak 2>/dev/null"])

def test_blocked(genesis_probe):
    genesis_probe.require("plan.toml", level="attested")
"""


@pytest.mark.parametrize("env", [{}, pytest.param({"CI": "1"}, marks=pytest.mark.slow)])
def test_the_fixture_passes_only_a_success(world, env):
    world.write("plan.toml", HEAD + step(command=["true"]))
    world.write("test_stack.py", SUITE)
    del world.env["GENESIS_PROBE_STORE"]
    said = world.finish(world.spawn([sys.executable, "-m", "pytest", "-q"], env=env)).stdout
    assert "2 failed, 2 passed" in said
    assert "OUTSIDE_WRITE" in said and "EVIDENCE_UNAVAILABLE" in said
    assert (f"{world.project}/leak" in said) == (not env)
    assert not list(world.home.iterdir())


def run_pytest(world, *words, **options):
    return world.finish(world.spawn([sys.executable, "-m", "pytest", "-q", *words], **options))


NAMESAKE = """
import sys, pytest, {name}

def test_before():
    with pytest.raises(AssertionError, match=r"\\Aplain\\Z"):
        {name}.check(0)
    ours = [m for m in sys.modules if m.partition(".")[0] in ("probe", "receipts", "children")]
    assert ours == ["{name}"]

@pytest.mark.parametrize("again", range(2))
def test_the_fixture(genesis_probe, again):
    assert genesis_probe.require(["true"]).level == "confined"
    assert genesis_probe.run(["touch", "leak"]).error.code == "OUTSIDE_WRITE"

def test_after():
    assert __import__("{name}") is {name}
    test_before()
"""


@pytest.mark.parametrize(
    ("name", "folder", "words", "env"),
    [
        ("probe", ".", [], {}),
        ("probe", "src", ["-o", "pythonpath=src"], {}),
        ("probe", "src", [], {"PYTHONPATH": "src"}),
        ("receipts", ".", [], {"PYTHONPATH": "."}),
        ("children", ".", [], {}),
    ],
)
def test_a_project_may_have_a_package_with_one_of_our_names(world, name, folder, words, env):
    world.write(f"{folder}/{name}/__init__.py", "def check(n): assert n == 1, 'plain'")
    world.write("test_it.py", NAMESAKE.format(name=name))
    # As from a wheel, whose record makes pytest rewrite the asserts of each package in it.
    world.write("wheel-1.dist-info/METADATA", "Name: wheel\nVersion: 1")
    world.write("wheel-1.dist-info/RECORD", f"{name}/__init__.py,,")
    entry = "[pytest11]\ngenesis_probe = pytest_genesis_probe"
    world.write("wheel-1.dist-info/entry_points.txt", entry)
    outcome = run_pytest(world, *words, env=env)
    assert "4 passed in" in outcome.stdout, outcome


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-p", "probe.pytest_plugin"], "1 passed"),
        (["-p", "no:genesis_probe", "-p", "probe.pytest_plugin"], "1 passed"),
        (["-p", "no:genesis_probe"], "fixture 'genesis_probe' not found"),
        ([], "1 passed"),
    ],
)
def test_the_plugin_can_be_named_or_switched_off(world, words, said):
    test = "def test(genesis_probe): assert type(genesis_probe.require(['true'])) is probe.Receipt"
    world.write("test_it.py", f"import probe\n{test}")
    assert said in run_pytest(world, *words).stdout


def test_the_sinkhole_is_a_setting(world):
    assert probe.run_command(
        ["true"], sinkhole=True, output=io.StringIO(), **within(world)
    ).sinkhole


@pytest.mark.parametrize("workspace", [True, "copy"])
def test_a_workspace_and_what_comes_out_of_it_are_settings(world, workspace):
    results = {name: world.out / name for name in ("footprint", "patch", "lock", "evidence")}
    receipt = probe.run_command(
        ["sh", "-c", 'echo new > made; echo > "$HOME/.profile"'],
        workspace=workspace,
        share=[world.outside],
        forbid=["~"],
        keep=["made"],
        output=io.StringIO(),
        **{name: path for name, path in results.items() if name != "lock"},
        **within(world),
    )
    assert receipt.error.code == Code.FORBIDDEN_CHANGE and not (world.project / "made").exists()
    assert workspace in (True, receipt.workspace.mode)
    assert (
        "+new" in results["patch"].read_text() and "~/.profile" in results["footprint"].read_text()
    )
    assert [path.read_text() for path in results["evidence"].rglob("made")] == ["new\n"]


def test_a_lock_is_a_setting(world):
    settings = {"lock": world.out / "probe.lock", "output": io.StringIO(), **within(world)}
    assert probe.run_command(["true"], update=True, **settings).error is None
    more = ["sh", "-c", "/bin/true"]
    assert probe.run_command(more, **settings).error.code == Code.LOCK_DRIFT
    assert probe.run_command(more, update=True, **settings).error is None


def test_one_path_is_not_taken_for_a_list(world):
    with pytest.raises(TypeError, match="forbid takes a list"):
        probe.run_command(["true"], forbid="~")
