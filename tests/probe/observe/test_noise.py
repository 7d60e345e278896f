"""What ordinary programs do on the side must not fail a run, and must still work."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.needs import program, tool

pytestmark = [pytest.mark.confined, pytest.mark.namespace]
slow = pytest.mark.slow

SHARING = """
import multiprocessing, sys
from multiprocessing.shared_memory import SharedMemory

def mark(value, name):
    value.value += 1
    block = SharedMemory(name)
    block.buf[0] = 7

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with context.Pool(2) as pool:
        print(pool.map(abs, [-1, -2]))
    value, block = context.Value("i", 41), SharedMemory(create=True, size=8)
    worker = context.Process(target=mark, args=(value, block.name))
    worker.start()
    worker.join()
    print(value.value, block.buf[0])
    block.close()
    block.unlink()
"""
JAVA = """
public class Main {
    public static void main(String[] words) throws Exception {
        if (words.length > 0) java.io.File.createTempFile("probe", null);
        System.out.println("hello from " + System.getProperty("java.vm.name"));
    }
}
"""


@pytest.mark.parametrize(
    "method", ["fork", *(pytest.param(m, marks=slow) for m in ("spawn", "forkserver"))]
)
def test_pythons_pool_value_and_shared_memory_work(anyone, method):
    before = set(Path("/dev/shm").iterdir())
    outcome = anyone.run("run", "--", sys.executable, anyone.write("share.py", SHARING), method)
    assert (outcome.status, outcome.stdout) == (0, "[1, 2]\n42 7\n"), outcome
    assert set(Path("/dev/shm").iterdir()) <= before


def test_python_may_try_to_cache_its_bytecode(world):
    world.write("module.py", "print('imported')")
    outcome = world.run("run", "--", sys.executable, "-E", "-c", "import module")
    assert (outcome.status, outcome.stdout) == (0, "imported\n"), outcome
    assert not (world.project / "__pycache__").exists()


@slow
def test_java_runs_without_its_counters(anyone):
    outcome = anyone.run("run", "--", program("java"), anyone.write("Main.java", JAVA))
    assert outcome.status == 0, outcome
    assert outcome.stdout.startswith("hello from")
    assert not list(Path("/tmp").glob("hsperfdata_*/*"))


@slow
def test_javas_temporary_files_ignore_tmpdir_and_the_suggested_fix_moves_them(world):
    command = ["--", program("java"), world.write("Main.java", JAVA), "temporary"]
    outcome = world.run("run", *command)
    assert outcome.error == ("OUTSIDE_WRITE", "journey"), outcome
    setting = outcome.report.partition("add --env '")[2].partition("'")[0]
    assert setting.startswith("JAVA_TOOL_OPTIONS=")
    assert world.run("run", "--env", setting, *command).status == 0


@slow
def test_urllib3_may_test_for_ipv6(world, install):
    install(world, "python-servers")
    outcome = world.run("run", "--", "python3", "-c", "import urllib3; print(urllib3.__version__)")
    assert (outcome.status, outcome.stdout) == (0, "2.8.1\n"), outcome


def test_sqlite_opens_for_writing_to_select_and_the_hint_settles_it(world):
    path = world.project / "books.data"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (5)")
    before = path.read_bytes()
    code = "import sqlite3, sys\n"
    code += "print(*sqlite3.connect(sys.argv[1], uri=True).execute('SELECT a FROM t'))"
    outcome = world.run("run", "--", sys.executable, "-c", code, "file:books.data")
    assert outcome.codes == {"OUTSIDE_WRITE"}, outcome
    assert "mode=ro" in outcome.report
    assert path.read_bytes() == before
    outcome = world.run("run", "--", sys.executable, "-c", code, "file:books.data?mode=ro")
    assert (outcome.status, outcome.stdout) == (0, "(5,)\n"), outcome


@slow
def test_joblib_shares_a_large_array_between_its_workers(anyone):
    code = "import joblib, numpy\nbig = numpy.ones(10**6)\n"
    code += "print(sum(joblib.Parallel(2)(joblib.delayed(len)(big) for _ in range(4))))"
    outcome = anyone.run("run", "--strict", "--", tool("joblib") / "bin/python", "-c", code)
    assert (outcome.status, outcome.stdout) == (0, "4000000\n"), outcome
