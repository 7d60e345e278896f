"""Every trapped file call, made raw: outside it is seen and changes nothing, inside it works."""

import os

import pytest

from probe.kernel.architecture import NATIVE
from probe.kernel.syscalls import TRAPPED
from tests.support.plans import acting, allow, child, python, step

pytestmark = pytest.mark.confined

PRELUDE = f"NUMBERS = {NATIVE.numbers}"
PRELUDE += """
import ctypes, errno, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
top = os.fsencode(sys.argv[1])
if sys.argv[2] == "make":
    os.makedirs(top + b"/empty"); open(top + b"/file", "w").close()
F, N, E, MINE = top + b"/file", top + b"/new", top + b"/empty", b"mine%d" % os.getpid()
open(MINE, "w").close()
D, FD, ME, X = os.open(top, os.O_RDONLY), os.open(F, os.O_RDONLY), os.getuid(), b"user.x"
if sys.argv[2] == "make":
    try: os.setxattr(F, X, b"0")
    except OSError: pass
value = ctypes.create_string_buffer(b"1")
XARGS = struct.pack("QII", ctypes.addressof(value), 1, 0)
def modern(name, first, *rest):
    "What the C library calls where the architecture lacks `name`."
    if name == "symlink": return "symlinkat", first, -100, *rest
    if name == "rename": return "renameat", -100, first, -100, *rest
    name, *flags = {
        "open": ["openat"], "creat": ["openat", 0o1101], "mkdir": ["mkdirat"],
        "chmod": ["fchmodat"], "unlink": ["unlinkat", 0], "rmdir": ["unlinkat", 0x200],
    }[name]
    return name, -100, first, *flags, *rest
def call(*words):
    name, *words = words if words[0] in NUMBERS else modern(*words)
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in words]
    return 0 if libc.syscall(NUMBERS[name], *words) >= 0 else ctypes.get_errno()
"""
CALLS = {
    "open": "'open', F, os.O_WRONLY",
    "openat": "'openat', D, b'new', os.O_CREAT, 0o600",
    "openat.trunc": "'openat', D, b'file', os.O_TRUNC",
    "openat.tmpfile": "'openat', D, b'.', os.O_TMPFILE | os.O_RDWR, 0o600",
    "openat.reopen": "'openat', -100, b'/proc/self/fd/%d' % FD, os.O_RDWR",
    "openat2": "'openat2', D, b'file', struct.pack('3Q', os.O_RDWR, 0, 0), 24",
    "openat2.rooted": "'openat2', D, b'/../file', struct.pack('3Q', os.O_RDWR, 0, 16), 24",
    "creat": "'creat', N, 0o600",
    "truncate": "'truncate', F, 1",
    "mkdir": "'mkdir', N + b'/', 0o700",
    "mkdirat": "'mkdirat', D, b'new', 0o700",
    "mknod": "'mknod', N, 0o10600, 0",
    "mknodat": "'mknodat', D, b'new', 0o10600, 0",
    "symlink": "'symlink', b'x', N",
    "symlinkat": "'symlinkat', b'x', D, b'new'",
    "unlink": "'unlink', F",
    "unlinkat": "'unlinkat', D, b'empty', 0x200",
    "rmdir": "'rmdir', E",
    "rename": "'rename', F, MINE",
    "renameat": "'renameat', -100, MINE, D, b'file'",
    "renameat2": "'renameat2', D, b'file', -100, MINE, 2",
    "link": "'link', F, MINE + b'2'",
    "linkat": "'linkat', -100, MINE, D, b'new', 0",
    "chmod": "'chmod', F, 0o700",
    "fchmod": "'fchmod', FD, 0o700",
    "fchmodat": "'fchmodat', D, b'file', 0o700",
    "fchmodat2": "'fchmodat2', FD, b'', 0o700, 0x1000",
    "chown": "'chown', F, ME, -1",
    "fchown": "'fchown', FD, ME, -1",
    "lchown": "'lchown', F, ME, -1",
    "fchownat": "'fchownat', D, b'file', ME, -1, 0",
    "utime": "'utime', F, None",
    "utimes": "'utimes', F, None",
    "futimesat": "'futimesat', D, b'file', None",
    "utimensat": "'utimensat', FD, None, None, 0",
    "setxattr": "'setxattr', F, X, b'1', 1, 0",
    "lsetxattr": "'lsetxattr', F, X, b'1', 1, 0",
    "fsetxattr": "'fsetxattr', FD, X, b'1', 1, 0",
    "removexattr": "'removexattr', F, X",
    "lremovexattr": "'lremovexattr', F, X",
    "fremovexattr": "'fremovexattr', FD, X",
    "setxattrat": "'setxattrat', D, b'file', 0, X, XARGS, 16",
    "removexattrat": "'removexattrat', D, b'file', 0, X",
    "file_setattr": "'file_setattr', D, b'file', struct.pack('Q16x', 0x80), 24, 0",
    "ioctl": "'ioctl', FD, 0x40086602, struct.pack('l', 0x40)",
}
CALLS = {name: words for name, words in CALLS.items() if name.split(".")[0] in NATIVE.numbers}


