"""Docker's default limits, without Docker.

`like_docker` and `refusing` limit one process and its descendants; use them as `preexec_fn`.
`command` gives a whole container: those limits in namespaces of its own, under a process 1 that
reaps no orphan. Docker's AppArmor profile and its control groups are left out.
"""

import ctypes
import errno
import fcntl
import os
import signal
import struct
import sys
import tempfile
import termios
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import namespace

#: The calls that Docker's default seccomp profile refuses, with their numbers on x86_64 and arm64.
# fmt: off
_REFUSED = {
    "acct": (163, 89), "add_key": (248, 217), "bpf": (321, 280), "clock_settime": (227, 112),
    "delete_module": (176, 106), "fanotify_init": (300, 262), "finit_module": (313, 273),
    "fsconfig": (431, 431), "fsmount": (432, 432), "fsopen": (430, 430), "fspick": (433, 433),
    "get_mempolicy": (239, 236), "init_module": (175, 105), "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427), "io_uring_setup": (425, 425), "kcmp": (312, 272),
    "kexec_load": (246, 104), "keyctl": (250, 219), "mbind": (237, 235),
    "migrate_pages": (256, 238), "mount": (165, 40), "mount_setattr": (442, 442),
    "move_mount": (429, 429), "move_pages": (279, 239), "open_by_handle_at": (304, 265),
    "open_tree": (428, 428), "perf_event_open": (298, 241), "pidfd_getfd": (438, 438),
    "pivot_root": (155, 41), "process_madvise": (440, 440), "quotactl": (179, 60),
    "reboot": (169, 142), "request_key": (249, 218), "set_mempolicy": (238, 237),
    "setdomainname": (171, 162), "sethostname": (170, 161), "setns": (308, 268),
    "settimeofday": (164, 170), "swapoff": (168, 225), "swapon": (167, 224), "syslog": (103, 116),
    "umount2": (166, 39), "unshare": (272, 97), "userfaultfd": (323, 282),
}
# fmt: on
_OTHERS = {"clone": (56, 220), "clone3": (435, 435), "mknodat": (259, 33), "setxattr": (188, 5)}
CALLS = {name: pair[os.uname().machine == "aarch64"] for name, pair in (_REFUSED | _OTHERS).items()}
UNSHARE, PIDFD_GETFD, MOUNT_SETATTR = CALLS["unshare"], CALLS["pidfd_getfd"], CALLS["mount_setattr"]
MKNODAT, SETXATTR = CALLS["mknodat"], CALLS["setxattr"]

#: Docker's default capabilities, and the calls that its profile allows once one more is added.
CAPABILITIES, CAP_SYS_PTRACE = 0xA80425FB, 19
_UNLOCKED = {CAP_SYS_PTRACE: {"kcmp", "pidfd_getfd", "process_madvise"}}

# clone(2), prctl(2), seccomp(2) and <linux/filter.h>
NEW_NAMESPACES = 0x7E020000
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 1, 22, 24, 38
MODE_FILTER, NUMBER, FIRST_ARGUMENT = 2, 0, 16
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ERRNO, ALLOW, KILL = 0x50000, 0x7FFF0000, 0x80000000


def refusing(*numbers, action=ERRNO | errno.EPERM):
    """A function after which these calls fail, in the process and its descendants."""
    return lambda: _install(_answering(numbers, action))


def limits(add=()):
    """A function that sets Docker's filter and capabilities. `add` is its `--cap-add`."""
    refused = set(_REFUSED).difference(*(_UNLOCKED[capability] for capability in add))
    rules = _answering([CALLS[name] for name in sorted(refused)], ERRNO | errno.EPERM)
    rules += _answering([CALLS["clone3"]], ERRNO | errno.ENOSYS)
    rules += [(IF_EQUAL, 0, 3, CALLS["clone"]), (LOAD, 0, 0, FIRST_ARGUMENT)]
    rules += [(IF_ANY_BIT, 0, 1, NEW_NAMESPACES), (RETURN, 0, 0, ERRNO | errno.EPERM)]

    def impose():
        _install(rules)
        # Root has just the remaining ones in its next program. An ordinary user has none anyway.
        for capability in range(64):
            if not CAPABILITIES >> capability & 1 and capability not in add:
                _prctl(PR_CAPBSET_DROP, capability)

    return impose


def _answering(numbers, action):
    return [row for n in numbers for row in ((IF_EQUAL, 0, 1, n), (RETURN, 0, 0, action))]


like_docker = limits()


def command(words, uid=0, first=False):
    """The words with which root runs `words` in a container; with `first`, as its process 1."""
    alone = ["unshare", "--pid", "--net", "--ipc", "--uts", "--mount-proc", "--kill-child"]
    return [*alone, sys.executable, "-P", "-m", __name__, str(uid), str(int(first)), *words]


@contextmanager
def overlaid(folder):
    """Make `folder` an overlay, as a container's files are. What it holds now is the image."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as layers:
        upper, work = Path(layers, "upper"), Path(layers, "work")
        upper.mkdir()
        upper.chmod(os.stat(folder).st_mode)
        work.mkdir()
        options = f"lowerdir={folder},upperdir={upper},workdir={work}"
        with namespace.mounted("overlay", folder, options):
            yield


def _install(rules):
    program = [(LOAD, 0, 0, NUMBER), *rules, (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in program))
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    # Docker installs its filter while it is privileged, and so leaves no_new_privs unset.
    if _prctl(PR_SET_SECCOMP, MODE_FILTER, ctypes.addressof(header)):
        assert _prctl(PR_SET_NO_NEW_PRIVS, 1) == 0
        assert _prctl(PR_SET_SECCOMP, MODE_FILTER, ctypes.addressof(header)) == 0


def _prctl(*words):
    return ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (*words, 0, 0, 0)[:5]))


def _start(uid, first, words):
    """Process 1 of a new container."""
    namespace.raise_loopback()
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    namespace.mount("shm", "/dev/shm", "tmpfs", 0, "mode=1777,size=64m")
    namespace.bind(Path("/proc/sys"), Path("/proc/sys"))
    namespace.set_read_only("/proc/sys", True)
    os.environ.pop(namespace.MARKER, None)
    os.setsid()
    with suppress(OSError):  # As with `docker run -it`, if the input is a terminal that is free.
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    like_docker()
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # A change of user has cleared it.
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python has changed these.
        signal.signal(number, signal.SIG_DFL)
    if not first and (pid := os.fork()):
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        os._exit(status if status >= 0 else 128 - status)
    os.execvp(words[0], words)


if __name__ == "__main__":
    _start(int(sys.argv[1]), sys.argv[2] == "1", sys.argv[3:])
