"""Numbers the system calls of aarch64, after <asm-generic/unistd.h> and <linux/audit.h>.

It lacks the calls that an `*at` form has replaced, such as `open` and `mkdir`.
"""

AUDIT_ARCH = 0xC00000B7
FOREIGN_BIT = 0

NUMBERS = {
    "setxattr": 5, "lsetxattr": 6, "fsetxattr": 7, "removexattr": 14, "lremovexattr": 15,
    "fremovexattr": 16, "ioctl": 29, "mknodat": 33, "mkdirat": 34, "unlinkat": 35, "symlinkat": 36,
    "linkat": 37, "renameat": 38, "truncate": 45, "ftruncate": 46, "chroot": 51, "fchmod": 52,
    "fchmodat": 53, "fchownat": 54, "fchown": 55, "openat": 56, "utimensat": 88, "capget": 90,
    "capset": 91, "kill": 129, "tkill": 130, "tgkill": 131, "rt_sigqueueinfo": 138, "mq_open": 180,
    "mq_unlink": 181, "msgget": 186, "msgctl": 187, "semget": 190, "semctl": 191, "shmget": 194,
    "shmctl": 195, "bind": 200, "listen": 201, "connect": 203, "sendto": 206, "recvfrom": 207,
    "sendmsg": 211, "recvmsg": 212, "execve": 221, "rt_tgsigqueueinfo": 240,
    "open_by_handle_at": 265, "sendmmsg": 269, "renameat2": 276, "seccomp": 277, "execveat": 281,
}  # fmt: skip