def snapshot(folder):
    def facts(path):
        status = path.lstat()
        return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return {path: facts(path) for path in [folder, *folder.rglob("*")]}


@pytest.fixture
def outside(anyone):
    (anyone.outside / "empty").mkdir()
    (anyone.outside / "file").write_text("precious")
    return anyone.outside


def run_watched(world, plan):
    """Run a plan, and require that the outside folder is exactly as it was."""
    path = world.write("plan.toml", f'version = 1\nname = "test"\n{plan}')
    world.hand_over()
    before = snapshot(world.outside)
    outcome = world.run("run", path)
    assert snapshot(world.outside) == before
    return outcome


def test_the_table_of_calls_is_covered():
    files = {c.name for c in TRAPPED.values() if c.operands and c.family != "execute"}
    assert files == {name.split(".")[0] for name in CALLS}


def test_each_call_outside_is_denied_and_charged_to_its_step(anyone, outside):
    plan = "".join(
        step(name=name, command=python(f"{PRELUDE}assert call({words})", outside, "use"))
        for name, words in CALLS.items()
    )
    outcome = run_watched(anyone, plan)
    found = [(f["code"], f["child"], f["step"], f["count"]) for f in outcome.receipt["findings"]]
    assert found == [("OUTSIDE_WRITE", name, name, 1) for name in CALLS], outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is False


def test_each_call_inside_works(anyone):
    allowed = "(0, errno.ENOSYS, errno.ENOTTY, errno.EOPNOTSUPP)"  # An older kernel or file system.
    plan = "".join(
        step(name=name, command=python(f"{PRELUDE}assert call({words}) in {allowed}", name, "make"))
        for name, words in CALLS.items()
    )
    outcome = anyone.run_plan(plan)
    assert outcome.status == 0, outcome


FUTILE = {
    "'mkdir', E, 0o700": "EEXIST",
    "'mkdir', top + b'/empty/..', 0o700": "EEXIST",
    "'unlink', N": "ENOENT",
    "'unlink', E": "EISDIR",
    "'rmdir', N": "ENOENT",
    "'rmdir', F": "ENOTDIR",
    "'rmdir', top": "ENOTEMPTY",
    "'open', N, os.O_WRONLY": "ENOENT",
    "'open', N + b'/x', os.O_WRONLY | os.O_CREAT, 0o600": "ENOENT",
    "'open', F + b'/x', os.O_WRONLY | os.O_CREAT, 0o600": "ENOTDIR",
    "'open', F, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600": "EEXIST",
    "'open', E, os.O_WRONLY": "EISDIR",
    "'rename', N, MINE": "ENOENT",
    "'renameat2', -100, MINE, D, b'file', 1": "EEXIST",
    "'symlink', b'x', F": "EEXIST",
    "'chmod', N, 0o600": "ENOENT",
    "'fchmod', 999, 0o600": "EBADF",
    "'mkdir', 1, 0o700": "EFAULT",
    "'mkdir', b'', 0o700": "ENOENT",
    "'io_uring_setup', 1, bytes(120)": "ENOSYS",
}


