"""Ways to change something that name no path, and calls that the observer never gets to see."""

import os
import shutil
import subprocess

import psutil
import pytest

from probe.kernel.syscalls import HIGHEST_REVIEWED
from tests.support.needs import program, require
from tests.support.plans import python, step
from tests.support.world import eventually, is_root

pytestmark = pytest.mark.confined

LIBC = "import ctypes, errno, os\nc = ctypes.CDLL(None, use_errno=True)\n"


def test_a_call_that_is_newer_than_the_table_does_not_exist(world):
    code = f"""{LIBC}
for number in range({HIGHEST_REVIEWED + 1}, {HIGHEST_REVIEWED + 40}):
    assert (c.syscall(number, 0, 0, 0, 0), ctypes.get_errno()) == (-1, errno.ENOSYS), number
"""
    assert world.run_plan(step(command=python(code))).status == 0


CHANGING = {
    "btrfs-subvolume": 0x5000940E,
    "btrfs-flags": 0x4008941A,
    "btrfs-unknown": 0x400894F0,
    "ext4-migrate": 0x6609,
    "encryption-policy": 0x800C6613,
    "fat-attributes": 0x40047211,
    "f2fs-pin": 0x4004F50D,
    "xfs-flags": 0x401C5820,
}
READING = {"flags": 0x80086601, "extents": 0xC020660B, "clone": 0x40049409, "terminal": 0x5401}


def ioctl_step(name, request, path):
    call = f"c.ioctl(os.open({str(path)!r}, 0), ctypes.c_ulong({request}), None)"
    return step(name=name, command=python(LIBC + call))


def test_a_request_that_can_change_a_file_system_is_judged_as_a_write(anyone):
    requests = CHANGING | READING
    plan = "".join(ioctl_step(name, number, anyone.outside) for name, number in requests.items())
    plan += ioctl_step("inside", CHANGING["btrfs-flags"], ".")
    plan += ioctl_step("device", CHANGING["ext4-migrate"], "/dev/full")
    findings = anyone.run_plan(plan).receipt["findings"]
    assert [(f["code"], f["child"]) for f in findings] == [("OUTSIDE_WRITE", n) for n in CHANGING]


@pytest.mark.slow
def test_real_btrfs_commands_change_nothing_outside(world, monkeypatch):
    if not is_root():
        pytest.skip("needs root, to mount a btrfs image")
    monkeypatch.setenv("PATH", "/usr/sbin:/sbin", prepend=":")
    btrfs, image = program("btrfs"), world.out / "image"
    with image.open("wb") as file:
        file.truncate(128 << 20)
    subprocess.run([program("mkfs.btrfs"), "-q", image], check=True, capture_output=True)
    mounted = subprocess.run(["mount", "-o", "loop", image, world.outside], check=False)
    require(mounted.returncode == 0, "btrfs and loop devices in the kernel")
    try:
        old = world.outside / "old"
        subprocess.run([btrfs, "subvolume", "create", old], check=True, capture_output=True)
        for words in (
            ["subvolume", "create", world.outside / "new"],
            ["subvolume", "snapshot", old, world.outside / "copy"],
            ["property", "set", old, "ro", "true"],
        ):
            outcome = world.run("run", "--", btrfs, *words)
            assert outcome.error == ("OUTSIDE_WRITE", "journey"), outcome
        outcome = world.run("run", "--", btrfs, "property", "get", "-ts", old, "ro")
        assert (outcome.status, outcome.stdout) == (0, "ro=false\n"), outcome
        assert os.listdir(world.outside) == ["old"]
    finally:
        subprocess.run(["umount", world.outside], check=True)


def test_calls_that_a_signal_cancels_are_counted_exactly(world):
    """The observer is stopped, so the timer is sure to cancel them. They are the job's last."""
    code = f"""{LIBC}
import signal, time
signal.signal(signal.SIGALRM, lambda *_: None)
open("up", "w").close()
while not os.path.exists("go"): time.sleep(0.01)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
for _ in range(3):
    assert (c.mkdir(b"{world.outside}/d", 0o700), ctypes.get_errno()) == (-1, errno.EINTR)
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    plan = world.write("p.toml", f'version = 1\nname = "t"\n{step(command=python(code))}')
    runner = world.start("run", plan)
    (up,) = eventually(lambda: list(world.tmp.glob("gp-*/work/up")))
    warden = world.warden_of(runner)
    (process,) = warden.children()[0].children()
    warden.suspend()
    eventually(lambda: warden.status() == psutil.STATUS_STOPPED)
    up.with_name("go").touch()
    eventually(lambda: not world.survivors([process]))
    warden.resume()
    outcome = world.finish(runner)
    assert (outcome.status, outcome.receipt["cancelledCalls"]) == (0, 3), outcome
    assert "3 calls" in outcome.stderr.partition("Not checked")[2]
    assert "3 calls" in world.cli("receipts", "show").stdout.partition("Not checked")[2]


def test_a_debugger_may_open_the_memory_of_its_own_child_alone(anyone):
    stranger = anyone.spawn(["sleep", "600"])
    own = """
import ctypes, os
word = ctypes.create_string_buffer(b"old")
os.pwrite(os.open("/proc/self/mem", os.O_RDWR), b"new", ctypes.addressof(word))
assert word.value == b"new"
"""
    other = f"try: open('/proc/{stranger.pid}/mem', 'r+b')\nexcept PermissionError: pass"
    plan = step(name="own", command=python(own)) + step(name="other", command=python(other))
    findings = anyone.run_plan(plan).receipt["findings"]
    assert [(f["code"], f["child"]) for f in findings] == [("OUTSIDE_WRITE", "other")]


@pytest.mark.slow
def test_gdb_debugs_its_own_child(anyone):
    words = ["-nx", "-batch", "-ex", "catch syscall exit_group", "-ex", "run", "-ex", "continue"]
    outcome = anyone.run("run", "--strict", "--", program("gdb"), *words, "/bin/true")
    assert outcome.status == 0 and "exited normally" in outcome.stdout, outcome


def test_a_browser_alone_may_try_the_extensions_folder_beside_it(anyone):
    folder = anyone.outside / "any-build"
    folder.mkdir()
    shutil.copy("/bin/mkdir", folder / "browser")

    def codes(program, name):
        return anyone.run("run", "--", "sh", "-c", f"{program} {folder}/{name}; true").codes

    assert codes(folder / "browser", "extensions") == {"OUTSIDE_WRITE"}
    (folder / "resources.pak").touch()
    assert codes(folder / "browser", "extensions") == set()
    assert codes(folder / "browser", "other") == codes("mkdir", "extensions") == {"OUTSIDE_WRITE"}
    assert sorted(os.listdir(folder)) == ["browser", "resources.pak"]
