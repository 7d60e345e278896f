"""Makes a process meet the refusals of Docker's default seccomp profile. Use as `preexec_fn`."""

import ctypes
import errno
import struct

# syscalls(2) for x86-64, prctl(2), seccomp(2) and bpf(4)
UNSHARE, PIDFD_GETFD, MKNODAT, SETXATTR, MOUNT_SETATTR = 272, 438, 259, 188, 442
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, MODE_FILTER = 22, 38, 2
LOAD, JUMP_EQUAL, RETURN = 0x20, 0x15, 0x06
ERRNO, ALLOW, KILL = 0x50000, 0x7FFF0000, 0x80000000


def refusing(*numbers, action=ERRNO | errno.EPERM):
    """A function after which these calls fail, in the process and its descendants."""
    program = [(LOAD, 0, 0, 0)]
    for number in numbers:
        program += [(JUMP_EQUAL, 0, 1, number), (RETURN, 0, 0, action)]
    program.append((RETURN, 0, 0, ALLOW))

    def install():
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in program))
        header = struct.pack("HP", len(program), ctypes.addressof(code))
        prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_long(0)
        assert prctl(PR_SET_NO_NEW_PRIVS, ctypes.c_long(1), zero, zero, zero) == 0
        assert prctl(PR_SET_SECCOMP, ctypes.c_long(MODE_FILTER), header, zero, zero) == 0

    return install


like_docker = refusing(UNSHARE, PIDFD_GETFD)