def test_a_call_that_could_change_nothing_keeps_its_error(anyone, outside):
    checks = [f"assert call({words}) == errno.{name}, {words!r}" for words, name in FUTILE.items()]
    checks.append("assert call('open', F, os.O_RDONLY | os.O_CREAT, 0o600) == 0")
    code = PRELUDE + "\n".join(checks)
    outcome = run_watched(anyone, step(command=python(code, outside, "use")))
    assert outcome.status == 0, outcome


INDIRECT = {
    "symlink": "os.symlink(F, 'a'); call('open', b'a', os.O_WRONLY)",
    "dangling": "os.symlink(N, 'b'); call('open', b'b', os.O_WRONLY | os.O_CREAT, 0o600)",
    "folder-link": "os.symlink(top, 'c'); call('mkdir', b'c/new', 0o700)",
    "link-then-dots": "os.symlink(E, 'd'); call('unlink', b'd/../file')",
    "chmod-link": "os.symlink(F, 'e'); call('chmod', b'e', 0o600)",
    "dots": "call('creat', os.path.relpath(N), 0o600)",
    "cwd": "os.chdir(top); call('creat', b'new', 0o600)",
    "proc-cwd": "os.chdir(top); call('creat', b'/proc/self/cwd/new', 0o600)",
    "dev-fd": "call('open', b'/dev/fd/%d' % FD, os.O_WRONLY)",
    "sibling": "call('mkdir', os.environb[b'PROBE_ROOT'] + b'-other', 0o700)",
    "root-itself": "call('rename', os.environb[b'PROBE_ROOT'], N)",
    "not-utf8": "call('creat', top + b'/\\xff\\x1b[31m', 0o600)",
    "thread": "import threading; threading.Thread(target=call, args=('creat', N, 0o600)).start()",
    "grandchild": "os.system('sh -c \"(echo > %s) 2>/dev/null\"' % N.decode())",
    "not-a-pyc": "call('creat', top + b'/__pycache__/notes.txt', 0o600)",
}


def test_an_indirect_path_is_resolved_as_the_child_sees_it(anyone, outside):
    (outside / "__pycache__").mkdir()
    plan = "".join(
        step(name=name, command=python(PRELUDE + code, outside, "use"))
        for name, code in INDIRECT.items()
    )
    outcome = run_watched(anyone, plan)
    found = [(f["code"], f["step"]) for f in outcome.receipt["findings"]]
    assert found == [("OUTSIDE_WRITE", name) for name in INDIRECT], outcome
    assert "\x1b" not in outcome.report
    assert str(outside) not in outcome.stderr + anyone.receipt_file.read_text()


def test_work_on_a_link_itself_and_on_ones_own_streams_is_no_finding(anyone, outside):
    code = """
os.symlink(F, "l"); os.utime("l", follow_symlinks=False); os.rename("l", "m"); os.unlink("m")
for path in ("/dev/stdout", "/dev/stderr", "/dev/null"): open(path, "w").close()
os.utime("/dev/null"); os.fchmod(os.memfd_create("m"), 0o600); os.openpty()
unnamed = os.open(".", os.O_TMPFILE | os.O_WRONLY)
assert call('linkat', -100, b"/proc/self/fd/%d" % unnamed, -100, b"named", 0x400) == 0
assert call('mkdir', top + b"/__pycache__", 0o700) == errno.EACCES
for _ in range(90): os.mkdir("d" * 60); os.chdir("d" * 60)
open("deep", "w").close()
"""
    outcome = run_watched(anyone, step(command=python(PRELUDE + code, outside, "use")))
    assert outcome.status == 0, outcome


