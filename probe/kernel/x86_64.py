"""Numbers the system calls of x86_64, after <asm/unistd_64.h> and <linux/audit.h>."""

AUDIT_ARCH = 0xC000003E
#: Marks a call of the x32 convention, which has the same audit architecture.
FOREIGN_BIT = 0x40000000

NUMBERS = {
    "open": 2, "ioctl": 16, "shmget": 29, "shmctl": 31, "connect": 42, "sendto": 44, "recvfrom": 45,
    "sendmsg": 46, "recvmsg": 47, "bind": 49, "listen": 50, "execve": 59, "kill": 62, "semget": 64,
    "semctl": 66, "msgget": 68, "msgctl": 71, "truncate": 76, "ftruncate": 77, "rename": 82,
    "mkdir": 83, "rmdir": 84, "creat": 85, "link": 86, "unlink": 87, "symlink": 88, "chmod": 90,
    "fchmod": 91, "chown": 92, "fchown": 93, "lchown": 94, "capget": 125, "capset": 126,
    "rt_sigqueueinfo": 129, "utime": 132, "mknod": 133, "chroot": 161, "setxattr": 188,
    "lsetxattr": 189, "fsetxattr": 190, "removexattr": 197, "lremovexattr": 198,
    "fremovexattr": 199, "tkill": 200, "tgkill": 234, "utimes": 235, "mq_open": 240,
    "mq_unlink": 241, "openat": 257, "mkdirat": 258, "mknodat": 259, "fchownat": 260,
    "futimesat": 261, "unlinkat": 263, "renameat": 264, "linkat": 265, "symlinkat": 266,
    "fchmodat": 268, "utimensat": 280, "rt_tgsigqueueinfo": 297, "open_by_handle_at": 304,
    "sendmmsg": 307, "renameat2": 316, "seccomp": 317, "execveat": 322,
}  # fmt: skip
