"""Level `confined` is offered only where each of its features has been seen to work."""

import errno
from types import SimpleNamespace

import pytest

from probe.kernel.support import obstacle
from tests.probe.observe.rig import failing

pytestmark = pytest.mark.confined


@pytest.mark.parametrize(
    ("feature", "stand_in", "words"),
    [
        ("os.uname", lambda: SimpleNamespace(machine="aarch64"), "x86_64 only"),
        ("sys.maxsize", 2**31 - 1, "x86_64 only"),
        ("probe.kernel.landlock.abi", lambda: 2, "this kernel gives 2"),
        ("probe.kernel.seccomp.install", failing(errno.EBUSY), "another seccomp listener"),
        ("probe.kernel.seccomp.install", failing(errno.EINVAL), "notification is refused"),
        ("probe.kernel.memory.read", failing(errno.EPERM), "ptrace_scope"),
    ],
)
def test_each_missing_feature_is_named(monkeypatch, feature, stand_in, words):
    with monkeypatch.context() as machine:
        machine.setattr(feature, stand_in)
        found = obstacle()
    assert words in str(found)
