"""Why views cannot be mounted. Each refusal is a stand-in, and nothing is really mounted."""

import errno
import sys
from unittest.mock import Mock

import pytest

from probe.kernel.settings import Settings
from probe.rules.views import Mount
from probe.sandbox import views

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

NAMESPACE = "probe.kernel.mounts.enter_namespace"
OVERLAY = "probe.kernel.mounts.overlay"
ATTRIBUTES = "os.setxattr"
CONTAINER = Settings(filtered=True)


@pytest.fixture
def obstacle(world, monkeypatch):
    """The obstacle to one mount, on a machine that refuses one function."""

    def find(kind, refused, settings=CONTAINER):
        for function in (NAMESPACE, OVERLAY, ATTRIBUTES, "probe.kernel.mounts.bind"):
            error = OSError(errno.EPERM, "refused") if function == refused else None
            monkeypatch.setattr(function, Mock(side_effect=error))
        monkeypatch.setattr("probe.kernel.settings.read", lambda: settings)
        return views.obstacle([Mount(str(world.project), kind, str(world.tmp))])

    return find


def test_a_lack_of_attributes_is_an_obstacle_to_an_overlay_alone(obstacle):
    found = [obstacle(kind, ATTRIBUTES) for kind in ("overlay", "writable", "read-only")]
    assert found == [views.NO_ATTRIBUTES, None, None]


def test_a_refused_namespace_comes_with_the_setting_that_explains_it(obstacle):
    reason = obstacle("overlay", NAMESPACE, Settings(namespaces_off="user.max_user_namespaces"))
    assert reason.startswith(views.NO_NAMESPACE) and "sysctl user.max_user_namespaces=" in reason


def test_a_refused_namespace_that_no_setting_explains_gets_no_advice(obstacle):
    assert obstacle("overlay", NAMESPACE, Settings()) == views.NO_NAMESPACE


def test_a_refused_overlay_gets_no_advice_about_namespaces(obstacle):
    assert obstacle("overlay", OVERLAY) == views.NO_OVERLAY