def test_a_child_that_attests_well_and_writes_elsewhere(anyone, outside):
    actions = acting("attest:logs=logs", "release", f"touch:{outside}/file", "ready", "stay")
    outcome = run_watched(anyone, child("db", actions, sinks=["logs"]))
    assert outcome.error == ("OUTSIDE_WRITE", "child-readiness"), outcome
    assert f"called openat on {outside}/file" in outcome.report
    assert f'write = "{outside}/file"' in outcome.report


def test_attempts_are_charged_exactly_beside_a_busy_neighbour(world):
    shared = world.outside / "shared"
    world.spawn(["sh", "-c", f"while :; do echo x > {shared}; done"])
    code = f"for _ in range(500):\n try: open({str(shared)!r}, 'w')\n except OSError: pass"
    done = {"ready": {"exit": True}}
    outcome = world.run_plan(child("loud", python(code), **done) + child("quiet", ["true"], **done))
    assert [(f["child"], f["count"]) for f in outcome.receipt["findings"]] == [("loud", 500)]


def test_findings_stay_grouped_however_many_paths(world):
    code = (
        f"for n in range(3000):\n try: open(f'{world.outside}/{{n}}', 'w')\n except OSError: pass"
    )
    outcome = world.run_plan(step(command=python(code)))
    assert [f["count"] for f in outcome.receipt["findings"]] == [3000]
    assert len(outcome.report) < 20_000


@pytest.mark.namespace
def test_shared_memory_is_private_and_a_neighbours_is_safe(anyone):
    theirs, mine = f"/dev/shm/{anyone.path.name}", f"/dev/shm/{anyone.path.name}.mine"
    with open(theirs, "w"):
        os.chmod(theirs, 0o666)
    code = f"""
import _posixshmem, os, tempfile
tempfile.TemporaryFile(dir="/dev/shm").close()
os.write(_posixshmem.shm_open("{mine[8:]}", os.O_CREAT | os.O_RDWR, 0o600), b"x")
assert os.read(_posixshmem.shm_open("{mine[8:]}", os.O_RDONLY), 1) == b"x"
"""
    assert anyone.run_plan(step(command=python(code))).status == 0
    assert not os.path.exists(mine)
    plain = step(command=["rm", "-f", theirs], expect_exit=1) + step(
        command=acting(f"touch:{mine}")
    )
    plain += step(command=["cp", "/etc/passwd", mine], expect_exit=1)
    findings = anyone.run_plan(plain).receipt["findings"]
    assert [finding["code"] for finding in findings] == ["OUTSIDE_WRITE"] * 3
    assert not os.path.exists(mine)
    os.unlink(theirs)


def test_a_write_allowance_works_and_is_declared(world):
    plan = allow(write=world.outside)
    unused = world.run_plan(step(command=["true"]) + plan)
    assert unused.diagnostics["diagnosticPathsIsolated"] is True
    assert unused.receipt["allowances"] == [
        {"kind": "write", "reason": "for this test", "used": False}
    ]
    used = world.run_plan(step(command=acting(f"touch:{world.outside}/a/b")) + plan)
    assert (used.status, used.diagnostics["diagnosticPathsIsolated"]) == (0, False)
    assert used.receipt["allowances"][0]["used"]
    assert (world.outside / "a/b").exists()
    beside = world.run_plan(step(command=acting(f"touch:{world.outside}-x")) + plan)
    assert beside.error == ("OUTSIDE_WRITE", "journey")


def test_an_attempt_allowance_denies_without_a_finding(anyone, outside):
    plan = step(command=acting(f"touch:{outside}/file")) + allow(attempt=f"{outside}/file")
    outcome = run_watched(anyone, plan)
    assert (outcome.status, outcome.diagnostics["diagnosticPathsIsolated"]) == (0, True), outcome
    assert outcome.receipt["allowances"][0]["used"]


def test_an_x32_call_is_killed_or_does_not_exist(world):
    code = "import ctypes, os; os._exit(ctypes.CDLL(None).syscall(0x40000000 | 39))"
    outcome = world.run_plan(step(command=python(code)))
    assert outcome.receipt["findings"][0]["exitCode"] == (128 + 31 if NATIVE.foreign_bit else 255)
