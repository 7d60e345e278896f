"""Runs a command under what Docker's defaults refuse, without Docker: give it as the arguments."""

import ctypes
import errno
import os
import struct
import sys

#: Docker's capabilities, and on x86_64: unshare, mount, setns, pidfd_getfd, kcmp and io_uring.
CAPABILITIES, REFUSED = 0xA80425FB, (272, 165, 308, 438, 312, 425, 426, 427)
CLONE, CLONE3, NEW_NAMESPACES = 56, 435, 0x7E020000
# prctl(2), seccomp(2) and <linux/filter.h>
PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS, PR_SET_SECCOMP, MODE_FILTER = 24, 38, 22, 2
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN, ALLOW, ERRNO = 0x20, 0x15, 0x45, 0x06, 0x7FFF0000, 0x50000


def prctl(*words):
    return ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (*words, 0, 0, 0)[:5]))


def main():
    for capability in range(64):
        if not CAPABILITIES >> capability & 1:
            prctl(PR_CAPBSET_DROP, capability)
    code = [(LOAD, 0, 0, 0)]
    for number, error in (*((n, errno.EPERM) for n in REFUSED), (CLONE3, errno.ENOSYS)):
        code += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, ERRNO | error)]
    code += [(IF_EQUAL, 0, 3, CLONE), (LOAD, 0, 0, 16), (IF_ANY_BIT, 0, 1, NEW_NAMESPACES)]
    code += [(RETURN, 0, 0, ERRNO | errno.EPERM), (RETURN, 0, 0, ALLOW)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in code))
    header = ctypes.create_string_buffer(struct.pack("HP", len(code), ctypes.addressof(program)))
    assert prctl(PR_SET_NO_NEW_PRIVS, 1) == 0
    assert prctl(PR_SET_SECCOMP, MODE_FILTER, ctypes.addressof(header)) == 0
    os.execvp(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
