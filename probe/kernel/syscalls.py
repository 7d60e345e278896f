"""Lists the calls that can reach outside a run, after section 2 of the manual.

Each row says where the call keeps its operands, as positions in its argument list.
"""

from typing import Literal, NamedTuple

from probe.kernel.architecture import NATIVE, Architecture

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW = -100, 0x100, 0x200, 0x400
AT_EMPTY_PATH = 0x1000
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
RESOLVE_NO_SYMLINKS, RESOLVE_IN_ROOT = 0x04, 0x10

Family = Literal[
    "open", "create", "remove", "rename", "link", "truncate", "metadata", "execute", "shorten",
    "bind", "listen", "connect", "send", "receive", "signal", "ipc",
]  # fmt: skip


class Operand(NamedTuple):
    """A path relative to a folder descriptor. With no `path`, the descriptor itself."""

    folder: int | None
    path: int | None


class Syscall(NamedTuple):
    name: str
    family: Family
    operands: tuple[Operand, ...] = ()
    #: For the family `signal`, the position of the signal's number.
    flags: int | None = None
    implied_flags: int = 0


_PATH, _AT, _FD = (Operand(None, 0),), (Operand(0, 1),), (Operand(0, None),)
_TWO_PATHS = (Operand(None, 0), Operand(None, 1))
_TWO_AT = (Operand(0, 1), Operand(2, 3))
_CREAT_FLAGS = 0o1101  # O_WRONLY | O_CREAT | O_TRUNC

_ROWS = (
    Syscall("openat", "open", _AT, 2),
    Syscall("open", "open", _PATH, 1),
    Syscall("creat", "open", _PATH, None, _CREAT_FLAGS),
    Syscall("openat2", "open", _AT),
    Syscall("truncate", "truncate", _PATH),
    Syscall("mkdir", "create", _PATH),
    Syscall("mkdirat", "create", _AT),
    Syscall("mknod", "create", _PATH),
    Syscall("mknodat", "create", _AT),
    Syscall("symlink", "create", (Operand(None, 1),)),
    Syscall("symlinkat", "create", (Operand(1, 2),)),
    Syscall("unlink", "remove", _PATH),
    Syscall("unlinkat", "remove", _AT, 2),
    Syscall("rmdir", "remove", _PATH, None, AT_REMOVEDIR),
    Syscall("rename", "rename", _TWO_PATHS),
    Syscall("renameat", "rename", _TWO_AT),
    Syscall("renameat2", "rename", _TWO_AT, 4),
    Syscall("link", "link", _TWO_PATHS),
    Syscall("linkat", "link", _TWO_AT, 4),
    Syscall("chmod", "metadata", _PATH),
    Syscall("fchmod", "metadata", _FD),
    Syscall("fchmodat", "metadata", _AT),
    Syscall("fchmodat2", "metadata", _AT, 3),
    Syscall("chown", "metadata", _PATH),
    Syscall("fchown", "metadata", _FD),
    Syscall("lchown", "metadata", _PATH, None, AT_SYMLINK_NOFOLLOW),
    Syscall("fchownat", "metadata", _AT, 4),
    Syscall("utime", "metadata", _PATH),
    Syscall("utimes", "metadata", _PATH),
    Syscall("futimesat", "metadata", _AT),
    Syscall("utimensat", "metadata", _AT, 3),
    Syscall("setxattr", "metadata", _PATH),
    Syscall("lsetxattr", "metadata", _PATH, None, AT_SYMLINK_NOFOLLOW),
    Syscall("fsetxattr", "metadata", _FD),
    Syscall("removexattr", "metadata", _PATH),
    Syscall("lremovexattr", "metadata", _PATH, None, AT_SYMLINK_NOFOLLOW),
    Syscall("fremovexattr", "metadata", _FD),
    Syscall("setxattrat", "metadata", _AT, 2),
    Syscall("removexattrat", "metadata", _AT, 2),
    Syscall("file_setattr", "metadata", _AT, 4),
    Syscall("ioctl", "metadata", _FD),
    Syscall("execve", "execute", _PATH),
    Syscall("execveat", "execute", _AT, 4),
    Syscall("ftruncate", "shorten"),
    Syscall("bind", "bind"),
    Syscall("listen", "listen"),
    Syscall("connect", "connect"),
    Syscall("sendto", "send"),
    Syscall("sendmsg", "send"),
    Syscall("sendmmsg", "send"),
    Syscall("recvfrom", "receive"),
    Syscall("recvmsg", "receive"),
    Syscall("kill", "signal", (), 1),
    Syscall("tkill", "signal", (), 1),
    Syscall("tgkill", "signal", (), 2),
    Syscall("rt_sigqueueinfo", "signal", (), 1),
    Syscall("rt_tgsigqueueinfo", "signal", (), 2),
    Syscall("pidfd_send_signal", "signal", (), 1),
    Syscall("shmget", "ipc"),
    Syscall("semget", "ipc"),
    Syscall("msgget", "ipc"),
    Syscall("mq_open", "ipc"),
)
CALLS = {call.name: call for call in _ROWS}
#: A later call might touch a path in a way that no row describes, so it gets ENOSYS.
HIGHEST_REVIEWED = 469

IO_URING = ("io_uring_setup", "io_uring_enter", "io_uring_register")
#: Under these the observer could not name a path.
PATH_HIDING = ("chroot", "open_by_handle_at")


def trapped_on(architecture: Architecture) -> dict[int, Syscall]:
    """The rows of the calls that an architecture has, by their numbers there."""
    numbers = architecture.numbers
    return {numbers[name]: call for name, call in CALLS.items() if name in numbers}


TRAPPED = trapped_on(NATIVE)
