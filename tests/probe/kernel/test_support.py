"""Level `confined` is offered only where each of its features has been seen to work."""

import errno
import os
import signal
from types import SimpleNamespace

import pytest

from probe.kernel import landlock, support
from probe.kernel.offer import Obstacle, Offer, obstacle_of, terms_of
from tests.probe.observe.rig import failing

FULL = Offer("linux", "aarch64", 6, 0, True, True, True, 0, True)


def surveyed(monkeypatch, feature, stand_in):
    with monkeypatch.context() as machine:
        machine.setattr(feature, stand_in)
        return support.survey()


@pytest.mark.confined
@pytest.mark.parametrize(
    ("feature", "stand_in", "obstacle"),
    [
        ("sys.platform", "darwin", Obstacle.SYSTEM),
        ("os.uname", lambda: SimpleNamespace(machine="riscv64"), Obstacle.ARCHITECTURE),
        ("sys.maxsize", 2**31 - 1, Obstacle.ARCHITECTURE),
        ("probe.kernel.landlock.abi", failing(errno.EOPNOTSUPP), Obstacle.NO_LANDLOCK),
        ("probe.kernel.landlock.abi", lambda: 1, Obstacle.OLD_LANDLOCK),
        ("probe.kernel.landlock.abi", lambda: 2, None),
        ("probe.kernel.landlock.REFER", 1 << 60, Obstacle.OLD_LANDLOCK),
        ("probe.kernel.seccomp.install", failing(errno.EBUSY), Obstacle.LISTENER_TAKEN),
        ("probe.kernel.seccomp.install", failing(errno.EINVAL), Obstacle.NO_LISTENER),
        ("probe.kernel.seccomp.install", lambda _: signal.raise_signal(9), Obstacle.NO_LISTENER),
        ("probe.kernel.memory.read", failing(errno.EPERM), Obstacle.UNREADABLE),
        ("os.readlink", failing(errno.EACCES), Obstacle.UNREADABLE),
    ],
)
def test_each_missing_feature_is_named(monkeypatch, feature, stand_in, obstacle):
    assert obstacle_of(surveyed(monkeypatch, feature, stand_in)) is obstacle


@pytest.mark.confined
def test_each_feature_of_the_reported_version_is_found_and_no_descriptor_is_left():
    before = os.listdir("/proc/self/fd")
    offer = support.survey()
    assert (offer.truncation, offer.signal_scope) == (offer.landlock >= 3, offer.landlock >= 6)
    assert os.listdir("/proc/self/fd") == before


@pytest.mark.confined
@pytest.mark.parametrize(
    ("feature", "stand_in", "lost"),
    [
        ("probe.kernel.landlock.SCOPE_SIGNAL", 1 << 60, "signal_scope"),
        ("probe.kernel.landlock.TRUNCATE", 1 << 60, "truncation"),
        ("os.kill", lambda *_: None, "signal_scope"),
        ("os.truncate", lambda *_: None, "truncation"),
        ("os.truncate", failing(errno.ENOENT), "truncation"),
    ],
)
def test_a_feature_that_is_reported_but_refused_or_not_enforced_is_missing(
    monkeypatch, feature, stand_in, lost
):
    real = support.offer()
    assert surveyed(monkeypatch, feature, stand_in) == real._replace(**{lost: False})


def test_what_landlock_lacks_is_left_out_of_its_rules_and_stated():
    assert terms_of(FULL) == (0x7FF2, landlock.SCOPE_SIGNAL, [])
    assert terms_of(FULL._replace(signal_scope=False)) == (0x7FF2, 0, [])
    assert terms_of(FULL._replace(truncation=False))[::2] == (0x3FF2, ["truncation"])
