"""Boots a guest under emulation, with no network device, and runs one command in it."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from scripts.guests import kernel, system, tree
from scripts.guests.catalog import Guest

#: The status of a guest that gave none: it crashed, or ran out of time.
LOST = 125
#: These only save time. With fixed addresses, for one, QEMU translates Python's code just once.
_FASTER = "norandmaps nokaslr mitigations=off init_on_alloc=0 transparent_hugepage=never"
KERNEL_FLAGS = f"panic=-1 quiet cryptomgr.notests {_FASTER}"


class Machine(NamedTuple):
    guest: Guest
    kernel: Path
    system: Path


def build(guest: Guest) -> Machine:
    return Machine(guest, kernel.folder(guest), system.folder(guest.architecture))


def run(machine: Machine, command: Sequence[str], as_root: bool, seconds: float) -> int:
    """Print the command's output as it comes, and return its status. The disk keeps no change."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _pack_initramfs(machine, scratch)
        tree.pack(scratch / "tree", command, as_root)
        limit = [
            "setpriv",
            "--pdeathsig=TERM",
            "timeout",
            "--foreground",
            "--kill-after=5",
            str(seconds),
        ]
        with subprocess.Popen(
            [*limit, *qemu_command(machine)],
            cwd=scratch,
            env={"PATH": "/usr/local/bin:/usr/bin:/bin", "TMPDIR": name},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            errors="replace",
        ) as qemu:
            try:
                while line := qemu.stdout.readline():
                    print(_printable(line), end="", flush=True)
            except BaseException:
                qemu.terminate()
                raise
        status, console = (_text(scratch / name) for name in ("status", "console"))
    if status.strip().isdecimal():
        return int(status)
    how = f"did not end within {seconds:g} s" if qemu.returncode == 124 else "gave no exit status"
    print(f"The guest {how}. Its console:\n{_printable(console[-3000:])}", file=sys.stderr)
    return LOST


def qemu_command(machine: Machine) -> list[str]:
    architecture = machine.guest.architecture
    disk = str(machine.system / "disk").replace(",", ",,")
    return [
        f"qemu-system-{architecture.machine}",
        *("-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-machine", architecture.board, "-cpu", architecture.processor),
        *("-accel", "tcg", "-smp", "1", "-m", "2048"),
        *("-kernel", str(machine.kernel / "vmlinuz"), "-initrd", "initramfs"),
        *("-append", f"console={architecture.console} {KERNEL_FLAGS}", "-serial", "file:console"),
        *("-drive", f"if=none,id=system,format=raw,snapshot=on,file={disk}"),
        *("-drive", "if=none,id=tree,format=raw,readonly=on,file=tree"),
        *("-device", "virtio-blk-pci,drive=system", "-device", "virtio-blk-pci,drive=tree"),
        *("-device", "virtio-rng-pci", "-device", "virtio-serial-pci"),
        *("-chardev", "file,id=output,path=/dev/stdout", "-chardev", "file,id=status,path=status"),
        *("-device", "virtserialport,chardev=output,nr=1"),
        *("-device", "virtserialport,chardev=status,nr=2"),
    ]


def _pack_initramfs(machine: Machine, scratch: Path) -> None:
    shutil.copytree(machine.kernel / "modules", (files := scratch / "files") / "modules")
    shutil.copy(machine.system / "busybox", files)
    shutil.copy(Path(__file__).with_name("init.sh"), files / "init")
    (files / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(files)) for path in sorted(files.rglob("*")))
    cpio = ["cpio", "--quiet", "--create", "--format=newc", "--owner=0:0", "--file=../initramfs"]
    subprocess.run(cpio, cwd=files, input=names, text=True, check=True)


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if file.exists() else ""


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)
