"""Each machine that gets less is told its own cause and cure."""

import errno
import os

import pytest

from probe.kernel import advice, settings
from probe.kernel.offer import Offer
from probe.kernel.settings import Settings
from tests.probe.workspace.space import put
from tests.support import namespace
from tests.support.world import is_root

FULL = Offer("linux", "x86_64", 6, 0, True, True, True, 0, True, True)
LAPTOP = Settings("6.12.9-amd64", yama=1)
DOCKER = LAPTOP._replace(is_root=True, filtered=True)
WSL = Settings("6.6.87.2-microsoft-standard-WSL2", filtered=True)
TAKEN, REFUSED = (FULL._replace(listener_error=e) for e in (errno.EBUSY, errno.EPERM))
UNREADABLE = FULL._replace(readable=False)


def no_landlock(error):
    return Offer("linux", "x86_64", landlock_error=error)


@pytest.mark.parametrize(
    ("offer", "machine", "words"),
    [
        (Offer("darwin", "arm64"), Settings("24.1.0"), "on macOS, use a Linux VM"),
        (Offer("freebsd14", "amd64"), Settings("14.1-RELEASE"), "use a Linux VM"),
        (Offer("linux", "32-bit aarch64"), LAPTOP, "this is 32-bit aarch64"),
        (Offer("linux", "x86_64", 1), Settings("5.15.0-91-generic"), "use Linux 5.19 or newer"),
        (Offer("linux", "x86_64", 1), WSL._replace(release="5.15.1-microsoft"), "wsl --update"),
        (no_landlock(errno.ENOSYS), DOCKER._replace(release="5.4-old"), "use Linux 5.19"),
        (no_landlock(errno.EOPNOTSUPP), LAPTOP, "`lsm=`"),
        (no_landlock(errno.ENOSYS), LAPTOP, "CONFIG_SECURITY_LANDLOCK"),
        (no_landlock(errno.EPERM), DOCKER, "allow the three landlock calls"),
        (TAKEN, WSL, "networkingMode=nat"),
        (TAKEN, DOCKER, "outside the sandbox"),
        (REFUSED, DOCKER, "allow the seccomp call"),
        (REFUSED, LAPTOP, "CONFIG_SECCOMP_FILTER"),
        (UNREADABLE, LAPTOP._replace(yama=2), "sudo sysctl kernel.yama.ptrace_scope=1"),
        (UNREADABLE, DOCKER._replace(yama=3), "until a reboot"),
        (UNREADABLE, DOCKER, "allow process_vm_readv"),
        (UNREADABLE, LAPTOP._replace(yama=2, traces=True), "SELinux"),
    ],
)
def test_the_cure_for_a_missing_level(offer, machine, words):
    assert words in advice.for_level(offer, machine)


def test_a_full_machine_gets_no_advice():
    assert advice.for_level(FULL, LAPTOP) is advice.for_views(LAPTOP) is None
    assert list(advice.shortfalls(FULL, LAPTOP._replace(is_root=True, traces=True))) == []


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (Settings(apparmor_restricts_namespaces=True), "apparmor_restrict_unprivileged_userns=0"),
        (DOCKER._replace(apparmor_restricts_namespaces=True), "--cap-add SYS_ADMIN"),
        (Settings(namespaces_off="kernel.unprivileged_userns_clone"), "userns_clone=1`"),
        (Settings(namespaces_off="user.max_user_namespaces"), "namespaces=10000`"),
    ],
)
def test_the_cure_for_a_missing_view(machine, words):
    assert words in advice.for_views(machine)


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (DOCKER, "root lacks CAP_SYS_PTRACE; start the container with --cap-add SYS_PTRACE"),
        (DOCKER._replace(is_root=False), "as root, and start the container"),
        (LAPTOP, "--workspace-mode view"),
    ],
)
def test_the_cure_for_an_unreadable_child(machine, words):
    assert words in advice.for_unreadable_child(machine)


@pytest.mark.parametrize(
    ("offer", "machine", "names"),
    [
        (FULL._replace(truncation=False, signal_scope=False), LAPTOP, ["truncation", "signals"]),
        (FULL._replace(signal_scope=False), LAPTOP, ["signals"]),
        (FULL._replace(borrows=False), DOCKER, ["tracing", "wildcards", "filter"]),
        (FULL, DOCKER._replace(traces=True), ["filter"]),
    ],
)
def test_what_a_confined_machine_lacks(offer, machine, names):
    assert [each.name for each in advice.shortfalls(offer, machine)] == names


@pytest.mark.namespace
def test_the_settings_are_read_from_proc():
    values = {
        "yama/ptrace_scope": 2,
        "apparmor_restrict_unprivileged_userns": 1,
        "unprivileged_userns_clone": 0,
    }
    with namespace.covered("/proc/sys/kernel", without=os.listdir("/proc/sys/kernel")):
        os.chmod("/proc/sys/kernel", 0o755)
        put("/proc/sys/kernel", {name: f"{value}\n" for name, value in values.items()})
        found = settings.read()
    assert found[-3:] == (2, True, "kernel.unprivileged_userns_clone")
    assert found[:2] == (os.uname().release, is_root())
