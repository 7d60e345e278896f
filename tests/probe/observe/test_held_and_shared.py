"""Files that lose their name while open, and renames in the run's own /dev/shm."""

import pytest

pytestmark = pytest.mark.confined

SECRET = "made-up/Secret+value=9f8e7d6c5b4a"


@pytest.mark.parametrize(
    ("then", "leaks"),
    [
        ("pass", False),
        ("os.ftruncate(f, 0)", False),
        ("os.write(f, S)", True),
        ("os.ftruncate(f, 0); os.write(f, S)", True),
    ],
)
def test_only_the_runs_part_of_a_removed_open_file_counts(world, tmp_path, then, leaks):
    (folder := tmp_path / "allowed").mkdir()
    (log := folder / "log").write_text(f"{SECRET} was here before\n")
    code = (
        f"import os; S = os.environb[b'TOKEN']; f = os.open('{log}', os.O_WRONLY | os.O_APPEND)\n"
        f"os.write(f, b'more'); os.unlink('{log}'); {then}"
    )
    flags = ["--secret", "TOKEN", "--allow", f"write={folder}"]
    outcome = world.run("run", *flags, "--", "python3", "-I", "-c", code, env={"TOKEN": SECRET})
    found = outcome.receipt.get("findings", []) + outcome.receipt.get("warnings", [])
    assert {f["code"] for f in found} == ({"SECRET_IN_TRANSIENT_FILE"} if leaks else set()), outcome
    assert not log.exists()


RENAMES = """
import ctypes, os, pathlib
a, b = (pathlib.Path(f"/dev/shm/{name}-{os.getpid()}") for name in "ab")
for path, text in ((a, "A"), (b, "B")):
    with path.open("x+") as file:
        file.write(text)
libc = ctypes.CDLL(None, use_errno=True)
for flags in (1, 2):
    failed = libc.renameat2(-100, bytes(a), -100, bytes(b), flags)
    print(failed and ctypes.get_errno(), *(open(path, "r+").read() for path in (a, b)))
a.unlink(), b.unlink()
"""


def test_a_rename_in_shared_memory_keeps_its_flags(world):
    outcome = world.run("run", "--", "python3", "-I", "-c", RENAMES)
    assert outcome.stdout.splitlines()[:2] == ["17 A B", "0 B A"], outcome
