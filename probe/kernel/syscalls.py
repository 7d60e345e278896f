"""Lists the x86_64 calls that can reach outside a run, after <asm/unistd_64.h> and section 2.

Each row says where the call keeps its operands, as positions in its argument list.
"""

from typing import Literal, NamedTuple

AUDIT_ARCH = 0xC000003E
X32_BIT = 0x40000000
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

TRAPPED = {
    257: Syscall("openat", "open", _AT, 2),
    2: Syscall("open", "open", _PATH, 1),
    85: Syscall("creat", "open", _PATH, None, _CREAT_FLAGS),
    437: Syscall("openat2", "open", _AT),
    76: Syscall("truncate", "truncate", _PATH),
    83: Syscall("mkdir", "create", _PATH),
    258: Syscall("mkdirat", "create", _AT),
    133: Syscall("mknod", "create", _PATH),
    259: Syscall("mknodat", "create", _AT),
    88: Syscall("symlink", "create", (Operand(None, 1),)),
    266: Syscall("symlinkat", "create", (Operand(1, 2),)),
    87: Syscall("unlink", "remove", _PATH),
    263: Syscall("unlinkat", "remove", _AT, 2),
    84: Syscall("rmdir", "remove", _PATH, None, AT_REMOVEDIR),
    82: Syscall("rename", "rename", _TWO_PATHS),
    264: Syscall("renameat", "rename", _TWO_AT),
    316: Syscall("renameat2", "rename", _TWO_AT, 4),
    86: Syscall("link", "link", _TWO_PATHS),
    265: Syscall("linkat", "link", _TWO_AT, 4),
    90: Syscall("chmod", "metadata", _PATH),
    91: Syscall("fchmod", "metadata", _FD),
    268: Syscall("fchmodat", "metadata", _AT),
    452: Syscall("fchmodat2", "metadata", _AT, 3),
    92: Syscall("chown", "metadata", _PATH),
    93: Syscall("fchown", "metadata", _FD),
    94: Syscall("lchown", "metadata", _PATH, None, AT_SYMLINK_NOFOLLOW),
    260: Syscall("fchownat", "metadata", _AT, 4),
    132: Syscall("utime", "metadata", _PATH),
    235: Syscall("utimes", "metadata", _PATH),
    261: Syscall("futimesat", "metadata", _AT),
    280: Syscall("utimensat", "metadata", _AT, 3),
    188: Syscall("setxattr", "metadata", _PATH),
    189: Syscall("lsetxattr", "metadata", _PATH, None, AT_SYMLINK_NOFOLLOW),
    190: Syscall("fsetxattr", "metadata", _FD),
    197: Syscall("removexattr", "metadata", _PATH),
    198: Syscall("lremovexattr", "metadata", _PATH, None, AT_SYMLINK_NOFOLLOW),
    199: Syscall("fremovexattr", "metadata", _FD),
    463: Syscall("setxattrat", "metadata", _AT, 2),
    466: Syscall("removexattrat", "metadata", _AT, 2),
    469: Syscall("file_setattr", "metadata", _AT, 4),
    16: Syscall("ioctl", "metadata", _FD),
    59: Syscall("execve", "execute", _PATH),
    322: Syscall("execveat", "execute", _AT, 4),
    77: Syscall("ftruncate", "shorten"),
    49: Syscall("bind", "bind"),
    50: Syscall("listen", "listen"),
    42: Syscall("connect", "connect"),
    44: Syscall("sendto", "send"),
    46: Syscall("sendmsg", "send"),
    307: Syscall("sendmmsg", "send"),
    45: Syscall("recvfrom", "receive"),
    47: Syscall("recvmsg", "receive"),
    62: Syscall("kill", "signal", (), 1),
    200: Syscall("tkill", "signal", (), 1),
    234: Syscall("tgkill", "signal", (), 2),
    129: Syscall("rt_sigqueueinfo", "signal", (), 1),
    297: Syscall("rt_tgsigqueueinfo", "signal", (), 2),
    424: Syscall("pidfd_send_signal", "signal", (), 1),
    29: Syscall("shmget", "ipc"),
    64: Syscall("semget", "ipc"),
    68: Syscall("msgget", "ipc"),
    240: Syscall("mq_open", "ipc"),
}
#: A later call might touch a path in a way that no row describes, so it gets ENOSYS.
HIGHEST_REVIEWED = 469

IO_URING = (425, 426, 427)
#: chroot and open_by_handle_at, under which the observer could not name a path.
PATH_HIDING = (161, 304)
PIDFD_OPEN, CONNECT, RENAMEAT2 = 434, 42, 316
