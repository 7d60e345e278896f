"""Finds out whether this machine can give level `confined`, by trying each feature."""

import ctypes
import errno
import os
import sys


def obstacle() -> str | None:
    """Why `confined` is not available here, in fixed words; None if it is."""
    if sys.platform != "linux":
        return "this system is not Linux"
    if os.uname().machine != "x86_64" or sys.maxsize < 2**32:
        return "the system call table is written for x86_64 only"
    from probe.kernel import landlock

    if (abi := landlock.abi()) < landlock.MINIMUM_ABI:
        return f"Landlock {landlock.MINIMUM_ABI} (Linux 6.2) is needed, and this kernel gives {abi}"
    return _try_observing()


def _try_observing() -> str | None:
    from probe.kernel import bpf, memory, privileges, seccomp

    word = ctypes.create_string_buffer(b"readable")
    (status, report), (hold, release) = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        try:
            os.close(release)
            privileges.set_dumpable(True)
            privileges.renounce()
            seccomp.install(bpf.assemble(False, ()))
            os.write(report, b"\0")
            os.read(hold, 1)
        except OSError as error:
            os.write(report, bytes([error.errno or errno.EINVAL]))
        finally:
            os._exit(0)
    os.close(report)
    try:
        outcome = os.read(status, 1)
        if outcome == bytes([errno.EBUSY]):
            return "another seccomp listener already watches this process"
        if outcome != b"\0":
            return "seccomp user notification is refused"
        memory.read(pid, ctypes.addressof(word), len(word))
        os.readlink(f"/proc/{pid}/cwd")
    except OSError:
        return "a child's memory or /proc entry cannot be read (see kernel.yama.ptrace_scope)"
    finally:
        for descriptor in (status, hold, release):
            os.close(descriptor)
        os.waitpid(pid, 0)
    return None
