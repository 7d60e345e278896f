"""A throw-away layer over the machine, for the tests, the benchmarks and CI.

Inside it the machine's folders are read-only, and the scratch folders and the network are private.
So a program cannot leave anything behind that would help a later check to pass.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

MARKER = "PROBE_TESTS_NAMESPACE"
#: A documentation address that exists only on this namespace's loopback device.
REMOTE = "192.0.2.1"
CHECKOUT = Path(__file__).resolve().parents[2]
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
SCRATCH = (*TEMPORARY, "/run")

# unshare(2), mount(2), umount(2), mount_setattr(2), capset(2), prctl(2) and netdevice(7)
NEWNS, NEWIPC, NEWUSER, NEWNET = 0x20000, 0x8000000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE, MNT_DETACH = 0x1000, 0x4000, 0x40000, 2
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
CAPABILITY_VERSION_3, CAP_NET_ADMIN, CAP_SYS_ADMIN = 0x20080522, 12, 21
PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE = 47, 2
SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK = 0x8914, 0x8916, 0x891C


def enter(needed, writable=()):
    """Enter the layer where the system allows it. Only loopback can be reached from there.

    Folders in `needed` stay readable. The checkout and those in `writable` can be changed.
    """
    if inside() or not _unshare(NEWNS | NEWIPC | NEWNET):
        return
    # An unprivileged test user could not reach an interpreter under a closed home folder.
    above = {up for path in (*needed, *writable, CHECKOUT) for up in path.resolve().parents}
    closed = {up for up in above if not up.stat().st_mode & 0o001}
    _lay(needed, writable, SCRATCH, closed)
    raise_loopback()
    os.environ[MARKER] = "1"


def enter_online(needed):
    """Like `enter`, but keep the network so as to fetch packages. False if the system refuses."""
    if entered := _unshare(NEWNS | NEWIPC):
        _lay(needed, (), TEMPORARY, set())
        os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
    return entered


def inside():
    return MARKER in os.environ


def loopback_only():
    """From inside the layer, move to a network that no other test shares."""
    _call("unshare", NEWNET)
    raise_loopback()


@contextmanager
def fresh():
    """Discard all that one test or one benchmark command adds to the scratch folders."""
    with ExitStack() as stack:
        for folder in _folders(SCRATCH) if inside() else ():
            stack.enter_context(covered(folder))
        yield


@contextmanager
def covered(folder, without=()):
    """Stand a writable folder in for `folder`, with the same entries but those in `without`."""
    _own_mounts(os.getpid())
    original = os.open(folder, os.O_RDONLY)
    with ExitStack() as stack:
        stack.callback(os.close, original)
        stack.enter_context(_emptied(folder))
        for name in set(os.listdir(original)) - set(without):
            source = Path(f"/proc/self/fd/{original}", name)
            with suppress(FileNotFoundError):  # a test beside this one has just removed it
                if source.is_symlink():
                    Path(folder, name).symlink_to(source.readlink())
                else:
                    bind(source, Path(folder, name))
        yield


@contextmanager
def mounted(kind, folder, options):
    """Mount a new file system over `folder`, for this process and those that it starts."""
    _own_mounts(os.getpid())
    mount(kind, folder, kind, 0, options)
    try:
        yield
    finally:
        _call("umount2", os.fsencode(folder), MNT_DETACH)


@contextmanager
def _emptied(folder):
    """Mount an empty folder over this one: a tmpfs, unless a view could not be kept in one."""
    mode = os.stat(folder).st_mode & 0o7777
    if str(folder) not in ("/tmp", "/var/tmp") or _tmpfs_takes_attributes():
        with mounted("tmpfs", folder, f"mode={mode:o}"):
            yield
        return
    (on_disk := CHECKOUT / ".pytest_cache").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=on_disk, ignore_cleanup_errors=True) as empty:
        os.chmod(empty, mode)
        bind(Path(empty), Path(folder))
        try:
            yield
        finally:
            _call("umount2", os.fsencode(folder), MNT_DETACH)


@cache
def _tmpfs_takes_attributes():
    """A user's overlay needs extended attributes, which tmpfs has had since Linux 6.6."""
    with open(os.memfd_create("trial")) as file, suppress(OSError):
        os.setxattr(file.fileno(), "user.trial", b"")
        return True
    return False


def bind(source, target):
    """Show a file or folder at `target` too."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.touch()
    mount(source, target, None, MS_BIND | MS_REC)


def pass_on_capabilities(passing):
    """Say whether the programs that an ordinary user starts in the layer may rearrange it too.

    pytest's workers must, for `fresh` and `loopback_only`. A program under test must not.
    """
    if not inside() or os.getuid() == 0:
        return
    capabilities = (CAP_NET_ADMIN, CAP_SYS_ADMIN)
    bits = sum(1 << capability for capability in capabilities)
    header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION_3, 0))
    _call("capset", header, struct.pack("6I", bits, bits, bits if passing else 0, 0, 0, 0))
    for capability in capabilities if passing else ():
        _call("prctl", PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0)


def _lay(needed, writable, scratch, hidden):
    mount(None, "/", None, MS_REC | MS_PRIVATE)
    changing = _folders([CHECKOUT, *writable])
    # What is installed in the checkout counts as the machine's.
    kept = _folders([*needed, *changing, CHECKOUT / ".venv", CHECKOUT / ".tools"])
    handles = {path: os.open(path, os.O_PATH) for path in kept}
    scratch = _folders(scratch)
    for cover in sorted({*scratch, *hidden}):
        if cover.is_dir():
            mount("tmpfs", cover, "tmpfs", 0, "mode=1777" if cover in scratch else "mode=755")
    for path, handle in handles.items():
        bind(Path(f"/proc/self/fd/{handle}"), path)
        os.close(handle)
    set_read_only("/", True)
    for path in _folders([*scratch, *changing, "/proc", "/dev/pts"]):
        with suppress(PermissionError):  # it is read-only on the machine too
            set_read_only(path, False)
    os.chdir(os.getcwd())
    os.environ.pop("TMPDIR", None)
    tempfile.tempdir = None


def _folders(paths):
    return sorted({Path(path).resolve() for path in paths if os.path.isdir(path)})


@cache
def _own_mounts(pid):
    """Once in each process, since workers side by side must not see each other's mounts."""
    _call("unshare", NEWNS)


def _unshare(flags):
    if sys.platform != "linux":
        return False
    libc, uid, gid = ctypes.CDLL(None), os.getuid(), os.getgid()
    if libc.unshare(flags) == 0:
        return True
    # Ubuntu grants the namespace and then refuses its use, and there is no way back out.
    if uid == 0 or os.system("unshare --user --map-root-user --mount --net true 2>/dev/null"):
        return False
    if libc.unshare(NEWUSER | flags):
        return False
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    return True


def _call(function, *arguments):
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*words):
        number = ctypes.get_errno()
        raise OSError(number, f"{os.strerror(number)}: {function}{arguments}")


def mount(source, target, kind, flags, data=None):
    words = [None if word is None else os.fsencode(word) for word in (source, target, kind, data)]
    _call("mount", *words[:3], flags, words[3])


def set_read_only(path, read_only):
    """Read-only goes for every mount below `path` too, and writable for that one alone."""
    change = (MOUNT_ATTR_RDONLY, 0) if read_only else (0, MOUNT_ATTR_RDONLY)
    attributes, flags = struct.pack("4Q", *change, 0, 0), AT_RECURSIVE if read_only else 0
    where = (AT_FDCWD, os.fsencode(path), flags)
    _call("syscall", SYS_MOUNT_SETATTR, *where, attributes, len(attributes))


def raise_loopback():
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 0x49))
        for request, value in ((SIOCSIFADDR, REMOTE), (SIOCSIFNETMASK, "255.255.255.255")):
            address = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton(value))
            fcntl.ioctl(control, request, address)
